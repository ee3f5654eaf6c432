package doctor

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
)

func etcdThroughVIP(f *facts, r *report) {
	for _, endpoint := range sortedKeys(f.endpoints) {
		for _, v := range f.status.VIPs {
			if slices.ContainsFunc(f.endpoints[endpoint], func(a netip.Addr) bool { return slices.Contains(v.Addresses, a) }) {
				r.found(diag.EtcdThroughVIP, "list each etcd member's own address in [etcd]",
					"etcd at %s is reached through the VIP %s, which cannot move without etcd", endpoint, v.Name)
			}
		}
	}
}

// etcdOnVIPNode finds an etcd of one member on a host whose death should move a VIP, and would stop etcd instead.
func etcdOnVIPNode(f *facts, r *report) {
	if f.status.Etcd.Members != 1 || f.status.Etcd.Mode == api.EtcdStandalone || len(f.status.Nodes) < 2 {
		return
	}
	for _, n := range f.status.Nodes {
		mayHold := slices.ContainsFunc(f.status.VIPs, func(v api.VIP) bool {
			rules := f.vips[v.Name]
			return !v.Anycast && (v.Holder == n.Name || rules != nil && rules.Allows(n.Name))
		})
		if mayHold && f.runsEtcd(n) {
			r.found(diag.EtcdOnVIPNode, "give etcd three members, or keep the VIPs off that host with nodes = [...]",
				"etcd's only member is on %s, so no VIP can leave %[1]s when it dies", n.Name)
		}
	}
}

// runsEtcd goes by the address that a node is known by, so it misses an external etcd on another of that host's.
func (f *facts) runsEtcd(n api.Node) bool {
	if f.status.Etcd.Mode == api.EtcdEmbedded {
		_, listed := f.cfg.Etcd.Members[n.Name]
		// After a recovery the file lists members that etcd has not, which another warning names.
		return listed && len(f.cfg.Etcd.Members) == 1
	}
	for _, addresses := range f.endpoints {
		if slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a == n.PeerAddress.Addr() || a.IsLoopback() && n.Name == f.status.Node }) {
			return true
		}
	}
	return false
}

// slowEtcd allows for the three round trips of a takeover (a read and up to two
// commits), which should together take less time than noticing the death did.
func slowEtcd(f *facts, r *report) {
	const roundTrips = 3
	latency := time.Duration(f.status.Etcd.Latency)
	if f.status.Etcd.Reachable && roundTrips*latency > f.cfg.Failover {
		enough := (roundTrips * latency).Truncate(10*time.Millisecond) + 10*time.Millisecond
		r.found(diag.EtcdSlow, fmt.Sprintf("give etcd faster disks and a nearer network, or accept failover = %q", enough),
			"etcd takes %v to answer, so it adds more to an outage than failover (%v) does",
			latency.Round(100*time.Microsecond), f.cfg.Failover)
	}
}

// SlowCommit is the time for a write past which etcd's disks add more than a third to a failover.
func SlowCommit(cfg *config.Config) time.Duration { return cfg.Failover / 3 }

func slowDisks(f *facts, r *report) {
	for _, endpoint := range sortedKeys(f.commits) {
		// A host that stands alone has no failover to delay.
		if took := f.commits[endpoint]; took > SlowCommit(f.cfg) && len(f.cfg.Etcd.Endpoints)+len(f.cfg.Etcd.Members) > 0 {
			r.found(diag.EtcdDiskSlow, diag.EtcdDiskSlow.Fix(),
				"etcd at %s takes %v or more over a write, which each move and failover waits for", endpoint, took.Round(time.Millisecond))
		}
	}
}

func versionsDiffer(f *facts, r *report) {
	nodes := map[string][]string{}
	for _, n := range f.status.Nodes {
		if n.Alive && n.Version != "" {
			nodes[n.Version] = append(nodes[n.Version], n.Name)
		}
	}
	if len(nodes) < 2 {
		return
	}
	var groups []string
	for _, version := range sortedKeys(nodes) {
		groups = append(groups, version+" on "+api.Few(nodes[version]))
	}
	r.found(diag.VersionDiffers, "finish the upgrade, one node at a time", "nodes run different versions: %s", strings.Join(groups, "; "))
}

func filesDiffer(f *facts, r *report) {
	self := slices.IndexFunc(f.status.Nodes, func(n api.Node) bool { return n.Name == f.status.Node })
	if self < 0 {
		return
	}
	for _, n := range f.status.Nodes {
		ours, theirs := f.status.Nodes[self].Config, n.Config
		// A node with no VIP, such as a third vote for etcd, needs none of the same file.
		if !n.Alive || !hasVIPs(ours) || !hasVIPs(theirs) {
			continue
		}
		if parts := config.DigestDifferences(ours, theirs); len(parts) > 0 {
			r.found(diag.ConfigDiffers, "give both the same file and run vipctl reload on each; nodes = [...] keeps a VIP off a node",
				"the configurations of %s and %s differ in %s", f.status.Node, n.Name, strings.Join(parts, ", "))
		}
	}
}

func hasVIPs(digest map[string]string) bool {
	for part := range digest {
		if strings.HasPrefix(part, "vip") {
			return true
		}
	}
	return false
}

func noStandby(f *facts, r *report) {
	if !f.status.Etcd.Reachable || f.status.Etcd.Mode == api.EtcdStandalone {
		return
	}
	var unserved, partly, alone []string
	for _, v := range f.status.VIPs {
		switch {
		case v.Outage.Code == diag.AddressUnserved:
			partly = append(partly, v.Name)
		case !v.Served:
			unserved = append(unserved, v.Name)
		case !v.Anycast && v.Standby == "" && !slices.ContainsFunc(v.Candidates, func(c api.Candidate) bool { return c.Reason.Code == diag.OtherRole }):
			alone = append(alone, v.Name)
		}
	}
	if len(unserved) > 0 {
		r.found(diag.NotServed, "see vipctl why "+unserved[0], "no node serves %s", api.Few(unserved))
	}
	if len(partly) > 0 {
		r.found(diag.NotServed, "see vipctl why "+partly[0], "only some addresses of %s are served", api.Few(partly))
	}
	if len(alone) > 0 {
		r.found(diag.NoStandby, "make a second node fit; see vipctl why "+alone[0], "no node could take over %s", api.Few(alone))
	}
}
