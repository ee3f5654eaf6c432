// Bench measures vipd against keepalived in one lab, taking turns, and prints
// medians, worst cases and ratios. Each scenario registers itself from its own
// file. A missed bar is marked; only a broken run or two holders is an error.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

var (
	only      = flag.String("run", "", "run only the scenarios whose names match this `regexp`")
	runs      = flag.Int("runs", 9, "faults for each contender")
	idleFor   = flag.Duration("idle", 30*time.Second, "how long to measure an idle cluster")
	disk      = flag.String("disk", "/var/tmp", "keep the data of etcd and vipd under this `directory`; empty for memory")
	syncDelay = flag.Duration("sync", 0, "add this to each sync of etcd's disks")
	loss      = flag.Int("loss", 0, "lose this `percent` of the packets between the nodes and etcd, around each fault")
	verbose   = flag.Bool("v", false, "print every sample")
)

type scenario struct {
	name, about string
	// long keeps it out of a run without -run.
	long bool
	run  func(lab.TB)
}

var scenarios []scenario

func register(s scenario) { scenarios = append(scenarios, s) }

func main() {
	slices.SortFunc(scenarios, func(a, b scenario) int { return strings.Compare(a.name, b.name) })
	flag.Usage = usage
	flag.Parse()
	pattern, err := regexp.Compile(*only)
	chosen := slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool {
		return err != nil || !pattern.MatchString(s.name) || (s.long && *only == "")
	})
	if len(chosen) == 0 || *runs < 1 || *loss < 0 || *loss > 99 || *syncDelay < 0 || flag.NArg() > 0 {
		usage()
		os.Exit(2)
	}
	lab.Program(func(t lab.TB) {
		data := "in memory"
		if *disk != "" {
			data = "under " + *disk
		}
		fmt.Printf("%d cores, %d runs each, etcd's data %s, syncs delayed by %v, %d%% of packets lost\n", runtime.NumCPU(), *runs, data, *syncDelay, *loss)
		for _, s := range chosen {
			fmt.Printf("\n%s: %s\n", s.name, s.about)
			if !lab.Scope(s.run) {
				t.Errorf("%s failed", s.name)
			}
		}
	})
}

func usage() {
	fmt.Fprintln(os.Stderr, "usage: make bench ARGS='FLAG...'")
	flag.PrintDefaults()
	fmt.Fprintln(os.Stderr, "\nScenarios (* only with -run):")
	for _, s := range scenarios {
		if s.long {
			s.name += " *"
		}
		fmt.Fprintf(os.Stderr, "  %-22s %s\n", s.name, s.about)
	}
}
