package main

import (
	"encoding/xml"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

func TestMain(m *testing.M) {
	lab.Enter()
	m.Run()
}

func TestOneMinuteOfChaos(t *testing.T) {
	t.Parallel()
	r := run(t, options{shape: five, seed: 1, faults: 1000, limit: time.Minute})
	var summary strings.Builder
	r.print(&summary)
	t.Log(summary.String())
	for _, finding := range r.findings {
		t.Error(finding)
	}
	if len(r.tracks[0].turns) < 2 {
		t.Error("the faults never moved the VIP")
	}
	if err := xml.Unmarshal([]byte(r.svg()), new(struct{})); err != nil {
		t.Errorf("the timeline: %v", err)
	}
}

func TestTheJudgeCatchesADisabledFence(t *testing.T) {
	t.Parallel()
	r := run(t, options{shape: five, seed: 2, faults: 300, limit: 10 * time.Minute, noFence: true})
	if len(r.findings) == 0 || !strings.HasPrefix(r.findings[0], "two holders") {
		t.Errorf("after %d faults the findings are %q, want two holders", len(r.incidents), r.findings)
	}
}

func TestTheJudgeMeasuresALie(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	sayings := []saying{{at(0), true, "lb1"}, {at(2), true, "lb1"}, {at(3), false, "lb1"}, {at(4), true, "lb1"}, {at(9), true, "lb1"}, {at(20), true, "lb1"}}
	if lie := longestLie(sayings, lab.Gap{Start: at(1), End: at(10)}); lie != 5*time.Second {
		t.Errorf("got %v", lie)
	}
}
