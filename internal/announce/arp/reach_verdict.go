package arp

import (
	"time"

	"github.com/vipd-project/vipd/internal/announce"
)

const (
	// silentRounds unanswered rounds in a row make a verdict false, and
	// confirmingRounds bear out one that is false already.
	silentRounds     = 5
	confirmingRounds = 3
	// A verdict that fell must be answered for one failover before it rises, and for
	// twice as long after each further fall, up to maxDoublings times. Falls are
	// forgotten once it has stood for forgivenAfter failovers.
	maxDoublings  = 4
	forgivenAfter = 60
)

// A verdict turns answered and unanswered rounds into an Answer. It counts
// rounds and not time, so a pause of this process is no silence.
type verdict struct {
	announce.Answer
	known   bool
	waiting bool                        // asked in this round, and not yet answered
	misses  int                         // unanswered rounds in a row
	missed  [confirmingRounds]time.Time // when the last of those began, oldest first
	falls   int
	rising  time.Time // when answers began again, while it is still false
}

// hear takes in the answer to a question put at asked.
func (v *verdict) hear(asked, now time.Time, failover time.Duration) {
	v.waiting, v.misses = false, 0
	if !v.Answered && v.known && v.falls > 0 {
		if v.rising.IsZero() {
			v.rising = now
		}
		if asked.Sub(v.rising) < failover<<min(v.falls-1, maxDoublings)-failover/10 {
			return
		}
	}
	v.settle(true, asked, now)
}

// endRound counts the round that began then as a miss, if it is still waiting.
func (v *verdict) endRound(began, now time.Time, failover time.Duration) {
	if !v.waiting {
		return
	}
	v.waiting = false
	v.misses++
	copy(v.missed[:], v.missed[1:])
	v.missed[confirmingRounds-1] = began
	switch {
	case v.silent():
		if v.Answered {
			if now.Sub(v.Since) > forgivenAfter*failover {
				v.falls = 0
			}
			v.falls++
		}
		v.rising = time.Time{}
		v.settle(false, v.missed[0], now)
	case v.known && !v.Answered && v.misses >= confirmingRounds:
		v.settle(false, v.missed[0], now)
	}
}

func (v *verdict) settle(answered bool, asOf, now time.Time) {
	if !v.known || v.Answered != answered {
		v.known, v.Answered, v.Since = true, answered, now
	}
	if asOf.After(v.AsOf) {
		v.AsOf = asOf
	}
}

// forget is for when there is nobody left to ask. The falls still count.
func (v *verdict) forget() { *v = verdict{falls: v.falls} }

func (v *verdict) silent() bool { return v.misses >= silentRounds }

// wavering reports whether a run of misses has begun that may yet end either way.
func (v *verdict) wavering() bool { return v.misses > 0 && !v.silent() }

// owes reports whether more misses are needed to bear the silence out as of doubt.
func (v *verdict) owes(doubt time.Time) bool { return v.silent() && v.AsOf.Before(doubt) }

func (v *verdict) answer() *announce.Answer {
	if !v.known {
		return nil
	}
	return new(v.Answer)
}
