package plan

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// Review takes in what the election knows, and returns the cluster with this
// node's report. That comes with the fields that only the caller can fill in.
func (s *State) Review(now time.Time, snapshot *elect.Snapshot, report record.Report) *elect.Cluster {
	if drain := snapshot.Drains[snapshot.Node]; snapshot.Listed && !sameDrain(drain, s.drain) {
		s.drain, s.stale = drain, true
	}
	c := &elect.Cluster{Snapshot: snapshot, Time: now, Own: &report, Known: make(map[string]*elect.Want, len(s.vips))}
	reasons := make(map[string]*diag.Reason, len(s.vips))
	report.Serving = map[string]uint64{}
	for name, v := range s.vips {
		if c.Known[name], reasons[name] = v.Want, snapshot.Standings[name].Unfit; v.Config.Anycast {
			reasons[name] = cmp.Or(s.barrier(v), v.Unfit)
		}
		if held := s.served[name]; held != nil && held.announced {
			report.Serving[name] = held.term
		} else if held != nil {
			report.Preparing = append(report.Preparing, name)
		}
	}
	slices.Sort(report.Preparing)
	report.Relays = s.relayReports()
	report.Fit, report.Unfit = group(reasons)
	report.Ranked, report.Shortfalls = true, s.shortfalls(slices.Sorted(maps.Keys(s.vips)))
	if len(report.Serving) == 0 {
		report.Warnings = nil
	}
	unserved := map[string]*diag.Reason{}
	for name, v := range s.vips {
		if r := s.unserved(c, v); r != nil {
			unserved[name] = r
		}
	}
	_, report.Unserved = group(unserved)
	s.noteOutages(unserved, func(vip string) bool { return c.Serves(c.Holder(vip), vip) })
	s.reviewContests(c)
	s.noteService(c)
	s.noteMoves(c)
	s.reviewLeaderships(c)
	if s.cluster != nil {
		c.Died = c.Deaths(s.cluster)
	}
	owned, renews, peers := ownedByNodes(c), renewing(c), neighbours(c)
	s.stale = s.stale || !slices.Equal(peers, s.peers) || !maps.Equal(owned, s.owned) || !maps.Equal(renews, s.renewing)
	s.cluster, s.owned, s.renewing, s.peers = c, owned, renews, peers
	for name := range s.refusals {
		s.stale = s.stale || s.refusalOver(now, name)
	}
	return c
}

// unserved returns what this node knows against a VIP's being served in whole, or nil.
func (s *State) unserved(c *elect.Cluster, v *vip) *diag.Reason {
	name := v.Config.Name
	held := s.served[name]
	has := func(addr netip.Addr) bool { return c.Claims[addr.WithZone("")].Has(name) }
	switch {
	case v.Config.Anycast:
		return nil
	case s.waiting[name] != nil:
		return s.waiting[name]
	case held != nil && v.deaf != "":
		return diag.LinkSilent.Because("nothing at all arrives on %s", v.deaf)
	case held != nil && held.announced:
		if r := s.unacknowledged(held); r != nil {
			return r
		}
		has = func(addr netip.Addr) bool { return held.cleared[addr] }
	case held != nil || !v.Config.Allows(c.Node) || !c.Serves(c.Holder(name), name) || c.LoneClaimant(name) != "": // which needs no claims
		return nil
	}
	i := slices.IndexFunc(v.Addresses, func(addr netip.Addr) bool { return !has(addr) })
	if i < 0 {
		return nil
	}
	return diag.AddressUnserved.Because("%s's file lists %v, which is not held", c.Node, v.Addresses[i])
}

// neighbours lists the addresses of the other nodes that can be expected to answer on a link.
func neighbours(c *elect.Cluster) (addresses []netip.Addr) {
	for node, member := range c.Members {
		if r := c.Report(node); node != c.Node && r != nil && !c.Silent(node) {
			addresses = append(append(addresses, r.LinkAddresses...), member.Address.Addr())
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

func sameDrain(a, b *record.Drain) bool {
	return a == b || a != nil && b != nil && a.By == b.By
}

// Drain returns this node's drain as last known, or nil.
func (s *State) Drain() *record.Drain { return s.drain }

// Render says whether templates may be rendered, and whether what they get is
// whole. At a start they wait for the first checks and, for a ttl, for etcd to be
// listed: a restart would otherwise write a file with no healthy server.
func (s *State) Render(now time.Time, listed, checking bool) (render, whole bool) {
	if !s.rendered && (len(s.cfg.Templates) == 0 || checking || !listed && now.Before(s.started.Add(s.cfg.Etcd.TTL))) {
		return false, false
	}
	s.rendered = s.rendered || listed
	return true, s.rendered
}

// group sorts the VIPs for a node's report: those without a reason, and the rest
// by reason. A group has the date of its first VIP.
func group(reasons map[string]*diag.Reason) (fit []string, unfit []record.Unfit) {
	groups := map[diag.Reason]int{}
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		r := reasons[name]
		if r == nil {
			fit = append(fit, name)
			continue
		}
		key := diag.Reason{Code: r.Code, Text: r.Text}
		if _, ok := groups[key]; !ok {
			groups[key] = len(unfit)
			unfit = append(unfit, record.Unfit{Reason: *r})
		}
		group := &unfit[groups[key]]
		group.VIPs = append(group.VIPs, name)
	}
	return fit, unfit
}

// ownedByNodes returns a reason for each VIP that has another node's peer address. That
// node must also refuse the VIP as its own: one that merely reaches etcd from a
// VIP must not stop the others from succeeding it.
func ownedByNodes(c *elect.Cluster) map[string]diag.Reason {
	owned := map[string]diag.Reason{}
	for node := range c.Members {
		report := c.Report(node)
		if report == nil || node == c.Node {
			continue
		}
		for _, unfit := range report.Unfit {
			if unfit.Code != diag.HostAddress {
				continue
			}
			for _, name := range unfit.VIPs {
				if v, addr := c.Known[name], report.Address.Addr(); v != nil && slices.Contains(v.Addresses, addr) {
					owned[name] = diag.Reason{Code: diag.NodeAddress, Text: fmt.Sprintf("%v is the own address of the node %s; choose another", addr, node)}
				}
			}
		}
	}
	return owned
}
