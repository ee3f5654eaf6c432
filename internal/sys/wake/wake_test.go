package wake

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestSignalsThatNobodyHasTakenCountAsOne(t *testing.T) {
	s := NewSignal()
	s.Send()
	s.Send()
	if len(s) != 1 {
		t.Errorf("%d are pending", len(s))
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if !Sleep(ctx, time.Second) || time.Since(start) != time.Second {
			t.Errorf("a short sleep ended after %v", time.Since(start))
		}
		if Sleep(ctx, time.Hour) || time.Since(start) != time.Minute {
			t.Errorf("a long sleep ended after %v", time.Since(start))
		}
		if Sleep(ctx, 0) {
			t.Error("a context that is over counts as alive")
		}
	})
}

func TestAValueWakesItsReaderOnceWithTheLatest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var v Value[int]
		v.Set(1)
		if before := v.Update(func(n *int) { *n++ }); before != 1 {
			t.Errorf("the value before was %d", before)
		}
		start := time.Now()
		for _, want := range []time.Duration{0, time.Second} {
			if !v.Changed().Wait(t.Context(), time.After(time.Second)) || time.Since(start) != want || v.Get() != 2 {
				t.Errorf("woke after %v with %d, want %v", time.Since(start), v.Get(), want)
			}
		}
	})
}
