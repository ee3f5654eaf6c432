package elect_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

const (
	linger = 30 * time.Second
	// offering allows for the report that comes before a lingering handover, and the one after.
	offering = 100 * time.Millisecond
)

func tellLingering(t *testing.T, play func(s story, old, next, third *node)) {
	t.Helper()
	tell(t, 3, web, nil, func(s story) {
		for _, n := range s.nodes {
			n.linger = linger
			n.reload()
		}
		s.run(time.Second)
		others := s.standbys()
		if others[0] != s.next() {
			slices.Reverse(others)
		}
		play(s, s.holder(), others[0], others[1])
	})
}

func (s story) moveTo(n *node) { n.requestMove("web", s.holder().snapshot().Seats["web"].Term) }

// expectLingering checks who lingers, and that the holder passes connections back to just those.
func (s story) expectLingering(want ...*node) {
	s.t.Helper()
	for _, n := range s.nodes {
		wanted, holder := slices.Contains(want, n), s.holder()
		r := holder.relays["web"]
		passed := r != nil && slices.ContainsFunc(r.Peers, func(p elect.Party) bool { return p.Node == n.name })
		if n.lingers(address(1)) != wanted || passed != wanted {
			s.t.Errorf("%s lingers: %t, and %s passes to it: %t; want %t", n.name, n.lingers(address(1)), holder.name, passed, wanted)
		}
		if r := n.relays["web"]; wanted && (r == nil || r.Front != holder.name || !r.Passing) {
			s.t.Errorf("%s should pass what is new to %s: %+v", n.name, holder.name, r)
		}
	}
}

func TestAPlannedMoveLingersWithNoGap(t *testing.T) {
	for name, begin := range map[string]func(s story, old, next *node){
		"move":  func(s story, _, next *node) { s.moveTo(next) },
		"drain": func(s story, old, _ *node) { s.put(record.DrainPrefix+old.name, record.Encode(record.Drain{})) },
		"stop":  func(_ story, old, _ *node) { old.stop() },
		"preemption": func(s story, _, next *node) {
			next.vips[0].Prefer, next.vips[0].PreemptAfter = []string{next.name}, new(time.Duration)
			s.holder().reload()
		},
	} {
		t.Run(name, func(t *testing.T) {
			tellLingering(t, func(s story, old, next, _ *node) {
				begin(s, old, next)
				for end := s.now + 2*offering; s.now < end; s.run(100 * time.Microsecond) {
					if s.holder() != old && !old.lingers(address(1)) || s.holder() == next && next.relays["web"] == nil {
						t.Errorf("at %v, %s's connections are cut off", s.now, old.name)
						return
					}
				}
				s.expect(linger-time.Second, 0, 0)
				s.expectLingering(old)
				s.expect(2*time.Second, 0, 0)
				s.expectLingering()
			})
		})
	}
}

func TestLingeringOutlastsFurtherMoves(t *testing.T) {
	tellLingering(t, func(s story, old, next, third *node) {
		for _, step := range []struct {
			to        *node
			lingering []*node
		}{{next, []*node{old}}, {third, []*node{old, next}}, {old, []*node{next, third}}} {
			s.moveTo(step.to)
			s.expect(time.Second, 1, commits)
			s.expectLingering(step.lingering...)
		}
		next.idle = true
		s.run(time.Second)
		s.expectLingering(third)
	})
}

func TestWhatMovesWithoutLingering(t *testing.T) {
	for name, begin := range map[string]func(s story, old, next *node){
		"a failed check":             func(_ story, old, _ *node) { old.unfit = true; old.reload() },
		"a failed check and a stop":  func(_ story, old, _ *node) { old.unfit = true; old.reload(); old.stop() },
		"a failed want":              func(_ story, old, _ *node) { old.fallShort(1) },
		"a lost quorum":              func(_ story, old, _ *node) { old.cutFromPeers(time.Hour); old.cutFromEtcd(time.Hour) },
		"a successor without linger": func(s story, _, next *node) { s.withoutLinger(next); s.moveTo(next) },
		"a holder without linger":    func(s story, old, next *node) { s.withoutLinger(old); s.moveTo(next) },
	} {
		t.Run(name, func(t *testing.T) {
			tellLingering(t, func(s story, old, next, _ *node) {
				begin(s, old, next)
				if s.expect(2*time.Second, 1, 2*failover); s.lingered > 0 {
					t.Error("it lingered")
				}
			})
		})
	}
}

// withoutLinger has a node report what the first release does.
func (s story) withoutLinger(n *node) {
	n.linger, n.process.report.Relays = 0, nil
	n.fallShort(0)
	s.run(time.Second)
}

