package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// Review takes in what the election knows, and returns the cluster with this
// node's report. That comes with the fields that only the caller can fill in.
func (s *State) Review(now time.Time, snapshot *elect.Snapshot, report record.Report) *elect.Cluster {
	if drain := snapshot.Drains[snapshot.Node]; snapshot.Listed && (drain == nil) != (s.drain == nil) {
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
		}
	}
	report.Fit, report.Unfit = group(reasons)
	if s.cluster != nil {
		c.Died = c.Deaths(s.cluster)
	}
	owned, renews := ownedByNodes(c), renewing(c)
	s.stale = s.stale || !maps.Equal(owned, s.owned) || !maps.Equal(renews, s.renewing)
	s.cluster, s.owned, s.renewing = c, owned, renews
	return c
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
