package elect_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

const (
	failover = 500 * time.Millisecond
	ttl      = 5 * time.Second
	beat     = failover / 3
	// commits allows for a few round trips to etcd, of up to 2.2 ms each.
	commits = 15 * time.Millisecond
)

// story is a calm world in which a test causes every fault itself.
type story struct {
	*world
	t *testing.T
}

// tell plays a story under several seeds, which vary its timing. It starts with every VIP served.
func tell(t *testing.T, nodes int, l layout, configure func(*config.VIP), play func(story)) {
	t.Helper()
	for seed := range *tellings {
		s := story{newWorld(seed, nodes, true), t}
		vips := l.vips()
		for _, v := range vips {
			if configure != nil {
				configure(v)
			}
		}
		for _, n := range s.nodes {
			n.vips = vips
			s.after(s.upTo(time.Second), n.start)
		}
		s.run(2*ttl + s.upTo(failover))
		play(s)
		if s.failure != "" || t.Failed() {
			t.Fatalf("seed %d: %s\n%s", seed, s.failure, s.story)
		}
	}
}

var web = layout{"web": {1}}

func many(n int) layout {
	l := layout{}
	for i := 1; i <= n; i++ {
		l[fmt.Sprintf("vip%03d", i)] = []int{i}
	}
	return l
}

func (s story) holder() *node {
	if holders := s.holders(address(1)); len(holders) == 1 {
		return holders[0]
	}
	return nil
}

func (s story) standbys() []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return n == s.holder() })
}

// next returns the standby that the holder would choose.
func (s story) next() *node {
	h := s.holder()
	return s.nodes[h.snapshot().Successors(h.vips)["web"][0][2]-'1']
}

// expect lets d pass, and checks how often the first address moved and for how long nobody answered.
func (s story) expect(d time.Duration, moves int, mostOutage time.Duration) {
	s.t.Helper()
	const step = time.Millisecond
	last, moved, outage := s.holder(), 0, time.Duration(0)
	for end := s.now + d; s.now < end; {
		s.run(step)
		if h := s.holder(); h == nil {
			outage += step
		} else if h != last {
			last, moved = h, moved+1
		}
	}
	if moved != moves || outage > mostOutage || s.holder() == nil {
		s.t.Errorf("%d moves and %v of outage; want %d and at most %v", moved, outage, moves, mostOutage)
	}
}

func (s story) shares() []int {
	counts := map[*node]int{}
	for _, v := range s.nodes[0].vips {
		for _, n := range s.holders(v.Addresses[0].Prefix.Addr()) {
			counts[n]++
		}
	}
	return slices.Sorted(maps.Values(counts))
}

func (s story) expectShares(want ...int) {
	s.t.Helper()
	if got := s.shares(); !slices.Equal(got, want) {
		s.t.Errorf("the nodes hold %v VIPs, want %v", got, want)
	}
}

