// Package health runs checks with rise and fall, for nodes and real servers alike.
package health

import (
	"time"

	"github.com/vipd-project/vipd/internal/diag"
)

// Result is what is known of a check. The zero Result is a check that has not
// answered yet, which counts as failing.
type Result struct {
	Passing bool
	Known   bool      // it has answered at least once
	Since   time.Time // when Passing or Known last changed
	AsOf    time.Time // when the newest run began that agrees with Passing
	Reason  string    // why it fails, as one short printable line; empty while it passes
	// Code sets two failures apart from a fault: OtherRole, and CheckUnconfirmed for an
	// exclusive check that passed, and has learnt nothing to the contrary since.
	Code diag.Code `json:",omitempty"`
}

// state turns single outcomes into a verdict.
//
//	unknown --first outcome--> passing --fall failures in a row--> failing
//	                           passing <--rise successes in a row-- failing
type state struct {
	Result
	settled  bool      // false until the first outcome, which counts at once
	against  int       // outcomes in a row that contradict the verdict
	imminent time.Time // since when the outcomes have been so; zero if the last was not
}

// outcome is the answer of one probe.
type outcome struct {
	ok       bool
	reason   string
	code     diag.Code
	sure     bool // a failure that needs no repeating
	imminent bool // the next may well pass
}

// next returns the state after one more outcome.
func (s state) next(o outcome, rise, fall int, now time.Time) state {
	needed := fall
	if o.ok {
		needed = rise
	} else if o.sure {
		needed = 1
	}
	if o.code == diag.CheckUnconfirmed && !s.Passing && s.Code != o.code {
		o.code = "" // only a pass can be presumed to last
	}
	if !o.imminent {
		s.imminent = time.Time{}
	} else if s.imminent.IsZero() {
		s.imminent = now
	}
	switch {
	case s.Known && o.ok == s.Passing:
		s.against, s.Reason, s.Code = 0, o.reason, o.code
	case s.settled && s.against+1 < needed:
		s.against++
	default:
		s.against, s.Result = 0, Result{Passing: o.ok, Known: true, Since: now, Reason: o.reason, Code: o.code}
	}
	s.settled = true
	return s
}
