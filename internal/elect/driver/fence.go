package driver

import (
	"context"
	"slices"

	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// fencing is how far the kernel has followed the Machine. The fence moves on a
// goroutine of its own, so that no beat waits for the kernel; writes wait here.
type fencing struct {
	wanted  []elect.Hold
	layout  uint64
	told    uint64         // the layout that Held last got
	changes []elect.Change // since then

	applied, applying []elect.Hold
	began             clock.Instant // of the Allow under way; zero if there is none
	doubtful          bool          // the kernel may allow anything

	writes []elect.Write
}

// want takes in a decision, and reports whether the fence must move.
func (f *fencing) want(a elect.Actions, broken bool) bool {
	moved := a.Layout != f.layout || !slices.EqualFunc(a.Holds, f.wanted, func(x, y elect.Hold) bool { return x.Until == y.Until })
	f.wanted, f.layout, f.doubtful = a.Holds, a.Layout, f.doubtful || broken
	// A write that the Machine has since replaced is as good as lost, and must not share a commit with its successor.
	f.writes = slices.DeleteFunc(f.writes, func(w elect.Write) bool { return slices.ContainsFunc(a.Writes, w.SameSubject) })
	f.changes, f.writes = append(f.changes, a.Changes...), append(f.writes, a.Writes...)
	return moved || f.doubtful
}

// release returns the writes if the kernel allows no more than is wanted. If it
// may, they wait for it to follow, or for its old deadlines to pass at until.
func (f *fencing) release(now clock.Instant) (writes []elect.Write, until clock.Instant) {
	if len(f.writes) == 0 || f.doubtful {
		return nil, 0
	}
	if until = f.excess(); until > now {
		return nil, until
	}
	writes, f.writes = f.writes, nil
	return writes, 0
}

func (f *fencing) excess() clock.Instant {
	return max(elect.Excess(f.applied, f.wanted), elect.Excess(f.applying, f.wanted))
}

// tell gives Held a decision's holds and the n changes up to it, unless it has had them or newer ones.
func (d *Driver) tell(holds []elect.Hold, layout uint64, n int) {
	if f := &d.fencing; layout > f.told {
		d.opts.Held(holds, f.changes[:n:n])
		f.told, f.changes = layout, f.changes[n:]
	}
}

// A node whose fence cannot be renewed must hand over, since its beats go on.
var fenceStuck = diag.FenceFailed.Because("the kernel has not taken a change to the fence within failover")

// moveFence has the kernel follow the newest holds, until ctx ends.
func (d *Driver) moveFence(ctx context.Context) {
	f := &d.fencing
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.fenceDue:
		}
		d.mu.Lock()
		holds, layout, n := f.wanted, f.layout, len(f.changes)
		f.applying, f.began = holds, clock.Now()
		d.mu.Unlock()

		err := d.opts.Fence.Allow(holds)

		d.mu.Lock()
		f.applied, f.applying, f.began, f.doubtful = holds, nil, 0, err != nil
		if err != nil {
			f.writes = nil // the Machine sends them again
		}
		if d.tell(holds, layout, n); d.opts.Fence.Behind() {
			d.fenceDue.Send() // with the deadlines that have come meanwhile
		}
		if d.ctx != nil {
			d.sendWrites()
		}
		d.mu.Unlock()
	}
}
