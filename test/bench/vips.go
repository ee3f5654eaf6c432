package main

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

func init() {
	register(scenario{name: "vips", about: "1,000 separate VIPs on three nodes", run: func(t lab.TB) {
		one := measureFleet(t, 3, 1, 0)
		many := measureFleet(t, 3, 1000, *runs)
		many.idle.report(80, 3, many.writes)
		// With one VIP only its holder must beat, so this is a count to read, not a ratio.
		row("peer packets a second, all nodes", fmt.Sprintf("%.0f   (with one VIP: %.0f)", many.idle.datagrams, one.idle.datagrams))
		row("power loss, until all are announced", many.failover)
		atMost("the worst of those", "%.0f ms", ms(many.failover.worst()), ms(fleetFailover+500*time.Millisecond))
	}})
}

const fleetFailover = 500 * time.Millisecond

// fleet is what a cluster with separate VIPs costs.
type fleet struct {
	idle     cost
	writes   int64
	failover samples
}

// measureFleet idles a cluster, and then cuts the power of its busiest node, faults times.
func measureFleet(t lab.TB, nodes, vips, faults int) (f fleet) {
	passed := lab.Scope(func(t lab.TB) {
		c := newCluster(t, nodes, separateVIPs(vips))
		spread(t, c, vips)
		costs, writes := measureIdle(c.Etcd, lab.HostsOf(c.Nodes...))
		f.idle, f.writes = costs[0], writes
		for run := range faults {
			victim, addresses := spread(t, c, vips)
			pauseFor(run, fleetFailover)()
			f.failover = append(f.failover, untilAnnounced(t, c.Client, victim, addresses, victim.PowerOff))
		}
	})
	if !passed {
		t.Fatalf("the run with %d nodes and %d VIPs failed", nodes, vips)
	}
	return f
}

// spread starts every node, evens the VIPs out, waits until each is served,
// and returns the busiest node and its addresses.
func spread(t lab.TB, c *lab.Cluster, vips int) (busiest *lab.Host, addresses []netip.Addr) {
	c.Up()
	n := c.Nodes[0]
	allServed(n, vips)
	lab.Eventually(t, "a rebalance", func() error { return n.Ctl("rebalance").Err() })
	held := map[string][]netip.Addr{}
	for _, v := range allServed(n, vips).VIPs {
		held[v.Holder] = append(held[v.Holder], v.Addresses...)
		if len(held[v.Holder]) > len(addresses) {
			busiest, addresses = c.Node(v.Holder).Host, held[v.Holder]
		}
	}
	return busiest, addresses
}

func separateVIPs(vips int) string {
	config := []string{failoverKey(fleetFailover)}
	for i, a := range manyAddresses(vips) {
		config = append(config, vipTable(fmt.Sprint("v", i), a))
	}
	return strings.Join(config, "")
}

// allServed waits until a node sees that many VIPs served, each with two witnesses.
func allServed(n *lab.Node, vips int) *api.Status {
	return n.WaitStatus("every VIP served", func(s *api.Status) error {
		ready := 0
		for _, v := range s.VIPs {
			if v.Served && len(v.Witnesses) == 2 {
				ready++
			}
		}
		if ready != vips {
			return fmt.Errorf("%d of %d are", ready, vips)
		}
		return nil
	})
}
