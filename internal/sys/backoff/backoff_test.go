package backoff

import (
	"testing"
	"time"
)

func TestDelayDoublesUpToItsLimit(t *testing.T) {
	var d Delay
	for _, want := range []float64{1, 2, 4, 5, 5} {
		if got := d.Next(time.Second, 5*time.Second); got.Seconds() != want {
			t.Errorf("got %v, want %vs", got, want)
		}
	}
}
