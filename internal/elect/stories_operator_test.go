package elect_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// put is `etcdctl put`, or `etcdctl del` given nil.
func (w *world) put(key string, value []byte) {
	w.etcd.commit(elect.Write{Ops: []elect.Op{{Key: key, Value: value}}})
}

func (n *node) force(vip string) error {
	defer n.process.post(func() {})
	return n.process.machine.Force(n.clock(), vip)
}

// bystander returns a node that neither holds web nor witnesses it.
func (s story) bystander() *node {
	witnesses := s.holder().snapshot().Seats["web"].Witnesses
	return s.standbys()[slices.IndexFunc(s.standbys(), func(n *node) bool { return !slices.Contains(witnesses, n.name) })]
}

func (s story) powerOffAllBut(survivor *node) {
	for _, n := range s.nodes {
		if n != survivor {
			n.powerOff()
		}
	}
}

func TestDrainWithNobodyToTakeOver(t *testing.T) {
	tell(t, 2, web, nil, func(s story) {
		holder, standby := s.holder(), s.standbys()[0]
		standby.process.pause(3 * ttl)
		s.put(record.DrainPrefix+holder.name, record.Encode(record.Drain{}))
		s.expect(2*ttl, 0, 0)
		s.expect(2*ttl, 1, commits)

		s.put(record.DrainPrefix+standby.name, record.Encode(record.Drain{Force: true}))
		if s.run(failover); s.holder() != nil {
			t.Error("a node that was drained by force still answers")
		}
	})
}

func TestHandoverPassesOverADeadNodeThatNeverHadBeats(t *testing.T) {
	tell(t, 4, web, nil, func(s story) {
		holder, dead := s.holder(), s.bystander()
		// Make sure that the two have never been in touch.
		dead.stop()
		s.run(ttl)
		dead.start()
		s.run(ttl)
		s.nodes[0].vips[0].Prefer = []string{dead.name}
		dead.powerOff()
		holder.stop()
		s.expect(3*ttl, 1, commits)
	})
}

func TestForceOnAHolderThatIsLeftAlone(t *testing.T) {
	tell(t, 3, web, nil, func(s story) {
		holder := s.holder()
		s.powerOffAllBut(holder)
		s.etcd.stopFor(4 * ttl)
		if s.run(2 * ttl); s.holder() != nil {
			t.Error("it answers without a quorum")
		}
		if err := holder.force("web"); err != nil {
			t.Error(err)
		}
		s.expect(4*ttl, 1, 0)
		if holder.snapshot().Standings["web"].Forced {
			t.Error("the hold is still forced although etcd is back")
		}
	})
}

// The command is the first thing that the daemon does, before it has seen that its hold is over.
func TestForceOnAHolderThatHasJustThawed(t *testing.T) {
	tell(t, 3, web, nil, func(s story) {
		holder := s.holder()
		holder.process.pause(2 * ttl)
		s.powerOffAllBut(holder)
		s.etcd.stopFor(4 * ttl)
		s.run(2*ttl - time.Microsecond)
		if err := holder.force("web"); err != nil {
			t.Error(err)
		}
		s.expect(ttl, 1, commits)
	})
}

func TestForceWhileEtcdIsFull(t *testing.T) {
	tell(t, 3, web, nil, func(s story) {
		successor := s.standbys()[0]
		s.etcd.fill(true)
		s.powerOffAllBut(successor)
		s.run(2 * ttl)
		if err := successor.force("web"); err != nil {
			t.Error(err)
		}
		s.expect(ttl, 1, 0)
		s.etcd.fill(false)
		s.expect(3*ttl, 0, commits)
	})
}

func TestForceFreesTheAddressesOfAVIPThatNobodyWants(t *testing.T) {
	tell(t, 4, web, nil, func(s story) {
		survivor := s.bystander()
		survivor.vips = nil
		survivor.reload()
		if s.run(failover); survivor.force("web") == nil {
			t.Error("a live holder's seat was taken by force")
		}
		s.powerOffAllBut(survivor)
		s.run(3 * ttl)
		if err := survivor.force("web"); err != nil {
			t.Error(err)
		}
		if s.run(ttl * 9 / 10); len(survivor.snapshot().Claims) == 0 {
			t.Error("the holder was not waited out")
		}
		s.run(ttl / 5)
		if view := survivor.snapshot(); len(view.Claims) > 0 || !view.Seats["web"].Vacant() {
			t.Errorf("%d claims are left, and the seat is %+v", len(view.Claims), view.Seats["web"])
		}
	})
}

func TestALinkLocalClaimIsSharedOnceTheFirstReleaseHasLeft(t *testing.T) {
	tell(t, 3, layout{"web": {1, -1}}, nil, func(s story) {
		expectHolders := func(onSecond int) {
			t.Helper()
			s.expect(2*ttl, 0, 0)
			if first, second := len(s.holders(address(-1))), len(s.holders(address(-2))); first != 1 || second != onSecond {
				t.Errorf("the links have %d and %d holders, want 1 and %d", first, second, onSecond)
			}
		}
		lease := s.etcd.keys[record.MemberPrefix+"lb1"].Lease
		s.etcd.commit(elect.Write{Ops: []elect.Op{{Key: record.MemberPrefix + "old", Value: record.Encode(record.Member{Name: "old"}), Lease: lease}}})
		for _, n := range s.nodes {
			n.vips = layout{"web": {1, -1}, "db": {-2}}.vips()
			n.reload()
		}
		expectHolders(0)
		s.put(record.MemberPrefix+"old", nil)
		expectHolders(1)
	})
}

