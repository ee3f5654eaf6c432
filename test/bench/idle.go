package main

import (
	"fmt"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

func init() {
	register(scenario{name: "idle", about: "the costliest of three nodes with one VIP, unwatched", run: func(t lab.TB) {
		v, k := oneVIP(t, 0, 100*time.Millisecond)
		v.settle()
		k.settle()
		costs, writes := measureIdle(v.Etcd, v.hosts(), k.hosts())
		costs[0].report(35, 0.4, writes)
		row(k.String(), costs[1])
		lab.PowerOff(append(v.hosts(), k.hosts()...)...)
		standby, holder := bareBeats(v.LAN)
		row("the beats alone", fmt.Sprintf("%.2f%% of a core", standby))
		row("  with the fence's renewals", fmt.Sprintf("%.2f%% of a core", holder))
		row("etcd's client alone", fmt.Sprintf("%.2f%% of a core", bareEtcd(t, v.Client, v.Etcd)))
	}})
}

// cost is what a group of idle hosts uses.
type cost struct {
	mebibytes, anonymous, percent float64 // the most on any host; percent of one core
	datagrams                     float64 // a second, from all hosts
}

func (c cost) String() string {
	return fmt.Sprintf("%.1f MiB (%.1f anonymous), %.2f%% of a core", c.mebibytes, c.anonymous, c.percent)
}

func (c cost) report(mebibytes, percent float64, writes int64) {
	atMost("vipd, resident", "%.1f MiB", c.mebibytes, mebibytes)
	row("  of which anonymous", fmt.Sprintf("%.1f MiB", c.anonymous))
	atMost("vipd, share of a core", "%.2f%%", c.percent, percent)
	atMost("etcd writes", "%.0f", float64(writes), 0)
}

// measureIdle leaves the groups alone for the -idle time.
func measureIdle(etcd *lab.Etcd, groups ...[]*lab.Host) (costs []cost, writes int64) {
	time.Sleep(6 * time.Second) // the announcements after a move are over
	revision := etcd.Revision()
	before := map[*lab.Host]lab.Usage{}
	for _, hosts := range groups {
		for _, h := range hosts {
			before[h] = h.Usage()
		}
	}
	time.Sleep(*idleFor)
	for _, hosts := range groups {
		var c cost
		for _, h := range hosts {
			now := h.Usage()
			c.mebibytes = max(c.mebibytes, float64(now.Resident)/(1<<20))
			c.anonymous = max(c.anonymous, float64(now.Anonymous)/(1<<20))
			c.percent = max(c.percent, 100*(now.CPU-before[h].CPU).Seconds()/idleFor.Seconds())
			c.datagrams += float64(now.UDPSent-before[h].UDPSent) / idleFor.Seconds()
		}
		costs = append(costs, c)
	}
	return costs, etcd.Revision() - revision
}
