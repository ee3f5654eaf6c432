package elect_test

import (
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

func TestARestartInPlaceCostsNothing(t *testing.T) {
	const gap = restartPause * 3 / 4 // three failovers
	for name, c := range map[string]struct {
		nodes   int
		restart func(story) []*node
	}{
		"of the holder":             {3, func(s story) []*node { return []*node{s.holder()} }},
		"of a holder that is alone": {1, func(s story) []*node { return s.nodes }},
		"of the only witness":       {2, story.standbys},
		"of every node at once":     {3, func(s story) []*node { return s.nodes }},
		"during which etcd fails": {3, func(s story) []*node {
			s.after(gap/2, func() { s.etcd.stopFor(2 * ttl) })
			return []*node{s.holder()}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			tell(t, c.nodes, web, nil, func(s story) {
				holder, old := s.holder(), map[*node]*process{}
				term := holder.snapshot().Seats["web"].Term
				for _, n := range c.restart(s) {
					old[n] = n.process
					n.process.restartInPlace(gap, ttl)
				}
				s.expect(4*ttl, 0, 0)
				for n, p := range old {
					if n.process == p {
						t.Errorf("%s did not restart", n.name)
					}
				}
				if seat := holder.snapshot().Seats["web"]; seat.Term != term || seat.Failover != failover || len(seat.Witnesses) != c.nodes-1 {
					t.Errorf("the seat is not as it was: %+v", seat)
				}
			})
		})
	}
}

func TestANewProgramThatDiesIsSucceededWhenThePauseEnds(t *testing.T) {
	tell(t, 3, web, nil, func(s story) {
		holder := s.holder()
		holder.process.restartInPlace(time.Hour, ttl)
		s.run(failover)
		holder.powerOff()
		s.expect(ttl, 1, restartPause*101/100-failover+beat+2*commits)
	})
}

func TestAWitnessThatIsNeededDoesNotRestart(t *testing.T) {
	tell(t, 3, web, nil, func(s story) {
		witness := s.standbys()[0]
		p := witness.process
		s.holder().cutFromEtcd(ttl / 2)
		p.restartInPlace(time.Second, time.Second)
		if s.expect(2*ttl, 0, 0); witness.process != p {
			t.Error("it restarted although the holder could not drop it")
		}
	})
}

func TestABGPVIPIsHandedOverBeforeARestart(t *testing.T) {
	tell(t, 3, web, func(v *config.VIP) { v.Announce = []config.Method{config.AnnounceBGP} }, func(s story) {
		holder := s.holder()
		p := holder.process
		p.restartInPlace(time.Second, ttl)
		if s.expect(2*ttl, 1, commits); holder.process == p {
			t.Error("it did not restart")
		}
	})
}

func TestAStopWaitsForASuccessorThatIsRestarting(t *testing.T) {
	tell(t, 2, web, nil, func(s story) {
		s.standbys()[0].process.restartInPlace(restartPause/2, ttl)
		s.run(failover / 5)
		s.holder().stop()
		s.expect(2*ttl, 1, commits)
	})
}

func TestAStopDoesNotWaitForASuccessorThatStopsToo(t *testing.T) {
	tell(t, 2, web, nil, func(s story) {
		holder, standby := s.holder(), s.standbys()[0]
		standby.stop()
		s.run(commits / 5)
		standby.powerOff() // so that its session stays
		holder.stop()
		if s.run(2 * failover); holder.process != nil {
			t.Error("the holder still runs")
		}
	})
}
