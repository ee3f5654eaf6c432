// Package status turns what the election knows into answers for people: who
// holds what, since when, and what keeps each other node from it. It is pure.
package status

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// Cluster is everything that one node knows at one moment.
type Cluster struct {
	*elect.Snapshot
	Time time.Time
	// Own is this node's report, which is newer than its copy in etcd.
	Own *record.Report
	// Known are the VIPs that this node has, by name.
	Known map[string]*elect.Want
	// Died is when this node saw each dead one go, if it did.
	Died map[string]time.Time
}

// Report returns what a node says of itself, or nil if its current life has said nothing.
func (c *Cluster) Report(node string) *record.Report {
	if node == c.Node {
		return c.Own
	}
	r, member := c.Reports[node], c.Members[node]
	if r == nil || member != nil && member.Life != r.Life {
		return nil
	}
	return r
}

// Alive reports whether a node has a session, or is heard without one.
func (c *Cluster) Alive(node string) bool {
	return node == c.Node || c.Members[node] != nil || c.Peers[node].Heard
}

// NodeNames lists every node that has ever joined and has not been forgotten.
func (c *Cluster) NodeNames() []string {
	names := slices.AppendSeq([]string{c.Node}, maps.Keys(c.Members))
	names = slices.AppendSeq(names, maps.Keys(c.Reports))
	slices.Sort(names)
	return slices.Compact(names)
}

// VIPNames lists the VIPs that this node or any other live one has, and those
// of dead nodes that still own an address: an outage must not empty the list.
func (c *Cluster) VIPNames() []string {
	names := map[string]bool{}
	for name := range c.Known {
		names[name] = true
	}
	orphans := map[string]bool{}
	for node, r := range c.Reports {
		for _, name := range r.VIPs() {
			switch {
			case node == c.Node: // Known is newer
			case c.Members[node] != nil && c.Report(node) != nil:
				names[name] = true
			default:
				orphans[name] = true
			}
		}
	}
	if len(orphans) > 0 {
		for _, claim := range c.Claims {
			if orphans[claim.VIP] {
				names[claim.VIP] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Rules returns a VIP's configuration, which is bare if only other nodes have it.
func (c *Cluster) Rules(vip string) *config.VIP {
	if want := c.Known[vip]; want != nil {
		return want.Config
	}
	bare := &config.VIP{Name: vip}
	for node := range c.Members {
		if r := c.Report(node); r != nil {
			if term, ok := r.Serving[vip]; ok && term == 0 && c.Seats[vip] == nil {
				bare.Anycast = true
			}
		}
	}
	return bare
}

// AllRules returns the configuration of each of VIPNames.
func (c *Cluster) AllRules() []*config.VIP {
	var rules []*config.VIP
	for _, name := range c.VIPNames() {
		rules = append(rules, c.Rules(name))
	}
	return rules
}

// Unfit returns what keeps a node from a VIP, or nil.
func (c *Cluster) Unfit(node, vip string) *diag.Reason {
	r := c.Report(node)
	switch {
	case !c.Alive(node):
		return &diag.Reason{Code: diag.Down, Text: "vipd is not running there, or cannot reach etcd", Since: c.Died[node]}
	case c.Drains[node] != nil:
		return elect.Barrier(node, nil, c.Drains[node])
	case r == nil:
		return &diag.Reason{Code: diag.Starting, Text: "it has only just started"}
	}
	unfit, known := r.Fitness(vip)
	if !known {
		return &diag.Reason{Code: diag.NotConfigured, Text: "the VIP is not in its configuration"}
	}
	return unfit
}

// Serves reports whether a node answers for a VIP, as far as this one can tell.
func (c *Cluster) Serves(node, vip string) bool {
	r := c.Report(node)
	if r == nil || !c.Alive(node) {
		return false
	}
	term, serving := r.Serving[vip]
	switch {
	case !serving || term == 0 && c.Rules(vip).Anycast:
		return serving
	case node == c.Node:
		return c.Standings[vip].Open
	}
	seat := c.Seats[vip]
	if c.Holder(vip) != node || seat.Term != term {
		return false
	}
	// With etcd away, the holder depends on its witnesses, and only they can tell.
	return c.Reachable || c.Peers[node].Heard || len(seat.Witnesses) > 0 && !slices.Contains(seat.Witnesses, c.Node)
}

// Silent reports a node that has stopped answering beats, and so has probably
// died although its session has not lapsed yet.
func (c *Cluster) Silent(node string) bool {
	return c.Peers[node].Silent && !c.Peers[node].Blocked
}

// Deaths returns the value for Died, given the nodes as they were last time.
func (c *Cluster) Deaths(before []api.Node) map[string]time.Time {
	died := map[string]time.Time{}
	for _, n := range before {
		switch {
		case c.Alive(n.Name):
		case n.Alive:
			died[n.Name] = c.Time
		default:
			died[n.Name] = n.LastSeen
		}
	}
	return died
}

// Nodes describes every known node.
func (c *Cluster) Nodes() []api.Node {
	held := map[string][]string{}
	for _, vip := range slices.Sorted(maps.Keys(c.Standings)) {
		holder := c.Holder(vip)
		held[holder] = append(held[holder], vip)
	}
	var nodes []api.Node
	for _, name := range c.NodeNames() {
		n := api.Node{
			Name: name, Alive: c.Alive(name), Drained: c.Drains[name] != nil,
			VIPs: held[name], BeatLatency: api.Duration(c.Peers[name].Latency),
		}
		if r := c.Report(name); r != nil {
			n.Version, n.PeerAddress, n.Config = r.Version, r.Address, r.Digest
		}
		if member := c.Members[name]; member != nil && name != c.Node {
			n.PeerAddress = member.Address
		}
		switch {
		case name == c.Node || c.Peers[name].Heard:
			n.LastSeen = c.Time
		case n.Alive && c.Confirmed:
			n.LastSeen = c.Time.Add(-c.Age)
		default:
			n.LastSeen = c.Died[name]
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// Events returns the recent moves of one VIP, or with "" of all, the oldest first.
func (c *Cluster) Events(vip string) []api.Event {
	var moves []*record.Move
	for _, name := range slices.Sorted(maps.Keys(c.History)) {
		if vip == "" || vip == name {
			moves = append(moves, c.History[name]...)
		}
	}
	// By revision, because the times come from different nodes' clocks.
	slices.SortStableFunc(moves, func(a, b *record.Move) int { return cmp.Compare(a.Revision, b.Revision) })
	events := make([]api.Event, len(moves))
	for i, m := range moves {
		events[i] = api.Event{Time: m.At, VIP: m.VIP, From: m.From, To: m.To, Cause: string(m.Cause), Detail: m.Detail, Term: m.Term}
	}
	return events
}

// claimed returns each VIP's claimed addresses, in order.
func (c *Cluster) claimed() map[string][]netip.Addr {
	claimed := map[string][]netip.Addr{}
	for _, addr := range slices.SortedFunc(maps.Keys(c.Claims), netip.Addr.Compare) {
		claimed[c.Claims[addr].VIP] = append(claimed[c.Claims[addr].VIP], addr)
	}
	return claimed
}

// Holdable returns the VIPs that some live node has and is listed for, fit or not.
func (c *Cluster) Holdable() map[string]bool {
	holdable := map[string]bool{}
	for node := range c.Members {
		r := cmp.Or(c.Report(node), c.Reports[node]) // a restarted node's last word stands until its next
		for _, vip := range r.VIPs() {
			if unfit, _ := r.Fitness(vip); unfit == nil || unfit.Code != diag.NotListed {
				holdable[vip] = true
			}
		}
	}
	return holdable
}
