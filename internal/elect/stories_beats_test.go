package elect_test

import (
	"slices"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// Two whole rounds fall into the cut, so only a repeat can get through in time.
func TestAnUnansweredBeatIsRepeated(t *testing.T) {
	tell(t, 3, web, nil, func(s story) {
		s.etcd.stopFor(2 * ttl)
		s.run(ttl + failover)
		holder := s.holder()
		for until, end := holder.fence[address(1)].until, s.now+failover; holder.fence[address(1)].until == until; s.run(time.Millisecond) {
			if s.now > end {
				t.Error("the fence does not move")
				return
			}
		}
		holder.cutFromPeers(2*beat + commits)
		s.expect(ttl/2, 0, 0)
	})
}

func TestAWitnessIsDroppedWhenItsPromiseEndsAndNotWhenItIsLate(t *testing.T) {
	tell(t, 3, many(20), nil, func(s story) {
		holder, witness, writes := s.holder(), s.standbys()[0], 0
		s.onWrite = func(_ *node, w elect.Write) {
			if changes(w, record.SeatPrefix) {
				writes++
			}
		}
		for range 10 {
			witness.process.pause(failover - beat - 2*commits)
			s.expect(failover+s.upTo(beat), 0, 0)
		}
		if writes > 0 {
			t.Errorf("%d seats were written", writes)
		}
		witness.powerOff()
		s.expect(failover+commits, 0, 0)
		if seat := holder.snapshot().Seats["vip001"]; slices.Contains(seat.Witnesses, witness.name) {
			t.Errorf("the witnesses are still %v", seat.Witnesses)
		}
	})
}

func TestAnOnlyWitnessIsDroppedInTimeOnASlowDisk(t *testing.T) {
	tell(t, 2, web, nil, func(s story) {
		s.slowCommits(200 * time.Millisecond)
		s.standbys()[0].powerOff()
		s.expect(ttl, 0, 0)
	})
}
