// Package wake has the two ways in which a goroutine's wait ends early: another
// has news for it, or its context is over.
package wake

import (
	"context"
	"sync"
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

// Wait waits for a Send, for the timer (which may be nil) or for the end of ctx,
// and reports whether ctx is still alive.
func (s Signal) Wait(ctx context.Context, timer <-chan time.Time) bool {
	select {
	case <-ctx.Done():
	case <-s:
	case <-timer:
	}
	return ctx.Err() == nil
}

// Sleep waits for d or the end of ctx, and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool { return Signal(nil).Wait(ctx, time.After(d)) }

// Value is the latest state that one goroutine gives another, such as what is
// wanted or what went wrong. No method blocks. The zero Value is ready for use.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	changed Signal
}

// Get returns the value. Nobody changes what it points to.
func (v *Value[T]) Get() T {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.value
}

// Set replaces the value, and returns the one before.
func (v *Value[T]) Set(value T) T { return v.Update(func(t *T) { *t = value }) }

// Update changes the value in place, and returns the one before.
func (v *Value[T]) Update(change func(*T)) T {
	defer v.Changed().Send()
	v.mu.Lock()
	defer v.mu.Unlock()
	before := v.value
	change(&v.value)
	return before
}

// Changed is sent after each Set or Update. Nobody has to receive from it.
func (v *Value[T]) Changed() Signal {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.changed == nil {
		v.changed = NewSignal()
	}
	return v.changed
}
