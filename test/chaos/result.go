package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

// result is what a run did and what the judge saw.
type result struct {
	options
	*cluster
	start, end time.Time

	incidents  []incident
	recoveries []time.Duration
	samples    [][]float64
	tracks     []track
	excused    int
	longestLie time.Duration // for which a status called a dark VIP served
	worstLie   string        // who said so, and after which faults
	findings   []string      // empty if vipd kept its promises
}

// track is who answered for one address, and when nobody did.
type track struct {
	name  string
	turns []lab.Turn
	gaps  []lab.Gap
}

func (r *result) collectTracks() {
	for _, v := range r.vips {
		for i, w := range v.watches {
			r.tracks = append(r.tracks, track{fmt.Sprintf("%s, IPv%d", v.announce, 4+2*i), w.Turns(), w.Gaps()})
		}
	}
}

func (r *result) print(out io.Writer) {
	counts := map[string]int{}
	for _, i := range r.incidents {
		counts[i.name]++
	}
	fmt.Fprintf(out, "%s, seed %d: %d faults in %v, with failover %v and ttl %v\n", r.options.shape, r.seed, len(r.incidents), r.end.Sub(r.start).Round(time.Second), failover, ttl)
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(out, "  %4d %s\n", counts[name], name)
	}
	for _, t := range r.tracks {
		fmt.Fprintf(out, "%s: %d moves\n", t.name, len(t.turns)-1)
	}
	if waits := slices.Sorted(slices.Values(r.recoveries)); len(waits) > 0 {
		fmt.Fprintf(out, "all served after the faults' end: median %v, worst %v, bound %v\n",
			waits[len(waits)/2].Round(time.Millisecond), waits[len(waits)-1].Round(time.Millisecond), bound)
	}
	fmt.Fprintf(out, "a dark VIP was called served: for %v at worst, bound %v\n", r.longestLie.Round(time.Millisecond), statusBound)
	if r.worstLie != "" {
		fmt.Fprintln(out, " ", r.worstLie)
	}
	if len(r.samples) < leastSamples {
		fmt.Fprintln(out, "growth: not judged, because the run was too short or restarts every node")
	} else {
		for i, g := range gauges {
			early, late := r.growth(i)
			fmt.Fprintf(out, "%s: %.0f in the second quarter, %.0f in the last\n", g.name, early, late)
		}
	}
	fmt.Fprintf(out, "two holders while a flushed ruleset was being put back: %d\nfindings: %d\n", r.excused, len(r.findings))
}
