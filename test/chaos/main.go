// Chaos runs clusters under a seeded schedule of faults. A judge that reads the
// wire checks that there are never two holders, that service returns within the
// documented bound, and that status does not go on calling a dark VIP served.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

type options struct {
	shape    shape
	seed     uint64
	faults   int
	limit    time.Duration
	timeline string
	// noFence takes the fence away from a vipd that is killed, to show that the judge notices.
	noFence bool
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "chooses the schedule")
	flag.IntVar(&o.faults, "faults", 1000, "stop each cluster after this many faults")
	only := flag.String("cluster", "", fmt.Sprint("run only one of ", shapes))
	flag.DurationVar(&o.limit, "limit", 2*time.Hour, "stop each cluster after this long")
	flag.StringVar(&o.timeline, "timeline", "", "draw the first cluster's first minutes in this SVG `file`")
	flag.BoolVar(&o.noFence, "no-fence", false, "disable the fence of each vipd that is killed; the run must then fail")
	flag.Parse()
	chosen := slices.DeleteFunc(slices.Clone(shapes), func(s shape) bool { return *only != "" && s != shape(*only) })
	if len(chosen) == 0 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	lab.Program(func(t lab.TB) {
		for _, o.shape = range chosen {
			if !lab.Scope(func(t lab.TB) { play(t, o) }) {
				t.Errorf("the cluster %q failed", o.shape)
			}
			o.timeline = ""
		}
	})
}

func play(t lab.TB, o options) {
	r := run(t, o)
	r.print(os.Stdout)
	for _, finding := range r.findings {
		t.Errorf("%s", finding)
	}
	if o.timeline != "" {
		if err := os.WriteFile(o.timeline, []byte(r.svg()), 0o644); err != nil {
			t.Errorf("%v", err)
		}
		fmt.Println("timeline:", o.timeline)
	}
}