func TestFaults(t *testing.T) {
	const long = time.Hour
	for name, c := range map[string]struct {
		nodes  int
		fault  func(story)
		moves  int
		outage time.Duration
	}{
		"power loss":         {3, func(s story) { s.after(0, s.holder().powerOff) }, 1, failover*101/100 + commits},
		"power loss, of two": {2, func(s story) { s.after(0, s.holder().powerOff) }, 1, failover*101/100 + commits},
		// A frozen holder answers until its fence closes, which may be one beat behind its quorum.
		"freeze":        {3, func(s story) { s.holder().process.pause(ttl) }, 1, beat + failover/50 + commits},
		"SIGTERM":       {3, func(s story) { s.holder().stop() }, 1, commits},
		"quick restart": {3, func(s story) { h := s.holder(); h.kill(); s.after(0, h.start) }, 0, 2 * commits},
		"revoked lease": {3, func(s story) { s.holder().process.revokeLease(0) }, 1, commits},
		// The two witnesses may stop acknowledging one beat apart.
		"holder cut from etcd": {3, func(s story) { s.holder().cutFromEtcd(long) }, 1, beat + failover/50 + commits},
		"etcd down":            {3, func(s story) { s.etcd.stopFor(4 * ttl) }, 0, 0},
		"everyone cut from etcd, so that all leases lapse": {3, func(s story) {
			for _, n := range s.nodes {
				n.cutFromEtcd(3*ttl + s.upTo(time.Second))
			}
		}, 0, 0},
		"the holder's writes time out after etcd is back": {3, func(s story) {
			s.etcd.stopFor(ttl * 4 / 5)
			s.holder().failover += failover / 5
			s.holder().reload()
		}, 0, 0},
		"cut to one witness":   {3, func(s story) { s.holder().cut(s.standbys()[0], long) }, 0, 0},
		"cut from one witness": {3, func(s story) { s.standbys()[0].cut(s.holder(), long) }, 0, 0},
		"cut from all peers":   {3, func(s story) { s.holder().cutFromPeers(long) }, 0, 0},
		"standbys die in turn": {3, func(s story) {
			s.standbys()[0].powerOff()
			s.after(time.Second, s.standbys()[1].powerOff)
		}, 0, 0},
		"standbys stop at once":           {3, func(s story) { s.standbys()[0].stop(); s.standbys()[1].stop() }, 0, 0},
		"standby dies with etcd's leader": {3, func(s story) { s.standbys()[0].powerOff(); s.etcd.stopFor(2 * time.Second) }, 0, 0},
		"holder dies with a witness": {3, func(s story) {
			s.standbys()[0].powerOff()
			s.after(0, s.holder().powerOff)
		}, 1, 2*ttl + 2*failover},
		"holder fails its check while etcd is down": {3, func(s story) {
			s.etcd.stopFor(2 * ttl)
			s.holder().unfit = true
			s.holder().reload()
		}, 1, commits},
		"move to a node that has just died": {3, func(s story) {
			n, term := s.standbys()[0], s.holder().snapshot().Seats["web"].Term
			n.powerOff()
			n.requestMove("web", term)
		}, 0, 0},
		"a stalled leader revokes every lease": {3, func(s story) { s.etcd.revokeAll() }, 0, 0},
		"SIGTERM a second after the standby lost etcd": {3, func(s story) {
			s.next().cutFromEtcd(long)
			s.after(time.Second, s.holder().stop)
		}, 1, commits},
		"drain a second after the standby lost etcd": {3, func(s story) {
			s.next().cutFromEtcd(long)
			s.after(time.Second, func() { s.put(record.DrainPrefix+s.holder().name, record.Encode(record.Drain{})) })
		}, 1, commits},
		"move to a node that has just lost etcd": {3, func(s story) {
			n, term := s.next(), s.holder().snapshot().Seats["web"].Term
			n.cutFromEtcd(long)
			n.requestMove("web", term)
		}, 0, 0},
		// As if the holder had crashed together with a witness.
		"the successor loses etcd as the seat is written": {3, func(s story) {
			next, holder := s.next(), s.holder()
			s.onWrite = func(n *node, w elect.Write) {
				if n == holder && changes(w, record.SeatPrefix) {
					next.cutFromEtcd(long)
				}
			}
			holder.stop()
		}, 1, 3*ttl + 2*failover},
		"the holder renews its lease and can do nothing else":  {3, func(s story) { s.holder().deny(long, long) }, 1, beat + failover/50 + commits},
		"the standby does so, and the holder is stopped later": {3, func(s story) { s.next().deny(long, long); s.after(time.Second, s.holder().stop) }, 1, commits},
		"the holder cannot write its handover": {3, func(s story) {
			h := s.holder()
			h.deny(0, long)
			h.unfit = true
			h.reload()
		}, 1, 3 * ttl},
		"SIGTERM when the successor can read and not write": {3, func(s story) { s.next().deny(0, long); s.holder().stop() }, 2, 2*ttl + failover},
		"SIGTERM just after a standby died":                 {3, func(s story) { s.standbys()[0].powerOff(); s.holder().stop() }, 1, commits},
	} {
		t.Run(name, func(t *testing.T) {
			tell(t, c.nodes, web, nil, func(s story) {
				c.fault(s)
				s.expect(6*ttl, c.moves, c.outage)
			})
		})
	}
}

func TestIdleClusterWritesNothingAndBeatsAsForOneVIP(t *testing.T) {
	for _, l := range []layout{web, many(40)} {
		tell(t, 5, l, nil, func(s story) {
			revision, packets := s.etcd.revision, s.packets
			s.run(10 * time.Second)
			// Five nodes each send six beats a second to two others, and each beat is answered.
			if sent := s.packets - packets; s.etcd.revision != revision || sent < 1160 || sent > 1240 {
				t.Errorf("%d VIPs: %d writes and %d packets, want none and about 1200", len(l), s.etcd.revision-revision, sent)
			}
			for name, seat := range s.holder().snapshot().Seats {
				if leader := s.holder().snapshot().Campaigns[name][0].Node; leader != seat.Holder || len(seat.Witnesses) != 2 {
					t.Errorf("%s: the campaign's leader is %s, and the seat %+v", name, leader, seat)
				}
			}
		})
	}
}

func TestVIPsAreSharedOut(t *testing.T) {
	tell(t, 3, many(30), nil, func(s story) {
		s.expectShares(10, 10, 10)
		n := s.nodes[0]
		n.powerOff()
		s.run(failover*101/100 + commits)
		s.expectShares(15, 15)
		n.start()
		s.run(3 * ttl)
		s.expectShares(15, 15) // a holder is not disturbed without a reason
		view := n.snapshot()
		for vip, to := range view.Rebalance(n.vips) {
			s.nodes[to[2]-'1'].requestMove(vip, view.Seats[vip].Term)
		}
		s.run(time.Second)
		s.expectShares(10, 10, 10)
		s.nodes[1].stop()
		s.run(time.Second)
		s.expectShares(15, 15)
	})
}

