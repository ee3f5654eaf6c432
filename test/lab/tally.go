package lab

import (
	"slices"
	"time"
)

// Gap is the time between two replies, with probes lost in between.
type Gap struct {
	Start, End time.Time
	Lost       int

	after, before uint64 // the probes at its ends
}

// Duration returns the length of the gap.
func (g Gap) Duration() time.Duration { return g.End.Sub(g.Start) }

// Turn is a host's starting to answer.
type Turn struct {
	Host  string
	Start time.Time
}

// tally turns numbered probes and their replies into gaps and turns. A reply
// that is merely late makes no gap, so a stalled machine shows no outage.
type tally struct {
	sent     uint64 // probes are numbered from 1
	answered uint64 // the newest probe with a reply
	// backlog is the last probe sent before any reply. The client's kernel keeps
	// those until it has a MAC, and then sends more at once than the queues take.
	backlog uint64
	lastAt  time.Time
	gaps    []Gap
	turns   []Turn
}

func (t *tally) reply(probe uint64, host string, now time.Time) {
	if probe <= t.answered {
		t.overtaken(probe)
		return
	}
	if len(t.turns) == 0 {
		t.backlog = t.sent
	} else if after := max(t.answered, t.backlog); probe > after+1 {
		t.gaps = append(t.gaps, Gap{Start: t.lastAt, End: now, Lost: int(probe - after - 1), after: after, before: probe})
	}
	if t.holder() != host {
		t.turns = append(t.turns, Turn{Host: host, Start: now})
	}
	t.answered, t.lastAt = probe, now
}

// overtaken takes back the loss of a probe whose reply came out of order.
func (t *tally) overtaken(probe uint64) {
	i := slices.IndexFunc(t.gaps, func(g Gap) bool { return g.after < probe && probe < g.before })
	if i < 0 {
		return
	}
	if t.gaps[i].Lost--; t.gaps[i].Lost == 0 {
		t.gaps = slices.Delete(t.gaps, i, i+1)
	}
}

func (t *tally) holder() string {
	if len(t.turns) == 0 {
		return ""
	}
	return t.turns[len(t.turns)-1].Host
}

// reset forgets all but who answered last.
func (t *tally) reset() {
	t.gaps = nil
	t.turns = slices.Clone(t.turns[max(0, len(t.turns)-1):])
}
