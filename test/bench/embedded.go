package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

func init() {
	register(scenario{name: "embedded-power", about: "the client's outage when one of three nodes with embedded etcd loses power", run: embeddedPower})
	register(scenario{name: "embedded-idle", about: "nodes with embedded etcd and one VIP, unwatched", run: embeddedIdle})
}

func embeddedIdle(t lab.TB) {
	v := newEmbedded(t)
	alone := v.LAN.Host("alone", 9).Node(vipTable("web", lab.NetA.IP4(101)))
	alone.Up()
	v.settle()
	// The lab's own etcd has no client, and the same heartbeat as vipd's.
	bare := v.LAN.Etcd(lab.EtcdOptions{Members: 3, Flags: []string{"--heartbeat-interval=75"}})
	costs, _ := measureIdle(bare, v.hosts(), lab.HostsOf(alone), bare.Hosts())
	for i, label := range []string{"the costliest of three members", "a node that stands alone"} {
		row(label, costs[i])
		atMost("  resident", "%.1f MiB", costs[i].mebibytes, 35)
		atMost("  share of a core", "%.2f%%", costs[i].percent, 1)
	}
	row("the costliest of three plain etcd members", costs[2])
}

func newEmbedded(t lab.TB) *vipd {
	address := lab.NetA.IP4(100)
	c := newClusterWith(t, lab.ClusterOptions{Embedded: 3, Config: vipTable("web", address)})
	return &vipd{Cluster: c, label: "vipd, embedded etcd", vips: []netip.Addr{address}}
}

func embeddedPower(t lab.TB) {
	v := newEmbedded(t)
	for _, role := range []struct {
		name         string
		holds, leads bool
	}{
		{"the holder", true, false},
		{"etcd's leader", false, true},
		{"the third node", false, false},
		{"the holder, while it leads etcd", true, true},
	} {
		var outages samples
		for run := range *runs {
			victim := v.cast(t, role.holds, role.leads)
			w := v.Client.Watch(v.vips[0])
			w.WaitHolder()
			// Under the time for which a holder may go on leading.
			pauseFor(run, 300*time.Millisecond)()
			w.Reset()
			victim.PowerOff()
			w.WaitFor(v.Settle("web").Name)
			time.Sleep(calm)
			outages = append(outages, w.Outage())
			w.Stop()
		}
		row(role.name, outages)
		atMost("  the worst", "%.0f ms", ms(outages.worst()), 1000)
	}
}

// cast brings all nodes up, and returns one that has the roles asked for.
func (v *vipd) cast(t lab.TB, holds, leads bool) (victim *lab.Node) {
	lab.Eventually(t, "a node for the role", func() error {
		v.Up()
		holder := v.Settle("web")
		var list api.EtcdMembers
		if err := json.Unmarshal([]byte(holder.Ctl("etcd", "list", "--json").Stdout), &list); err != nil {
			return err
		}
		i := slices.IndexFunc(list.Members, func(m api.EtcdMember) bool { return m.Leader })
		if i < 0 || slices.ContainsFunc(list.Members, func(m api.EtcdMember) bool { return !m.Up }) {
			return fmt.Errorf("etcd is not whole: %+v", list.Members)
		}
		leader := v.Node(list.Members[i].Name)
		switch {
		case holds && leads && holder == leader:
			return errors.New("the leadership may be about to move")
		case holds && leads:
			victim = leader
			return leader.Ctl("move", "web", leader.Name).Err()
		case holder == leader:
			return errors.New("the holder still leads")
		}
		victim = v.Nodes[slices.IndexFunc(v.Nodes, func(n *lab.Node) bool { return (n == holder) == holds && (n == leader) == leads })]
		return nil
	})
	return victim
}
