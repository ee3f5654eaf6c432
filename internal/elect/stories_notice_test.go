package elect_test

import (
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/elect"
)

func TestATakeoverIsTheFirstWriteAfterADeath(t *testing.T) {
	for _, nodes := range []int{2, 3, 5} {
		tell(t, nodes, web, nil, func(s story) {
			before := s.etcd.revision
			s.holder().powerOff()
			s.run(failover*101/100 + commits)
			if h := s.holder(); h == nil || h.snapshot().History["web"][len(h.snapshot().History["web"])-1].Revision != before+1 {
				t.Errorf("%d nodes: the holder is %v, and etcd was at revision %d", nodes, h, before)
			}
		})
	}
}

func TestLostNoticesOnlyDelayATakeover(t *testing.T) {
	for cut, outage := range map[time.Duration]time.Duration{failover/2 + commits: failover/2 + 50*time.Millisecond + 2*commits, time.Hour: 2 * failover} {
		tell(t, 3, web, nil, func(s story) {
			a, b := s.standbys()[0], s.standbys()[1]
			s.holder().powerOff()
			s.run(failover / 2)
			a.cutFrom[b.index], b.cutFrom[a.index] = s.now+cut, s.now+cut
			s.expect(ttl, 1, outage)
		})
	}
}

// slowCommits makes every write take that long.
func (s story) slowCommits(d time.Duration) {
	s.onWrite = func(n *node, _ elect.Write) { n.process.writesLateUntil = s.now + d }
}

// One witness misses the last beat, and so gives notice long before the other.
func TestAnEarlyWitnessDoesNotSpoilTheTakeover(t *testing.T) {
	const commit = 190 * time.Millisecond
	for early := range 2 {
		tell(t, 3, web, nil, func(s story) {
			holder, next := s.holder(), s.next()
			s.slowCommits(commit)
			holder.cutFrom[s.standbys()[early].index] = s.now + ttl
			s.run(beat)
			holder.powerOff()
			s.expect(ttl, 1, failover*101/100+commit+commits)
			if s.holder() != next {
				t.Errorf("the VIP did not go to %s", next.name)
			}
		})
	}
}

// No notice gets through until the witnesses are writing their withdrawals. The first takeover relies on a
// notice, so that write spoils it, and the next must not wait to be told so.
func TestASpoiledTakeoverIsBegunAgainAtOnce(t *testing.T) {
	const commit = 190 * time.Millisecond
	tell(t, 3, web, nil, func(s story) {
		a, b := s.standbys()[0], s.standbys()[1]
		s.slowCommits(commit)
		s.holder().powerOff()
		a.cutFrom[b.index], b.cutFrom[a.index] = s.now+2*failover, s.now+2*failover
		s.expect(ttl, 1, 2*failover+2*commit+commits)
	})
}

func TestANoticeCallsANodeThatIsHeldBack(t *testing.T) {
	tell(t, 2, web, nil, func(s story) {
		for range 3 {
			holder := s.holder()
			for _, unfit := range []bool{true, false} {
				holder.unfit = unfit
				holder.reload()
				s.run(time.Second)
			}
		}
		if queue := s.holder().snapshot().Campaigns["web"]; len(queue) != 1 {
			t.Errorf("%d nodes campaign, so none is held back", len(queue))
		}
		s.holder().powerOff()
		s.expect(ttl, 1, failover*101/100+commits)
	})
}

// The other witness is dead too, so no takeover ends the wait.
func TestANoticeDoesNotHoldUpAStop(t *testing.T) {
	tell(t, 4, many(4), nil, func(s story) {
		seat := s.holder().snapshot().Seats["vip001"]
		witness := s.nodes[seat.Witnesses[0][2]-'1']
		s.nodes[seat.Witnesses[1][2]-'1'].powerOff()
		s.holder().powerOff()
		s.run(failover + commits)
		witness.stop()
		s.run(50*time.Millisecond + commits)
		if own := witness.snapshot().Members[witness.name]; !own.Leaving {
			t.Errorf("%s has not begun to leave", witness.name)
		}
	})
}

// Such a seat is taken only on a written withdrawal.
func TestANoticeDoesNotHoldUpASeatWithAReferee(t *testing.T) {
	tell(t, 2, many(2), func(v *config.VIP) {
		if v.Prefer, v.PreemptAfter = []string{"lb1"}, new(time.Duration); v.Name == "vip002" {
			v.Referee = &config.Referee{}
		}
	}, func(s story) {
		s.refereed = true
		s.run(ttl)
		s.expectShares(2)
		holder, witness := s.holder(), s.standbys()[0]
		holder.powerOff()
		s.run(failover*101/100 + 50*time.Millisecond + commits)
		if own := witness.snapshot().Members[witness.name]; len(own.Withdrawn) == 0 {
			t.Error("the withdrawal is not written")
		}
	})
}
