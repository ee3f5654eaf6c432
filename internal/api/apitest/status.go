// Package apitest has a sample status, for the tests of what serves and shows one.
package apitest

import (
	"net/netip"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
)

// Now is when the sample status was taken.
var Now = time.Date(2026, 1, 5, 7, 4, 5, 0, time.UTC)

func ago(d time.Duration) time.Time { return Now.Add(-d) }

// Status returns a fresh copy of a three-node cluster, seen from lb2, with one
// of everything and a few faults.
func Status() *api.Status {
	return &api.Status{
		Schema: api.Schema, Cluster: "default", Node: "lb2", Version: "1.0.0", Time: Now,
		Etcd: api.Etcd{
			Reachable: true, Mode: api.EtcdEmbedded, MembersUp: 3, Members: 3,
			LastContact: Now, Latency: api.Duration(2 * time.Millisecond),
		},
		VIPs:  vips(),
		Nodes: nodes(),
		Checks: []api.Check{
			{Name: "haproxy", Kind: "http", Passing: true, Since: ago(2 * time.Hour)},
		},
		Services: []api.Service{{
			Name: "https", VIP: "db", Listens: []string{"192.0.2.101:443"}, Protocol: "tcp", Active: true, Healthy: true,
			Servers: []api.Server{
				{
					Address: "198.51.100.11:8443", Healthy: true, Since: ago(time.Hour), Weight: 3, Origin: api.FromFile,
					Connections: 1204, Traffic: api.Traffic{Connections: 9000, BytesIn: 999_999, BytesOut: 12_345_678_901},
				},
				{Address: "198.51.100.12:8443", Reason: "connection refused", Since: ago(time.Minute), Weight: 1, Origin: api.FromRuntime},
			},
		}},
		BGP: []api.BGPPeer{
			{Name: "tor1", Address: "192.0.2.254", Established: true, State: "established", Since: ago(time.Hour), BFD: "up"},
			{Name: "tor2", Address: "192.0.2.253", State: "active", Since: ago(9 * time.Second), LastError: "hold timer expired"},
		},
		Warnings: []diag.Warning{
			{Code: diag.CheckFailing, VIP: "web", Message: "lb3 cannot hold web: check haproxy failing", Fix: "start HAProxy", Since: ago(40 * time.Second)},
		},
		Counters: api.Counters{Moves: api.Counts{"holder-silent": 2}, RejectedPackets: api.Counts{"bad-mac": 5}},
	}
}

func vips() []api.VIP {
	addr := netip.MustParseAddr
	failing := diag.Reason{Code: diag.CheckFailing, Text: "check haproxy failing (connection refused)", Since: ago(40 * time.Second)}
	return []api.VIP{
		{
			Name: "db", Addresses: []netip.Addr{addr("192.0.2.101")}, Announce: []string{"arp"},
			Served: true, Holder: "lb2", Term: 2, Since: ago(12 * time.Minute), Witnesses: []string{"lb1", "lb3"},
			State: api.Holding, QuorumLeft: api.Duration(450 * time.Millisecond),
		},
		{
			Name: "dns", Addresses: []netip.Addr{addr("203.0.113.53")}, Announce: []string{"bgp"},
			Anycast: true, Served: true, State: api.Holding,
			Candidates: []api.Candidate{{Node: "lb1", Fit: true}, {Node: "lb2", Fit: true}, {Node: "lb3", Reason: failing}},
		},
		{
			Name: "web", Addresses: []netip.Addr{addr("192.0.2.100"), addr("2001:db8::100")}, Announce: []string{"arp"},
			Served: true, Holder: "lb1", Term: 7, Since: ago(76 * time.Hour), Cause: "holder-silent", CauseText: "lb3 fell silent", From: "lb3",
			Witnesses: []string{"lb2", "lb3"}, Standby: "lb2", State: api.Standby, Reason: "lb1 holds",
			Candidates: []api.Candidate{{Node: "lb1", Fit: true}, {Node: "lb2", Fit: true}, {Node: "lb3", Reason: failing}},
		},
	}
}

func nodes() []api.Node {
	at := netip.MustParseAddrPort
	return []api.Node{
		{
			Name: "lb1", Alive: true, Version: "1.0.0", PeerAddress: at("192.0.2.1:9475"),
			VIPs: []string{"web"}, BeatLatency: api.Duration(300 * time.Microsecond),
		},
		{Name: "lb2", Alive: true, Version: "1.0.0", PeerAddress: at("192.0.2.2:9475"), VIPs: []string{"db"}},
		{Name: "lb3", Alive: true, Drained: true, Version: "1.0.0", PeerAddress: at("192.0.2.3:9475")},
		{Name: "lb4", LastSeen: ago(3 * time.Hour)},
	}
}
