package dynaddr

import (
	"time"

	"github.com/vipd-project/vipd/internal/record"
)

// maxMargin caps how long before its end a lease is given up.
const maxMargin = time.Minute

// Remaining returns how much longer a lease may be used by a node that first
// sees it when its wall clock reads now. Zero means that it has expired. Ask
// once, and count the answer down on a steady clock: then no later step of the
// wall clock matters, and nor does etcd.
//
// The lease's start was read from another node's clock. If ours is ahead, we
// give up early, which is safe. If ours is behind, the age is never taken as
// negative, so a node that sees the lease as it is written is right whatever
// the difference. That leaves a node with a slow clock which first sees an old
// lease. The margin covers some of that, and a new holder asks the server at once.
func Remaining(lease record.Lease, now time.Time) time.Duration {
	if lease.Duration <= 0 {
		return 0
	}
	usable := lease.Duration - min(lease.Duration/20, maxMargin)
	return max(usable-max(now.Sub(lease.Start), 0), 0)
}

func sameLease(a, b *record.Lease) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Start.Equal(b.Start) && a.Duration == b.Duration
}