func TestChangingPreferNodeByNode(t *testing.T) {
	const after = time.Second
	tell(t, 2, web, nil, func(s story) {
		prefer := func(n, best *node) {
			n.vips = web.vips()
			n.vips[0].Prefer, n.vips[0].PreemptAfter = []string{best.name}, new(after)
			n.reload()
			report := record.Report{Digest: map[string]string{"vip.web": best.name}}
			n.process.post(func() { n.process.machine.SetReport(report) })
		}
		first, second := s.holder(), s.standbys()[0]
		prefer(first, first)
		prefer(second, first)
		s.expect(ttl, 0, 0)
		prefer(first, second)
		s.expect(4*ttl, 1, commits)
		prefer(first, first) // the change is taken back
		s.expect(ttl, 1, commits)
	})
}

func TestDeletingAVacantSeatDisturbsNobody(t *testing.T) {
	tell(t, 3, many(2), nil, func(s story) {
		for _, n := range s.nodes {
			n.vips = many(1).vips()
			n.reload()
		}
		s.run(2 * ttl)
		s.holder().process.stallWatch(failover)
		s.put(record.SeatPrefix+"vip002", nil)
		s.etcd.compacted = len(s.etcd.log) // so that the holder learns of it from a new list
		s.expect(2*ttl, 0, 0)
	})
}

// A copy of etcd's keys, such as `etcdctl make-mirror` makes, has no leases.
func TestRecordsThatHaveLostTheirLeases(t *testing.T) {
	tell(t, 2, web, nil, func(s story) {
		key := record.MemberPrefix + s.holder().name
		record := s.etcd.keys[key].Value
		s.powerOffAllBut(nil)
		s.run(2 * ttl)
		s.put(key, record)
		for _, n := range s.nodes {
			n.start()
		}
		s.run(recoveryBound(ttl, failover))
		s.expect(ttl, 0, 0)
		for _, n := range s.nodes {
			if n.snapshot().NameTaken {
				t.Errorf("%s takes its own old record for another host's", n.name)
			}
		}
	})
}

func TestRecordsWrittenByHand(t *testing.T) {
	seat := func(timers string) func(story) {
		return func(s story) {
			h := s.holder()
			s.put(record.SeatPrefix+"db", fmt.Appendf(nil, `{"v":1,"holder":%q,"life":"%v","term":9,%s}`, h.name, h.process.life, timers))
		}
	}
	for name, write := range map[string]func(story){
		"no timers":       seat(`"witnesses":["lb1","lb2","lb3","lb4"]`),
		"negative timers": seat(`"failover_ns":-1,"ttl_ns":-1,"waiting":true,"wait_ns":-1`),
		"tiny timers":     seat(`"failover_ns":1,"ttl_ns":1`),
		"huge timers":     seat(`"failover_ns":9223372036854775807,"ttl_ns":9223372036854775807,"witnesses":["lb1","lb2"]`),
		"no JSON":         func(s story) { s.put(record.SeatPrefix+"db", []byte("hello")) },
		"a member with no name": func(s story) {
			s.put(record.MemberPrefix, []byte("hello"))
			seat(`"ttl_ns":5000000000`)(s)
		},
		"a claim in another spelling": func(s story) {
			s.put(record.ClaimPrefix+"2001:DB8::9", record.Encode(record.Claim{VIP: "web"}))
			s.standbys()[0].powerOff()
			s.after(time.Second, s.standbys()[1].powerOff)
		},
	} {
		t.Run(name, func(t *testing.T) {
			tell(t, 3, web, nil, func(s story) {
				write(s)
				s.expect(3*ttl, 0, 0)
			})
		})
	}
}

// The judge excuses a node that has not noticed a restore, so noticing needs a test of its own.
func TestARestoreIsNoticed(t *testing.T) {
	for _, caughtUp := range []bool{false, true} {
		tell(t, 3, web, nil, func(s story) {
			s.etcd.save()
			s.standbys()[0].requestMove("web", s.holder().snapshot().Seats["web"].Term)
			s.run(time.Second)
			lost := s.etcd.revision
			s.etcd.restore(false)
			for caughtUp && s.etcd.revision <= lost {
				s.put("other", []byte("tenant"))
			}
			s.run(failover)
			for _, n := range s.nodes {
				if len(n.noticed) == 0 {
					t.Errorf("%s has not noticed", n.name)
				}
			}
			s.run(recoveryBound(ttl, failover))
			if s.expect(ttl, 0, 0); s.excused > 0 {
				t.Error("two nodes answered")
			}
		})
	}
}
