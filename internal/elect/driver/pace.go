package driver

import (
	"time"

	"github.com/vipd-project/vipd/internal/sys/clock"
)

const (
	// paceShare is the part of its time, one in so many, that the loop may go on spending on turns.
	paceShare = 10
	// paceBurst is how much work it does before that applies, which is more than a failover takes.
	paceBurst = 50 * time.Millisecond
	// With few VIPs a long turn means that the process was paused, which a rest would only add to.
	restPerVIP = 250 * time.Microsecond
	// longestRest lets a write be seen in the watch before the Machine sends it again.
	longestRest = 250 * time.Millisecond
)

// pace spaces the turns out under a long stream of events. A turn reads every VIP, so one
// for each record of a cold start would cost the square of their number, and starve the beats.
type pace struct {
	earned clock.Instant // when the work done so far is within the share
}

// rest takes in a turn, and returns how long events should gather before the next.
func (p *pace) rest(began, ended clock.Instant, vips int, failover time.Duration) time.Duration {
	const credit = paceShare * paceBurst
	took := ended.Sub(began)
	p.earned = min(max(p.earned, began).Add(paceShare*took), ended.Add(2*credit))
	if p.earned.Sub(ended) <= credit {
		return 0
	}
	return min((paceShare-1)*took, time.Duration(vips)*restPerVIP, longestRest, failover/2)
}
