package ipvs

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/vipd-project/vipd/internal/sys/wake"
)

const (
	// IPVS sends no events, so drift is found by reading the table: every
	// repairEvery, and less often for one so large that reading it would show.
	repairEvery     = 5 * time.Second
	repairPerServer = 3 * time.Millisecond
)

// Balancer keeps the kernel matching the last Table that it was given.
type Balancer struct {
	log     *slog.Logger
	changed func()
	wake    wake.Signal
	status  wake.Value[Status]

	mu     sync.Mutex
	want   Table
	serial uint64
	repair bool
}

// New returns a Balancer that does nothing until the first Set. It calls
// changed, which must not block, when Status has changed.
func New(log *slog.Logger, changed func()) *Balancer {
	return &Balancer{log: log, changed: changed, wake: wake.NewSignal(), repair: true}
}

// Set makes want the whole desired state. It never blocks, and the caller does
// not change want afterwards. Status.Applied reaches the number returned once
// want, or a later Table, has been applied.
func (b *Balancer) Set(want Table) uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.want = want
	b.serial++
	b.wake.Send()
	return b.serial
}

// Repair looks for drift now rather than at the next regular time.
func (b *Balancer) Repair() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.repair = true
	b.wake.Send()
}

// Status returns how the last Table fared.
func (b *Balancer) Status() Status { return b.status.Get() }

// Run works until ctx ends. It then removes its services, except those that
// still carry connections: a restart adopts them, and Cleanup removes them.
func (b *Balancer) Run(ctx context.Context) error {
	r := newReconciler(b.log)
	var (
		due      <-chan time.Time
		repairAt time.Time
	)
	for {
		stopping := !b.wake.Wait(ctx, due)
		now := time.Now()
		b.mu.Lock()
		want, serial, verify := b.want, b.serial, b.repair || due != nil && !now.Before(repairAt)
		b.repair = b.repair && serial == 0
		b.mu.Unlock()

		if serial > 0 {
			b.publish(r.pass(want, verify, now).status(want, serial))
		}
		if r.idle(want) {
			r.disconnect()
			if due = nil; stopping {
				return nil
			}
			continue
		}
		if stopping {
			return r.cleanup(true)
		}
		if verify || due == nil {
			repairAt = now.Add(max(repairEvery, time.Duration(r.size())*repairPerServer))
		}
		wait := time.Until(repairAt)
		if r.draining() {
			wait = min(wait, drainPoll)
		}
		due = time.After(wait)
	}
}

// publish logs what is new in st and tells the owner.
func (b *Balancer) publish(st Status) {
	old := b.status.Set(st)

	changed := st.Applied != old.Applied || !slices.Equal(st.Problems, old.Problems)
	for name, err := range st.Services {
		switch was := old.Services[name]; {
		case err != nil && (was == nil || was.Error() != err.Error()):
			b.log.Error("cannot balance", "service", name, "why", err)
			changed = true
		case err == nil && was != nil:
			b.log.Info("can balance again", "service", name)
			changed = true
		}
	}
	for _, p := range st.Problems {
		if !slices.Contains(old.Problems, p) {
			b.log.Warn("IPVS problem", "why", p)
		}
	}
	if changed {
		b.changed()
	}
}
