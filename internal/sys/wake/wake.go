// Package wake has the two ways in which a goroutine's wait ends early: another
// has news for it, or its context is over.
package wake

import (
	"context"
	"time"
)

// Signal wakes the one goroutine that receives from it.
type Signal chan struct{}

// NewSignal returns a Signal with nothing pending.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks. Calls that come before the receiver has woken count as one.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Sleep waits for d or the end of ctx, and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
