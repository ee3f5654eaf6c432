package driver

import (
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/sys/clock"
)

func TestOnlyALongStreamOfTurnsIsSpacedOut(t *testing.T) {
	const ms = time.Millisecond
	vips, failover := 5000, time.Second
	var p pace
	now := clock.Instant(time.Hour)
	// turns returns the rests that follow n turns in a row.
	turns := func(n int, each time.Duration) (rests time.Duration) {
		for range n {
			rest := p.rest(now, now.Add(each), vips, failover)
			now, rests = now.Add(each+rest), rests+rest
		}
		return rests
	}
	if rests := turns(25, 2*ms); rests != 0 {
		t.Errorf("a burst rested for %v", rests)
	}
	if rests := turns(500, 2*ms); rests < 8*time.Second || rests > 9*time.Second {
		t.Errorf("a second of work rested for %v, want nearly 9s", rests)
	}
	if rest := turns(1, time.Minute); rest != longestRest {
		t.Errorf("a frozen turn rested for %v", rest)
	}
	failover = 60 * ms
	if rest := turns(1, time.Minute); rest != failover/2 {
		t.Errorf("with a short failover it rested for %v", rest)
	}
	vips = 1
	if rest := turns(1, time.Minute); rest >= ms {
		t.Errorf("a frozen turn with one VIP rested for %v", rest)
	}
	now = now.Add(time.Second)
	if rests := turns(25, 2*ms); rests != 0 {
		t.Errorf("a burst after a quiet second rested for %v", rests)
	}
}
