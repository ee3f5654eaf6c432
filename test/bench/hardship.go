package main

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

func init() {
	register(scenario{name: "slow-disk", about: "the client's outage when the holder loses power, with default timers and slow syncs", run: slowDisk})
	register(scenario{name: "lossy", about: "the same with embedded etcd, while a fifth of the nodes' packets are lost", run: lossy})
}

// A node that keeps losing a VIP is held back, and must campaign before it takes over, which is
// a second commit. So a cluster takes only a few faults, except where that is what is measured.
const faultsPerCluster, faultsToFlap = 3, 9

func slowDisk(t lab.TB) {
	for _, s := range []struct{ sync, bar time.Duration }{{50 * time.Millisecond, 600 * time.Millisecond}, {200 * time.Millisecond, 900 * time.Millisecond}} {
		var outages samples
		for first := 0; first < *runs; first += faultsPerCluster {
			outages = append(outages, onSlowDisks(t, s.sync, 0, first, min(first+faultsPerCluster, *runs))...)
		}
		row(fmt.Sprint("each sync takes ", s.sync), outages)
		atMost("  the median", "%.0f ms", ms(outages.median()), ms(s.bar))
	}
	row("  the same with the standbys held back", onSlowDisks(t, 200*time.Millisecond, faultsToFlap, 0, *runs))
}

// onSlowDisks makes some of the runs on a new cluster, which first takes that many earlier faults.
func onSlowDisks(t lab.TB, sync time.Duration, earlier, first, end int) (outages samples) {
	passed := lab.Scope(func(t lab.TB) {
		address := lab.NetA.IP4(100)
		v := &vipd{vips: []netip.Addr{address}}
		v.Cluster = newClusterWith(t, lab.ClusterOptions{Config: vipTable("web", address), Disk: lab.DiskOptions{Slowable: true}})
		for range earlier {
			outage(v.Client, powerLoss)(v, func() {})
		}
		v.settle()
		v.SlowDisks(sync)
		for run := first; run < end; run++ {
			outages = append(outages, outage(v.Client, powerLoss)(v, pauseFor(run, 500*time.Millisecond)))
		}
	})
	if !passed {
		t.Fatalf("a run with syncs of %v failed", sync)
	}
	return outages
}

func lossy(t lab.TB) {
	defer func(was int) { *loss = was }(*loss)
	*loss = 20
	v := newEmbedded(t)
	ours, theirs := duel(v, newKeepalived(t, v.LAN, time.Second, lab.NetA.IP4(101)), outage(v.Client, powerLoss), 1)
	atMost("ratio of the worst", "%.2f", ms(ours.worst())/ms(theirs.worst()), 1)
}
