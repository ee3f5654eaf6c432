package lab

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Holder returns the name of the host that answers a probe sent from now on, or
// "" if half a second's probes go unanswered. It counts probes, not time, so a
// stalled machine does not look like silence.
func (w *Watch) Holder() string {
	enough := uint64(max(25, 500*time.Millisecond/w.pace.Probe))
	w.mu.Lock()
	defer w.mu.Unlock()
	for start := w.tally.sent; w.tally.answered <= start; {
		if w.tally.sent > start+enough || w.stopped() {
			return ""
		}
		w.mu.Unlock()
		time.Sleep(w.pace.Probe)
		w.mu.Lock()
	}
	return w.tally.holder()
}

func (w *Watch) stopped() bool {
	select {
	case <-w.stop:
		return true
	default:
		return false
	}
}

func (w *Watch) waitUntil(what string, wanted func(holder string) bool) (holder string) {
	w.lab.t.Helper()
	Eventually(w.lab.t, fmt.Sprintf("%s to answer for %s", what, w.address), func() error {
		switch holder = w.Holder(); {
		case wanted(holder):
			return nil
		case holder == "":
			return errors.New("nobody does")
		default:
			return fmt.Errorf("%s does", holder)
		}
	})
	return holder
}

// WaitHolder waits until some host answers, and returns its name.
func (w *Watch) WaitHolder() string {
	w.lab.t.Helper()
	return w.waitUntil("any host", func(holder string) bool { return holder != "" })
}

// WaitFor waits until the host with that name answers.
func (w *Watch) WaitFor(name string) {
	w.lab.t.Helper()
	w.waitUntil(name, func(holder string) bool { return holder == name })
}

// WaitMove waits until a host other than from answers, and returns its name.
func (w *Watch) WaitMove(from string) string {
	w.lab.t.Helper()
	return w.waitUntil("a host other than "+from, func(holder string) bool { return holder != "" && holder != from })
}

// WaitSilence waits until nobody answers.
func (w *Watch) WaitSilence() {
	w.lab.t.Helper()
	w.waitUntil("no host", func(holder string) bool { return holder == "" })
}

// Reset forgets the gaps and turns so far.
func (w *Watch) Reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tally.reset()
}

// Turns returns who has answered since the start or Reset, in order. One turn
// means that the address has not moved.
func (w *Watch) Turns() []Turn {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.tally.turns)
}

// Gaps returns the gaps since the first reply or Reset, one that is still open included.
func (w *Watch) Gaps() []Gap {
	silent := w.Holder() == "" && !w.stopped()
	w.mu.Lock()
	defer w.mu.Unlock()
	gaps := slices.Clone(w.tally.gaps)
	if t := &w.tally; silent && t.answered > 0 {
		gaps = append(gaps, Gap{Start: t.lastAt, End: time.Now(), Lost: int(t.sent - t.answered)})
	}
	return gaps
}

// Outage returns the longest of the gaps, or 0 if no probe was lost.
func (w *Watch) Outage() time.Duration {
	w.lab.t.Helper()
	var longest time.Duration
	for _, gap := range w.Gaps() {
		longest = max(longest, gap.Duration())
	}
	if len(w.Turns()) == 0 {
		w.lab.t.Fatalf("nobody has ever answered for %s", w.address)
	}
	return longest
}

// ExpectUndisturbed fails the test if, since the first reply or Reset, a probe
// was lost or the address moved.
func (w *Watch) ExpectUndisturbed() {
	w.lab.t.Helper()
	if outage, turns := w.Outage(), w.Turns(); outage > 0 || len(turns) > 1 {
		w.lab.t.Fatalf("%s was disturbed: outage %v in %+v, answered by %v", w.address, outage, w.Gaps(), turns)
	}
}
