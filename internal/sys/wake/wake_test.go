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
