// Package backoff spaces out the attempts at something that keeps failing.
package backoff

import "time"

// Delay is the wait after the latest failure. It is zero before the first, and
// its owner sets it to zero after a success.
type Delay time.Duration

// Next counts a failure and returns the wait: first, and then twice the last, up to most.
func (d *Delay) Next(first, most time.Duration) time.Duration {
	*d = Delay(min(max(2*time.Duration(*d), first), most))
	return time.Duration(*d)
}
