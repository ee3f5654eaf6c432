package main

import (
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/test/lab"
)

func init() {
	register(scenario{name: "cold-start", about: "three nodes start with an empty etcd, until every VIP is served", run: func(t lab.TB) {
		small, large := coldStart(t, 100, 0), coldStart(t, 1000, 0)
		atMost("10 × VIPs: CPU", "%.1f ×", large.cpu.Seconds()/small.cpu.Seconds(), 10)
		busy := coldStart(t, 1000, 4*runtime.NumCPU())
		atMost("lapses with every core busy", "%.0f", float64(busy.lapses), 0)
	}})
}

// startCost is what all the nodes together pay for a cold start.
type startCost struct {
	cpu    time.Duration
	lapses int
}

func coldStart(t lab.TB, vips, loops int) (s startCost) {
	var took time.Duration
	passed := lab.Scope(func(t lab.TB) {
		c := newCluster(t, 3, separateVIPs(vips))
		keepBusy(c.Host("busy"), loops)
		logged := func(text string) (lines int) {
			for _, n := range c.Nodes {
				lines += strings.Count(n.Daemon.Output(), text)
			}
			return lines
		}
		began := time.Now()
		for _, n := range c.Nodes {
			n.Launch()
		}
		// Asking for status all along would be much of the cost.
		lab.Eventually(t, "every VIP held", func() error {
			if held := logged("msg=acquired") - logged("msg=released"); held < vips {
				return fmt.Errorf("%d of %d are", held, vips)
			}
			return nil
		})
		allServed(c.Nodes[0], vips)
		took, s.lapses = time.Since(began), logged("why="+string(record.QuorumLapsed))
		for _, n := range c.Nodes {
			s.cpu += n.Usage().CPU
		}
	})
	if !passed {
		t.Fatalf("the run with %d VIPs and %d busy loops failed", vips, loops)
	}
	row(fmt.Sprintf("%d VIPs, %d busy loops", vips, loops), fmt.Sprintf("%.2f s of CPU in %.1f s, %d lapses", s.cpu.Seconds(), took.Seconds(), s.lapses))
	return s
}
