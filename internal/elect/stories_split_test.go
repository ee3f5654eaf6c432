package elect_test

import (
	"slices"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

func tellRefereed(t *testing.T, nodes int, play func(story)) {
	t.Helper()
	tell(t, nodes, web, func(v *config.VIP) { v.Referee = &config.Referee{} }, func(s story) {
		s.refereed = true
		s.run(ttl)
		play(s)
	})
}

// landLate splits the link for d. The seat's next write lands long after the claims are heard
// again, and the holder does not see it. It returns the seat's new holder, if it has one.
func (s story) landLate(d time.Duration) *node {
	holder, lands, sent := s.holder(), s.now+d+3*failover, false
	s.link.splitUntil = s.now + d
	holder.cutFromPeers(d)
	holder.cutFromEtcd(d)
	s.onWrite = func(n *node, w elect.Write) {
		if sent {
			n.process.writesLateUntil = lands + commits
		} else if sent = changes(w, record.SeatPrefix); sent {
			n.process.writesLateUntil = lands
		}
	}
	s.run(d + failover)
	holder.process.stallWatch(ttl)
	s.run(2*failover + 4*commits)
	seat := record.Read[record.Seat](s.etcd.keys[record.SeatPrefix+"web"])
	if seat.Holder == holder.name {
		s.t.Error("no takeover has landed")
	}
	s.run(s.upTo(failover))
	if i := slices.IndexFunc(s.nodes, func(n *node) bool { return n.name == seat.Holder }); i >= 0 {
		return s.nodes[i]
	}
	return nil
}

func (n *node) setUnfit(unfit bool) {
	n.unfit = unfit
	n.reload()
}

// The world fails at two holders.
func TestALateTakeoverWaitsForTheClaimsToEnd(t *testing.T) {
	for name, then := range map[string]func(*node){
		"waits":           func(*node) {},
		"fails a check":   func(n *node) { n.setUnfit(true); n.run(failover); n.setUnfit(false) },
		"restarts":        func(n *node) { n.kill(); n.start() },
		"raises its term": func(n *node) { n.put(record.FloorPrefix+"web", record.Encode(record.Floor{Above: 20})) },
	} {
		t.Run("its node "+name, func(t *testing.T) {
			for _, nodes := range []int{2, 3} {
				tellRefereed(t, nodes, func(s story) {
					if taker := s.landLate(3 * failover); s.failure == "" {
						then(taker)
					}
					s.run(3 * ttl)
					s.expect(ttl, 0, 0)
				})
			}
		})
	}
}

// The holder's last claim is good for a failover from when it was sent, however short the listening that found it.
func TestALateTakeoverOutwaitsAHolderThatStalls(t *testing.T) {
	for name, deafen := range map[string]func(*node){
		"thaws":    func(n *node) { n.process.pause(failover + failover/5); n.run(failover + failover/5) },
		"restarts": func(n *node) { n.kill(); n.start() },
	} {
		t.Run("as its node "+name, func(t *testing.T) {
			tellRefereed(t, 2, func(s story) {
				holder := s.holder()
				if taker := s.landLate(3 * failover); s.failure == "" {
					deafen(taker)
					s.run(10 * time.Millisecond)
					holder.process.pause(failover / 2)
				}
				s.run(3 * ttl)
				s.expect(ttl, 0, 0)
			})
		})
	}
}

// A handover says nothing of the first holder's claims, and a third node that is new has heard none.
func TestALateTakeoverThatIsGivenUpWaitsForTheClaimsToEnd(t *testing.T) {
	for name, giveUp := range map[string]func(taker, third *node){
		"stopped": func(taker, _ *node) { taker.stop() },
		"moved":   func(taker, third *node) { third.requestMove("web", taker.snapshot().Seats["web"].Term) },
		"drained": func(taker, _ *node) { taker.put(record.DrainPrefix+taker.name, record.Encode(record.Drain{})) },
	} {
		for beside, renew := range map[string]func(*node){
			"an old node":               func(*node) {},
			"a restarted node":          func(n *node) { n.kill(); n.start(); n.run(30 * time.Millisecond) },
			"a node restarted in place": func(n *node) { n.process.restartInPlace(20*time.Millisecond, ttl); n.run(60 * time.Millisecond) },
		} {
			t.Run(name+" beside "+beside, func(t *testing.T) {
				tellRefereed(t, 3, func(s story) {
					standbys := s.standbys()
					if taker := s.landLate(3 * failover); s.failure == "" {
						third := standbys[1-slices.Index(standbys, taker)]
						renew(third)
						giveUp(taker, third)
					}
					s.run(3 * ttl)
					s.expect(ttl, 0, 0)
				})
			})
		}
	}
}

func TestASeatThatIsVacatedLateWaitsForTheClaimsToEnd(t *testing.T) {
	tellRefereed(t, 3, func(s story) {
		standbys := s.standbys()
		for _, n := range standbys {
			n.setUnfit(true)
		}
		s.run(failover)
		s.landLate(9 * failover)
		standbys[0].setUnfit(false)
		s.run(3 * ttl)
		s.expect(ttl, 0, 0)
	})
}

func TestTheClaimsOfAHolderThatHasLetGoHoldUpNobody(t *testing.T) {
	tellRefereed(t, 2, func(s story) {
		holder, standby := s.holder(), s.standbys()[0]
		standby.setUnfit(true)
		s.run(failover)
		holder.setUnfit(true)
		s.run(s.upTo(failover/2) + commits)
		standby.setUnfit(false)
		s.expect(ttl, 1, 50*time.Millisecond+commits)
	})
}

// A waiting seat records no referee, so the node that answers cannot take it from a live holder.
func TestANewSeatThatIsGivenUpReachesTheNodeThatAnswers(t *testing.T) {
	tellRefereed(t, 3, func(s story) {
		holder, standbys := s.holder(), s.standbys()
		holder.cutFromPeers(3 * ttl)
		holder.cutFromEtcd(3 * ttl)
		for _, n := range standbys {
			n.powerOff()
		}
		s.run(failover)
		s.etcd.restore(true)
		for _, n := range standbys {
			n.start() // and one takes the seat before it has heard a claim
		}
		s.run(failover)
		seat := record.Read[record.Seat](s.etcd.keys[record.SeatPrefix+"web"])
		if !seat.Waiting {
			t.Fatalf("the seat is %+v; want a waiting one", seat)
		}
		standbys[0].put(record.DrainPrefix+seat.Holder, record.Encode(record.Drain{Force: true}))
		s.run(3 * ttl)
		s.expectCaughtUp()
	})
}

// The standby has promised for the whole pause. It boots with no etcd to remind it, and hears no claim.
func TestAHolderThatIsUnpluggedAroundARestartLetsGoBeforeTheOtherBoots(t *testing.T) {
	const gap = failover / 2
	halt := func(s story, holder *process) {
		holder.restartInPlace(gap, ttl)
		for end := s.now + ttl; holder.process == holder && s.now < end; {
			s.run(time.Millisecond)
		}
		s.etcd.stopFor(ttl) // so the seat keeps its long timers
	}
	pause := func(holder *process, length time.Duration) {
		holder.post(func() { holder.machine.Pause(length) })
	}
	for name, leadUp := range map[string]func(story, *process){
		"while it is prepared": func(s story, holder *process) { pause(holder, restartPause); s.run(failover) },
		"as it is called off": func(s story, holder *process) {
			pause(holder, restartPause)
			s.run(failover)
			pause(holder, 0)
		},
		"as the new program begins": func(s story, holder *process) { halt(s, holder); s.run(gap - time.Millisecond) },
		"and frozen, after it":      func(s story, holder *process) { halt(s, holder); s.run(gap + failover/2); holder.process.pause(ttl) },
	} {
		t.Run(name, func(t *testing.T) {
			tellPair(t, func(s story, holder, standby *node) {
				leadUp(s, holder.process)
				holder.isolate(3 * failover)
				standby.kill()
				standby.start()
				for end := s.now + 2*failover; s.now < end && s.failure == ""; s.run(time.Millisecond) {
					if len(s.holders(address(1))) > 1 {
						s.fail("two holders, which no limit excuses here")
					}
				}
				if s.holder() != standby {
					t.Error("the standby does not answer")
				}
			})
		})
	}
}

func TestARestartInPlaceOutlastsTheRefereeOrTheStandby(t *testing.T) {
	for name, strike := range map[string]func(s story, standby *node){
		"referee": func(s story, _ *node) { s.silenceReferee(time.Hour) },
		"standby": func(_ story, standby *node) { standby.powerOff() },
	} {
		t.Run(name, func(t *testing.T) {
			tellPair(t, func(s story, holder, standby *node) {
				holder.process.restartInPlace(2*failover, ttl)
				s.after(failover, func() { strike(s, standby) })
				s.expect(2*ttl, 0, 0)
			})
		})
	}
}