func TestPreemptionAndFlapping(t *testing.T) {
	const after = 2 * time.Second
	tell(t, 3, web, func(v *config.VIP) { v.Prefer, v.PreemptAfter = []string{"lb3"}, new(after) }, func(s story) {
		preferred := s.nodes[2]
		for _, heldBack := range []time.Duration{0, 5 * time.Second, 10 * time.Second} {
			if s.holder() != preferred {
				t.Fatalf("the preferred node does not hold\n%s", s.story)
			}
			for _, unfit := range []bool{true, false} {
				s.run(time.Second)
				preferred.unfit = unfit
				preferred.reload()
			}
			s.expect(heldBack+after-100*time.Millisecond, 0, 0)
			s.expect(500*time.Millisecond, 1, commits)
		}
		s.nodes[0].requestMove("web", preferred.snapshot().Seats["web"].Term)
		s.expect(10*after, 1, commits) // and it stays where it was put
	})
}

// The thawed holder is handed the other VIP, and must not count the one that it lost against that.
func TestAvoidDoesNotBounceAfterATakeover(t *testing.T) {
	avoid := func(v *config.VIP) {
		v.Avoid = []string{map[string]string{"vip001": "vip002", "vip002": "vip001"}[v.Name]}
	}
	tell(t, 2, many(2), avoid, func(s story) {
		s.holders(address(2))[0].process.pause(failover + beat)
		s.expect(ttl, 1, failover/10+commits) // its first beat may come before the witness has resumed
		s.expectShares(1, 1)
	})
}

func TestAvoid(t *testing.T) {
	tell(t, 2, many(2), func(v *config.VIP) {
		v.Prefer, v.Avoid = []string{"lb1"}, []string{map[string]string{"vip001": "vip002", "vip002": "vip001"}[v.Name]}
	}, func(s story) {
		s.expectShares(1, 1)
		s.nodes[1].stop()
		s.run(time.Second)
		s.expectShares(2)
		s.nodes[1].start()
		s.run(time.Second)
		s.expectShares(1, 1)
		s.expect(2*ttl, 0, 0)
	})
}

func TestRenamingAVIPNodeByNode(t *testing.T) {
	tell(t, 3, web, nil, func(s story) {
		for _, n := range s.nodes {
			n.vips = layout{"www": {1}}.vips()
			n.reload()
			s.run(2 * ttl)
			if s.holder() == nil {
				t.Errorf("nobody answers after %s's change", n.name)
			}
		}
		if vip := s.holder().fence[address(1)].vip; vip != "www" {
			t.Errorf("the address belongs to %q", vip)
		}
	})
}

func TestForce(t *testing.T) {
	for _, etcdDown := range []bool{false, true} {
		tell(t, 4, web, nil, func(s story) {
			survivor := s.bystander()
			if survivor.force("web") == nil {
				t.Error("a live holder's VIP was taken by force")
			}
			s.powerOffAllBut(survivor)
			wait := ttl * 101 / 100
			if etcdDown {
				s.etcd.stopFor(6 * ttl)
				wait = 0
			}
			if s.run(4 * ttl); s.holder() != nil {
				t.Error("the VIP was taken with no witness's word")
			}
			if err := survivor.force("web"); err != nil {
				t.Error(err)
			}
			s.expect(6*ttl, 1, wait+commits)
			if view := survivor.snapshot(); view.Seats["web"].Holder != survivor.name || view.Standings["web"].Forced {
				t.Errorf("etcd has not confirmed it: %+v", view.Seats["web"])
			}
		})
	}
}

func TestRebootWhileEtcdKeepsChangingLeader(t *testing.T) {
	tell(t, 3, web, nil, func(s story) {
		n := s.standbys()[0]
		n.powerOff()
		n.start()
		for range 4 {
			s.run(ttl * 3 / 4)
			s.etcd.changeLeader()
		}
		if s.expect(2*ttl, 0, 0); n.snapshot().NameTaken {
			t.Error("it has not got its name back")
		}
	})
}

func TestKeepWithoutQuorum(t *testing.T) {
	tell(t, 3, web, func(v *config.VIP) { v.KeepWithoutQuorum = true }, func(s story) {
		s.etcd.stopFor(time.Hour)
		for _, n := range s.standbys() {
			n.powerOff()
		}
		s.expect(6*ttl, 0, 0)
		s.holder().kill()
		if s.run(failover * 101 / 100); s.holder() != nil {
			t.Error("the hold outlived the daemon")
		}
	})
}

func TestAStalledWatchDoesNotMakeAUsurperOfAnEarlierBoot(t *testing.T) {
	tell(t, 3, web, nil, func(s story) {
		n := s.standbys()[0]
		n.powerOff()
		s.run(2 * failover)
		n.start()
		s.run(failover)
		n.process.stallWatch(3 * ttl)
		s.expect(4*ttl, 0, 0)
	})
}
