package bfd

import (
	"math/rand/v2"
	"testing"
	"time"
)

const ms = time.Millisecond

// wire joins two machines, on a simulated clock.
type wire struct {
	t      *testing.T
	now    time.Time
	ends   [2]*machine
	muted  [2]bool
	sentAt [2][]time.Time
}

// upWire returns an established session: 100 ms x 3 at one end, and the given timers at the other.
func upWire(t *testing.T, interval time.Duration, multiplier uint8) *wire {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2)).Float64
	w := &wire{t: t, now: time.Unix(1, 0)}
	w.ends = [2]*machine{newMachine(1, 100*ms, 3, random), newMachine(2, interval, multiplier, random)}
	w.run(time.Second)
	w.expect(Up, Up)
	if w.ends[0].polling || w.ends[1].polling {
		t.Fatal("a poll was never answered")
	}
	return w
}

func (w *wire) run(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); {
		w.now = w.now.Add(ms)
		for i, m := range w.ends {
			if p, ok := m.tick(w.now); ok && !w.muted[i] {
				if p.poll && p.final {
					w.t.Fatal("Poll and Final in one packet")
				}
				w.sentAt[i] = append(w.sentAt[i], w.now)
				w.ends[1-i].receive(p, w.now)
			}
		}
	}
}

func (w *wire) expect(a, b State) {
	w.t.Helper()
	if w.ends[0].state != a || w.ends[1].state != b {
		w.t.Fatalf("the ends are %v and %v, want %v and %v", w.ends[0].state, w.ends[1].state, a, b)
	}
}

func (w *wire) expectGaps(end int, least, most time.Duration) {
	w.t.Helper()
	w.sentAt[end] = nil
	w.run(50 * most)
	times := w.sentAt[end]
	if len(times) < 49 {
		w.t.Fatalf("only %d packets were sent", len(times))
	}
	for i := 1; i < len(times); i++ {
		if gap := times[i].Sub(times[i-1]); gap < least || gap > most {
			w.t.Fatalf("a gap of %v, want %v to %v", gap, least, most)
		}
	}
}

func TestSilenceFailsAtTheDetectionTimeAndRecovers(t *testing.T) {
	w := upWire(t, 200*ms, 5) // the neighbour's multiplier, and the slower interval
	w.muted[1] = true
	w.run(w.ends[0].heardAt.Add(999 * ms).Sub(w.now))
	w.expect(Up, Up)
	w.run(ms)
	if m := w.ends[0]; !m.failed() || m.diagnostic != detectionExpired || m.remote.mine != 0 {
		t.Fatalf("after the detection time: %+v", m)
	}
	if !w.ends[1].failed() {
		t.Fatal("the end that still hears was not told")
	}
	w.expectGaps(0, 750*ms, time.Second)
	w.muted[1] = false
	w.run(3 * time.Second)
	w.expect(Up, Up)
}

func TestPacketsKeepTheAgreedPace(t *testing.T) {
	upWire(t, 50*ms, 3).expectGaps(1, 75*ms, 100*ms)
	upWire(t, 400*ms, 3).expectGaps(0, 300*ms, 400*ms)
	upWire(t, 100*ms, 1).expectGaps(1, 75*ms, 90*ms)
}

func TestAdminDownIsNoFailure(t *testing.T) {
	w := upWire(t, 100*ms, 3)
	w.ends[1].stop()
	w.run(ms)
	w.expect(Down, AdminDown)
	w.run(5 * time.Second)
	if w.ends[0].failed() {
		t.Fatal("a neighbour that turned BFD off counts as failed")
	}
}

func TestANeighboursReasonDecidesWhetherItsDownIsAFailure(t *testing.T) {
	for why, failed := range map[diagnostic]bool{noDiagnostic: true, detectionExpired: true, neighborDown: false} {
		w := upWire(t, 100*ms, 3)
		w.ends[1].enter(Down, why)
		w.run(ms)
		if m := w.ends[0]; m.state != Down || m.failed() != failed {
			t.Errorf("after diagnostic %d it is %v, and failed is %t", why, m.state, m.failed())
		}
	}
}

func TestAnotherSessionsPacketIsIgnored(t *testing.T) {
	w := upWire(t, 100*ms, 3)
	w.ends[0].receive(packet{state: Down, multiplier: 3, mine: 2, yours: 99}, w.now)
	w.expect(Up, Up)
}

func TestTransitions(t *testing.T) {
	for from, after := range map[State][4]State{ // on hearing AdminDown, Down, Init, Up
		AdminDown: {AdminDown, AdminDown, AdminDown, AdminDown},
		Down:      {Down, Init, Up, Down},
		Init:      {Down, Init, Up, Up},
		Up:        {Down, Down, Up, Up},
	} {
		for heard, want := range after {
			m := newMachine(1, 100*ms, 3, rand.Float64)
			m.state = from
			m.receive(packet{state: State(heard), multiplier: 3, mine: 2, yours: 1}, time.Unix(1, 0))
			if m.state != want {
				t.Errorf("%v hearing %v became %v, want %v", from, State(heard), m.state, want)
			}
		}
	}
}
