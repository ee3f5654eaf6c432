package elect_test

import (
	"testing"
	"time"
)

// On slow disks a write is often given up and lands all the same. Its node may hear of the two in either order.
func TestWritesThatAreGivenUpAndLandCostNoSession(t *testing.T) {
	const commit = 250 * time.Millisecond
	for _, giveUp := range []time.Duration{commit / 2, commit + commits} {
		tell(t, 3, web, nil, func(s story) {
			s.slowCommits(commit)
			s.etcd.giveUpAfter = giveUp
			leases := s.etcd.lastLease
			for a, b := s.holder(), s.next(); s.now < 8*ttl && !t.Failed(); a, b = b, a {
				b.requestMove("web", a.snapshot().Seats["web"].Term)
				s.expect(ttl*2/5, 1, commit+commits)
			}
			if lost := s.etcd.lastLease - leases; lost != 0 {
				t.Errorf("%d sessions were lost", lost)
			}
		})
	}
}

func TestWritesThatOverlapAndLandMakeNoNodeAil(t *testing.T) {
	const commit, gap = 900 * time.Millisecond, 400 * time.Millisecond
	tell(t, 3, many(30), nil, func(s story) {
		from, to := s.nodes[0], s.nodes[1]
		for _, v := range from.vips {
			from.requestMove(v.Name, from.snapshot().Seats[v.Name].Term)
		}
		s.run(2 * ttl)
		s.expectShares(30)
		s.slowCommits(commit)
		s.etcd.giveUpAfter = commit * 4 / 5
		for _, v := range from.vips {
			to.requestMove(v.Name, from.snapshot().Seats[v.Name].Term)
			if s.run(gap); from.process.ailing || to.process.ailing {
				t.Errorf("a node has stopped renewing its lease at %v", s.now)
			}
		}
		s.run(ttl)
		s.expectShares(30)
	})
}

// The holder also tries for a dead node's seats, and others win them.
func TestTheWritesOfOthersDoNotExcuseAHolderThatCannotWrite(t *testing.T) {
	tell(t, 4, many(8), nil, func(s story) {
		holder, others := s.holder(), s.standbys()
		holder.deny(0, time.Hour)
		others[0].requestMove("vip001", holder.snapshot().Seats["vip001"].Term)
		s.run(ttl * 3 / 5)
		others[2].powerOff()
		for s.etcd.leases[holder.process.lease].expires > s.now+beat {
			if s.run(beat); !holder.process.ailing {
				t.Errorf("%s renews its lease at %v", holder.name, s.now)
				return
			}
		}
	})
}

func TestAWriteThatIsSeenInANewListHasLanded(t *testing.T) {
	const commit = 250 * time.Millisecond
	tell(t, 3, web, nil, func(s story) {
		holder := s.holder()
		rewriteSeat := func() { holder.failover += failover / 5; holder.reload() }
		s.slowCommits(commit)
		rewriteSeat()
		s.run(commit * 3 / 5)
		holder.process.stallWatch(commit + 3*commits)
		holder.process.watchEpoch = -1 // it must list again
		s.run(ttl * 3 / 5)
		rewriteSeat()
		for end := s.now + ttl; s.now < end && !holder.process.ailing; {
			s.run(commits)
		}
		if holder.process.ailing {
			t.Errorf("%s has stopped renewing its lease at %v", holder.name, s.now)
		}
	})
}
