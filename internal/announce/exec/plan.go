package exec

import (
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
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

// acknowledged returns what is known of an assignment after one more answer. Once the
// provider has taken the VIP in a term, only its own "no" puts that in doubt: a repeat
// that fails is no sign that the address has gone anywhere.
func acknowledged(was announce.Ack, term uint64, did step, a answer, err error) announce.Ack {
	if was.Term != term && did == verify {
		return was // the term has just changed, and assign is next
	}
	switch taken := was.Term == term && was.Failure == nil; {
	case a == yes:
		return announce.Ack{Term: term}
	case a == no:
		return announce.Ack{Term: term, Refuted: true}
	case did == assign && (!taken || was.Refuted):
		return announce.Ack{Term: term, Refuted: was.Refuted && was.Term == term, Failure: diag.ProviderAssignFailed.Because("the provider's assign fails: %v", err)}
	}
	return was
}
