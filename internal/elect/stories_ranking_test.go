package elect_test

import (
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/elect"
)

func TestAWorseHolderYieldsAheadOfPreferAndDoesNotPreempt(t *testing.T) {
	tell(t, 3, web, func(v *config.VIP) { v.Prefer, v.PreemptAfter = []string{"lb1", "lb2"}, new(time.Second) }, func(s story) {
		s.nodes[1].fallShort(1)
		s.nodes[0].fallShort(1)
		if s.expect(2*ttl, 1, commits); s.holder() != s.nodes[2] {
			t.Errorf("%s holds", s.holder().name)
		}
		s.nodes[0].fallShort(0)
		s.expect(time.Second-commits, 0, 0)
		s.expect(ttl, 1, commits)
	})
}

func TestAWorseStandbyIsPassedOverUnlessItIsTheLast(t *testing.T) {
	for name, end := range map[string]func(*node){"stop": (*node).stop, "power loss": (*node).powerOff} {
		tell(t, 3, web, nil, func(s story) {
			worse := s.next()
			worse.fallShort(1)
			s.run(failover)
			s.after(0, func() { end(s.holder()) })
			if s.expect(3*ttl, 1, failover*101/100+commits); s.holder() == worse {
				t.Errorf("%s: the worse node was chosen", name)
			}
			s.holder().stop()
			s.expect(ttl, 1, commits)
		})
	}
}

func TestANodeThatIsHeldBackStillSucceedsAWorseOne(t *testing.T) {
	tell(t, 2, web, nil, func(s story) {
		for range 6 {
			holder := s.holder()
			s.standbys()[0].fallShort(0)
			holder.fallShort(1)
			s.expect(time.Second, 1, commits)
		}
	})
}

func TestNoTradeWithTheFirstRelease(t *testing.T) {
	tell(t, 3, web, func(v *config.VIP) { v.Prefer, v.PreemptAfter = []string{"lb1", "lb2"}, new(time.Second) }, func(s story) {
		// lb2 would send the VIP straight on to lb1, which would yield to lb3 again.
		s.nodes[1].firstRelease = true
		s.nodes[0].fallShort(1)
		if s.expect(6*ttl, 1, commits); s.holder() != s.nodes[2] {
			t.Errorf("%s holds", s.holder().name)
		}
	})
}

func TestNoRoundTripThroughANodeThatHasNoResult(t *testing.T) {
	tell(t, 3, web, func(v *config.VIP) { v.Prefer, v.PreemptAfter = []string{"lb1"}, new(time.Second) }, func(s story) {
		// lb2 is better than lb1, lb3 is better than lb2, and lb1 is no worse than lb3.
		s.nodes[1].laterFaults, s.nodes[2].untried = 1, true
		s.nodes[0].fallShort(1)
		s.run(ttl)
		s.expect(6*ttl, 0, 0)
	})
}

func TestASessionFromBeforeAPowerCutIsNotTakenForANode(t *testing.T) {
	tell(t, 3, web, nil, func(s story) {
		holder, standbys := s.holder(), s.standbys()
		s.powerOffAllBut(nil)
		s.etcd.changeLeader()
		for _, n := range standbys {
			n.start()
		}
		s.run(failover)
		if c := (elect.Cluster{Snapshot: standbys[0].snapshot()}); !c.Alive(holder.name) || c.Seen(holder.name) {
			t.Errorf("alive %t, seen %t", c.Alive(holder.name), c.Seen(holder.name))
		}
	})
}

func TestANodeThatStartsSeesTheOthersEvenBehindABlockedPort(t *testing.T) {
	for blocked, within := range map[bool]time.Duration{false: commits, true: 2 * ttl} {
		tell(t, 5, web, nil, func(s story) {
			n := s.standbys()[0]
			if n.kill(); blocked {
				n.cutFromPeers(time.Hour)
			}
			n.start()
			if s.run(within); !n.snapshot().Listed || len(n.snapshot().Unseen) > 0 {
				t.Errorf("blocked %t: it has not seen %v", blocked, n.snapshot().Unseen)
			}
		})
	}
}
