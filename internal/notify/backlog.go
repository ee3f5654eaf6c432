package notify

import (
	"slices"

	"github.com/vipd-project/vipd/internal/announce"
)

// maxBacklog is how many jobs may wait for one VIP before some are skipped.
const maxBacklog = 6

type jobKind int

const (
	acquire jobKind = iota // record what is owed, run before_announce, run on_acquire
	amend                  // record what is owed
	release                // run on_release, remove the record
)

type job struct {
	kind  jobKind
	event announce.Event
	hold  uint64 // tells one hold of the VIP from the next
}

// backlog is the jobs that wait for one VIP, oldest first.
type backlog []job

// with returns the backlog with j at its end. Past the limit it forgets the
// oldest hold that began and ended while waiting, and reports that. What the
// hooks see then still alternates, and still ends in the present state.
func (b backlog) with(j job) (_ backlog, skipped bool) {
	if last := len(b) - 1; last >= 0 && b[last].kind == amend {
		b = b[:last] // whatever follows supersedes it
	}
	b = append(b, j)
	if len(b) > maxBacklog {
		for i := range len(b) - 1 {
			if b[i].kind == acquire && b[i+1].kind == release {
				return slices.Delete(b, i, i+2), true
			}
		}
	}
	return b, false
}
