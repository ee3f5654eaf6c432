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

func slowDisk(t lab.TB) {
	address := lab.NetA.IP4(100)
	v := &vipd{vips: []netip.Addr{address}}
	v.Cluster = newClusterWith(t, lab.ClusterOptions{Config: vipTable("web", address), Disk: lab.DiskOptions{Slowable: true}})
	for _, s := range []struct{ sync, bar time.Duration }{{50 * time.Millisecond, 600 * time.Millisecond}, {200 * time.Millisecond, 900 * time.Millisecond}} {
		v.SlowDisks(s.sync)
		var outages samples
		for run := range *runs {
			outages = append(outages, outage(v.Client, powerLoss)(v, pauseFor(run, 500*time.Millisecond)))
		}
		row(fmt.Sprint("each sync takes ", s.sync), outages)
		atMost("  the median", "%.0f ms", ms(outages.median()), ms(s.bar))
	}
}

func lossy(t lab.TB) {
	defer func(was int) { *loss = was }(*loss)
	*loss = 20
	v := newEmbedded(t)
	duel(v, newKeepalived(t, v.LAN, time.Second, lab.NetA.IP4(101)), outage(v.Client, powerLoss), 1)
}
