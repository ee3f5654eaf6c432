package exec

import (
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/sys/backoff"
)

// The wait after a failure doubles between these.
const (
	firstBackOff = time.Second
	maxBackOff   = time.Minute
)

// step is one of the two commands.
type step string

const (
	assign step = "assign"
	verify step = "verify"
)

// answer is what a command's exit means.
type answer int

const (
	yes answer = iota
	no
	unknown
)

// plan decides which command runs next, and when.
type plan struct {
	next  step
	retry backoff.Delay // a "no" is a failure too, so that we never fight another assigner flat out
}

// after takes the answer to the planned step and a random number in [0, 1), and
// returns the wait before the next.
func (p *plan) after(a answer, c config.Provider, random float64) time.Duration {
	did, verifies := p.next, len(c.Verify) > 0
	switch {
	case a == yes:
		// Without verify assign is repeated, in case a former holder's landed late.
		if verifies {
			p.next = verify
		}
		if did == verify || !verifies {
			p.retry = 0
		}
		return jitter(c.Interval, 0.1, random)
	case did == verify && a == no:
		if p.next = assign; p.retry == 0 {
			p.retry.Next(firstBackOff, maxBackOff)
			return 0
		}
	}
	wait := p.retry.Next(firstBackOff, maxBackOff)
	if p.next == verify { // an ailing provider is never asked more than a well one
		wait += c.Interval
	}
	return jitter(wait, 0.5, random)
}

// jitter lengthens d by up to a share of it, so that VIPs fall out of step.
func jitter(d time.Duration, share, random float64) time.Duration {
	return d + time.Duration(float64(d)*share*random)
}