func TestWhatEndsLingering(t *testing.T) {
	for name, c := range map[string]struct {
		strike func(s story, old, next *node)
		within time.Duration
	}{
		"its check fails":          {func(_ story, old, _ *node) { old.unfit = true; old.reload() }, time.Millisecond},
		"the holder's check fails": {func(_ story, _, next *node) { next.unfit = true; next.reload() }, 2 * commits},
		"it is cut from its peers": {func(_ story, old, _ *node) { old.cutFromPeers(2 * failover) }, failover},
		"it is cut from etcd":      {func(_ story, old, _ *node) { old.cutFromEtcd(2 * ttl) }, ttl},
		"its address is dropped":   {func(_ story, old, _ *node) { old.vips = layout{"web": {2}}.vips(); old.reload() }, time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			tellLingering(t, func(s story, old, next, _ *node) {
				s.moveTo(next)
				s.run(time.Second)
				s.expectLingering(old)
				c.strike(s, old, next)
				for s.run(c.within); s.now < 5*ttl && !t.Failed(); s.run(failover / 5) {
					if old.lingers(address(1)) {
						t.Errorf("%s still lingers at %v", old.name, s.now)
					}
				}
			})
		})
	}
}

// The world fails at two holders or a loop. The strikes are a millisecond apart, which is less than a commit takes.
func TestEitherSideOfALingeringMoveCanDieAtAnyStep(t *testing.T) {
	defer func(n uint64) { *tellings = n }(*tellings)
	*tellings = 1
	for how, strike := range map[string]func(*node){"killed": (*node).kill, "frozen": func(n *node) { n.process.pause(3 * ttl) }} {
		for _, side := range []string{"old", "new"} {
			t.Run(fmt.Sprint(side, " is ", how), func(t *testing.T) {
				for after := time.Duration(0); after < offering; after += time.Millisecond {
					tellLingering(t, func(s story, old, next, _ *node) {
						victim := map[string]*node{"old": old, "new": next}[side]
						s.moveTo(next)
						s.run(after)
						strike(victim)
						s.run(3 * failover)
						if h := s.holder(); h == nil || h == victim || old.lingers(address(1)) {
							t.Errorf("struck after %v: the holder is %v, and %s lingers: %t", after, h != nil, old.name, old.lingers(address(1)))
						}
						s.run(4 * ttl)
					})
				}
			})
		}
	}
}

// The first offer is taken back when the successor falls silent, and the holder does not see that write.
func TestAnOfferThatWasTakenBackDoesNotCountForTheNext(t *testing.T) {
	tellLingering(t, func(s story, old, next, _ *node) {
		old.cut(next, failover*4/5)
		s.moveTo(next)
		s.run(offering)
		old.process.stallWatch(2 * failover)
		for end := s.now + ttl; !old.lingers(address(1)) && s.now < end; {
			s.run(100 * time.Microsecond)
		}
		if r, _ := record.Read[record.Report](s.etcd.keys[record.ReportPrefix+old.name]).RelayOf("web"); r.Term == 0 {
			t.Error("it lingers, and its report does not say so")
		}
		s.run(2 * failover)
		s.expectLingering(old)
	})
}

// The holder would stop passing connections back, and with two such nodes frames could loop.
func TestAReportThatLandsLateDoesNotHideALingeringNode(t *testing.T) {
	tellLingering(t, func(s story, old, next, _ *node) {
		p, lands, delayed := old.process, s.now+ttl/2, false
		s.onWrite = func(n *node, w elect.Write) {
			if n.process.writesLateUntil = 0; n == old && !delayed && changes(w, record.ReportPrefix) {
				p.writesLateUntil, delayed = lands, true
			}
		}
		p.report.Version = "changed"
		p.post(func() { p.machine.SetReport(p.report) })
		s.run(2 * failover)
		s.moveTo(next)
		for s.run(offering); s.now < lands+offering && !t.Failed(); s.run(time.Millisecond) {
			s.expectLingering(old)
		}
	})
}

func TestALateWatchAndAChangingReportDoNotStarveAnOffer(t *testing.T) {
	const lag = 900 * time.Millisecond
	tellLingering(t, func(s story, old, next, _ *node) {
		s.moveTo(next)
		for i, p := 0, old.process; !old.lingers(address(1)); i++ {
			if i%250 == 0 {
				p.report.Version = fmt.Sprint(i)
				p.post(func() { p.machine.SetReport(p.report) })
			}
			p.watchArrives = max(p.watchArrives, s.now+lag)
			if s.run(time.Millisecond); time.Duration(i)*time.Millisecond > lag+offering {
				t.Error("it does not linger yet")
				return
			}
		}
	})
}
