package elect_test

import (
	"testing"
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
	tell(t, 3, web, nil, func(s story) {
		a, b := s.standbys()[0], s.standbys()[1]
		s.holder().powerOff()
		s.run(failover * 3 / 4)
		a.cutFrom[b.index], b.cutFrom[a.index] = s.now+failover/4+commits, s.now+failover/4+commits
		s.expect(ttl, 1, failover/2)
	})
}
