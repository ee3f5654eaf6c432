package elect_test

import (
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// tellPair plays a story on two machines that are etcd's only members.
func tellPair(t *testing.T, play func(s story, holder, standby *node)) {
	t.Helper()
	tell(t, 2, web, func(v *config.VIP) { v.Referee = &config.Referee{} }, func(s story) {
		s.refereed, s.link.pair = true, true
		play(s, s.holder(), s.standbys()[0])
	})
}

// expectCaughtUp starts what is not running, and wants the records to name the holder with no move.
func (s story) expectCaughtUp() {
	s.t.Helper()
	for _, n := range s.nodes {
		n.start()
	}
	holder := s.holder()
	s.expect(4*ttl, 0, 0)
	for _, n := range s.nodes {
		if got := n.snapshot(); holder == nil || got.Seats["web"].Life != holder.process.life || got.Standings["web"].Alone && n == holder {
			s.t.Errorf("%s sees the seat %+v, and stands %+v", n.name, got.Seats["web"], got.Standings["web"])
		}
	}
}

var pairFaults = map[string]func(*node){
	"loses power":  (*node).powerOff,
	"is killed":    (*node).kill,
	"is stopped":   (*node).stop,
	"is frozen":    func(n *node) { n.process.pause(3 * ttl) },
	"is unplugged": func(n *node) { n.isolate(3 * ttl) },
}

func TestEitherOfTwoMachinesCanFail(t *testing.T) {
	for name, strike := range pairFaults {
		t.Run("the holder "+name, func(t *testing.T) {
			tellPair(t, func(s story, holder, _ *node) {
				strike(holder)
				s.run(failover * 9 / 5)
				if s.holder() == nil || s.holder() == holder {
					t.Error("the other does not answer")
				}
				s.expect(2*ttl, 0, 0)
				s.expectCaughtUp()
			})
		})
		t.Run("the standby "+name, func(t *testing.T) {
			tellPair(t, func(s story, _, standby *node) {
				strike(standby)
				s.expect(2*ttl, 0, 0)
				s.expectCaughtUp()
			})
		})
	}
}

func TestASurvivorThatRestartsOrBootsAloneHolds(t *testing.T) {
	tellPair(t, func(s story, holder, standby *node) {
		standby.powerOff()
		for _, end := range []func(*node){(*node).kill, (*node).powerOff} {
			s.run(ttl)
			end(holder)
			holder.start()
			s.expect(ttl, 1, 2*failover)
		}
		s.expectCaughtUp()
		if why := holder.snapshot().Seats["web"].Why; why.Cause != record.Refereed {
			t.Errorf("the record says %+v", why)
		}
	})
}

func TestADeadRefereeAloneChangesNothing(t *testing.T) {
	tellPair(t, func(s story, holder, standby *node) {
		s.silenceReferee(time.Hour)
		s.expect(2*ttl, 0, 0)
		if !holder.snapshot().Standings["web"].RefereeSilent {
			t.Error("it is not reported")
		}
		s.moveTo(standby)
		s.expect(ttl, 1, commits)
		standby.kill()
		standby.start()
		s.run(2 * ttl)
		if s.holder() != standby {
			t.Error("a restart has lost the VIP")
		}
	})
}

func TestTwoThatBootApartDoNotBothTake(t *testing.T) {
	for lag := time.Duration(0); lag < 2*failover; lag += failover / 9 {
		tellPair(t, func(s story, a, b *node) {
			a.powerOff()
			b.powerOff()
			a.cutFromPeers(time.Hour)
			a.cutFromEtcd(time.Hour)
			a.start()
			s.after(lag, b.start)
			if s.run(lag + 2*failover); s.holder() == nil {
				t.Error("neither holds")
			}
			s.expect(ttl, 0, 0)
		})
	}
}

func TestTwoHoldersEndWithinAFailoverOfHealing(t *testing.T) {
	tellPair(t, func(s story, _, _ *node) {
		s.split(ttl)
		if s.run(ttl); len(s.holders(address(1))) != 2 {
			t.Error("the stated limit is not reached")
		}
		if s.run(failover); s.holder() == nil {
			t.Errorf("%d nodes hold", len(s.holders(address(1))))
		}
		s.expectCaughtUp()
	})
}

func TestATakeoverThatLandsLateMakesNoSecondHolder(t *testing.T) {
	tellPair(t, func(s story, holder, standby *node) {
		s.link.pair = false
		s.onWrite = func(n *node, w elect.Write) {
			if n == standby && changes(w, record.SeatPrefix) && n.plugged() {
				n.process.writesLateUntil = s.now + 4*failover
				n.unplug(2 * ttl)
				holder.process.stallWatch(2 * ttl)
			}
		}
		holder.process.pause(2 * failover)
		if s.run(ttl); standby.plugged() || s.holder() != holder {
			t.Error("the standby has not tried, or the holder is not back")
		}
	})
}

// The holder thaws with a write ready, and the seat that it finds has never recorded the referee.
func TestAFirstSeatThatEndsItsWaitLateRecordsTheReferee(t *testing.T) {
	for seed := range *tellings {
		s := story{newWorld(seed, 2, true), t}
		s.refereed = true
		for i, n := range s.nodes {
			n.vips = withReferee(web.vips())
			s.after(time.Duration(i)*failover, n.start)
		}
		s.run(ttl - failover)
		holder, standby := s.holder(), s.standbys()[0]
		holder.process.stallWatch(3 * failover)
		s.put(record.SeatPrefix+"other", record.Encode(record.Seat{Term: 1}))  // so that its reads wait for the watch
		s.put(record.FloorPrefix+"web", record.Encode(record.Floor{Above: 2})) // so that the write begins a term
		s.run(2 * failover)
		standby.cutFromEtcd(time.Hour)
		standby.cutFromPeers(time.Hour)
		holder.process.pause(4 * failover)
		if s.run(ttl); s.failure != "" || s.holder() != standby {
			t.Fatalf("seed %d: %s\n%s", seed, s.failure, s.story)
		}
	}
}

func TestWithoutEtcdAnUnfitHolderGivesWay(t *testing.T) {
	tellPair(t, func(s story, holder, _ *node) {
		holder.cutFromPeers(time.Hour)
		holder.cutFromEtcd(time.Hour)
		s.expect(2*ttl, 0, 0)
		holder.unfit = true
		holder.reload()
		s.expect(ttl, 1, 2*failover)
	})
}

// Each believes that the seat is its own, and the one that is out of date promises the other a quorum.
func TestTwoHoldersEndThoughOneIsStillCutFromEtcd(t *testing.T) {
	for i := range 2 {
		tellPair(t, func(s story, _, _ *node) {
			stale := s.nodes[i]
			if s.link.pair = false; s.holder() != stale {
				s.moveTo(stale)
				s.run(ttl)
			}
			s.link.splitUntil = s.now + ttl
			stale.cutFromPeers(ttl)
			stale.cutFromEtcd(3 * ttl)
			if s.run(ttl + failover); s.holder() == nil {
				t.Errorf("%d nodes hold", len(s.holders(address(1))))
			}
			s.expect(ttl, 0, 0)
		})
	}
}

func TestASurvivorKeepsItsVIPThroughAChangeOfFailover(t *testing.T) {
	tellPair(t, func(s story, holder, standby *node) {
		standby.powerOff()
		for _, holder.failover = range []time.Duration{20 * failover, failover} {
			s.run(ttl + s.upTo(ttl))
			holder.reload()
			s.expect(3*ttl, 0, 0)
		}
	})
}

func TestANewPairFormsUnderTheNodeThatStartedFirst(t *testing.T) {
	tellPair(t, func(s story, first, second *node) {
		first.powerOff()
		second.powerOff()
		s.etcd.restore(true)
		first.start()
		s.run(ttl)
		s.expectCaughtUp()
	})
}

// The new process has the seat and is still listening, so it can vouch for no successor yet.
func TestAHandoverJustAfterARestartReachesItsSuccessor(t *testing.T) {
	for name, giveUp := range map[string]func(holder, standby *node){
		"moved":   func(holder, standby *node) { standby.requestMove("web", holder.snapshot().Seats["web"].Term) },
		"stopped": func(holder, _ *node) { holder.stop() },
	} {
		for referee, dead := range map[string]time.Duration{"a live referee": 0, "a dead referee": time.Hour} {
			if name == "stopped" && dead > 0 {
				continue // nobody may serve it
			}
			t.Run(name+" with "+referee, func(t *testing.T) {
				tellPair(t, func(s story, holder, standby *node) {
					s.silenceReferee(dead)
					holder.kill()
					holder.start()
					s.run(failover / 2)
					giveUp(holder, standby)
					if s.run(failover * 3 / 4); s.holder() != standby {
						t.Errorf("%s does not answer; the seat is %+v", standby.name, standby.snapshot().Seats["web"])
					}
				})
			})
		}
	}
}

// The fence has closed for the first write, and the process is too new to have listened.
func TestAMoveThatIsRetriedAfterARestartInPlaceReachesItsSuccessor(t *testing.T) {
	tellPair(t, func(s story, holder, standby *node) {
		holder.process.restartInPlace(20*time.Millisecond, ttl)
		s.run(failover / 5)
		s.onWrite = func(n *node, w elect.Write) {
			if n == holder && changes(w, record.RequestPrefix) {
				s.onWrite = nil
				key := record.MemberPrefix + standby.name
				s.etcd.commit(elect.Write{Ops: []elect.Op{{Key: key, Value: s.etcd.keys[key].Value, Lease: standby.process.lease}}})
			}
		}
		s.moveTo(standby)
		if s.run(ttl); s.holder() != standby {
			t.Errorf("%s does not answer; the seat is %+v", standby.name, standby.snapshot().Seats["web"])
		}
	})
}
