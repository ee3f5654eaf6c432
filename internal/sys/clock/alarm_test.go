package clock

import (
	"math"
	"testing"
	"time"
)

func TestAnAlarmRingsAtItsLastSettingUntilItIsClosed(t *testing.T) {
	a, err := NewAlarm()
	if err != nil {
		t.Fatal(err)
	}
	for _, first := range []Instant{0, math.MaxInt64} {
		at := Now().Add(20 * time.Millisecond)
		a.Set(first)
		if a.Set(at); !a.Wait() || Now() < at {
			t.Errorf("first set for %d, it rang %v early", first, at.Sub(Now()))
		}
	}
	if a.Set(0); !a.Wait() {
		t.Error("it did not ring for a time in the past")
	}
	a.Set(math.MaxInt64)
	time.AfterFunc(20*time.Millisecond, func() { _ = a.Close() })
	if a.Wait() {
		t.Error("it rang for the end of time")
	}
}
