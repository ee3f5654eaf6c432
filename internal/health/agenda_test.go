package health

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAHurriedJobRunsOnceMoreAndKeepsItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const s = time.Second
		a := newAgenda()
		var starts []time.Duration
		j := &job{
			ctx: t.Context(), timeout: time.Minute,
			probe: func(context.Context) error { time.Sleep(2 * s); return nil },
			ended: func(began time.Time, _ error) time.Duration {
				starts = append(starts, began.Sub(a.epoch))
				return a.now().Truncate(10*s) + 10*s
			},
		}
		a.add(j, 0)
		for _, at := range []time.Duration{s, s, 5 * s, 19 * s} { // twice in a run, between runs, and just before one
			time.Sleep(at - a.now())
			a.hurry(j)
		}
		time.Sleep(31*s - a.now())
		if a.stop(); a.now() != 32*s {
			t.Errorf("stop returned at %v, not at the end of the last run", a.now())
		}
		time.Sleep(time.Minute)
		if want := []time.Duration{0, 2 * s, 5 * s, 10 * s, 19 * s, 30 * s}; !slices.Equal(starts, want) {
			t.Errorf("it ran at %v, want %v", starts, want)
		}
	})
}
