package health

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/vipd-project/vipd/internal/sys/wake"
)

// watchPatience is how long a trial waits for a watched check, which has no timeout of its own.
const watchPatience = 3 * time.Second

// Try runs, once each, the checks that Set(want) would start, and returns their
// results. One that has not answered when ctx ends is not Known. The running
// checks are left as they are.
func (m *Monitor[K]) Try(ctx context.Context, want map[K]Spec) map[K]Result {
	var (
		running, before = m.want.Get(), m.Results()
		probing         sync.WaitGroup
		mu              sync.Mutex
		results         = map[K]Result{}
		n               int
	)
	for key, spec := range want {
		if old, ok := running[key]; ok && old.equal(spec) {
			continue
		}
		delay := firstDelay(n, spec.Check.Interval)
		n++
		probing.Go(func() {
			var r Result
			began := time.Now()
			if o, answered := m.once(ctx, spec, delay); answered {
				r = state{Result: before[key]}.next(o, 1, 1, time.Now()).Result
				r.AsOf = began
			}
			mu.Lock()
			defer mu.Unlock()
			results[key] = r
		})
	}
	probing.Wait()
	return results
}

func (m *Monitor[K]) once(ctx context.Context, spec Spec, delay time.Duration) (o outcome, answered bool) {
	if !wake.Sleep(ctx, delay) {
		return o, false
	}
	if !spec.Check.Kind.Watched() {
		err := newProbe(spec, &m.roots).within(ctx, spec.Check.Timeout)
		return outcomeOf(spec.Check, err), err == nil || ctx.Err() == nil
	}
	ctx, cancel := context.WithTimeout(ctx, watchPatience)
	defer cancel()
	watchers[spec.Check.Kind](ctx, m.opts.WatchKey, spec.Check, func(err error) {
		o, answered = outcomeOf(spec.Check, err), true
		cancel()
	})
	return o, answered
}

// Assume gives the checks that the next Set starts a result, which stands until
// their first outcome. It replaces what was assumed before.
func (m *Monitor[K]) Assume(results map[K]Result) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.assumed = maps.Clone(results)
}
