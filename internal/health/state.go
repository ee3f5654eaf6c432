// Package health runs checks with rise and fall, for nodes and real servers alike.
package health

import "time"

// Result is what is known of a check. The zero Result is a check that has not
// answered yet, which counts as failing.
type Result struct {
	Passing bool
	Known   bool      // it has answered at least once
	Since   time.Time // when Passing or Known last changed
	AsOf    time.Time // when the newest run began that agrees with Passing
	Reason  string    // why it fails, as one short printable line; empty while it passes
}

// state turns single outcomes into a verdict.
//
//	unknown --first outcome--> passing --fall failures in a row--> failing
//	                           passing <--rise successes in a row-- failing
type state struct {
	Result
	settled bool // false until the first outcome, which counts at once
	against int  // outcomes in a row that contradict the verdict
}

// outcome is the answer of one probe.
type outcome struct {
	ok     bool
	reason string
}

// next returns the state after one more outcome.
func (s state) next(o outcome, rise, fall int, now time.Time) state {
	needed := fall
	if o.ok {
		needed = rise
	}
	switch {
	case s.Known && o.ok == s.Passing:
		s.against, s.Reason = 0, o.reason
	case s.settled && s.against+1 < needed:
		s.against++
	default:
		s.against, s.Result = 0, Result{Passing: o.ok, Known: true, Since: now, Reason: o.reason}
	}
	s.settled = true
	return s
}
