package elect_test

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// lingerer is a node's side of lingering moves: what its kernel has, and what the plan would report of that.
type lingerer struct {
	linger time.Duration // of all its VIPs
	idle   bool          // it has no connections

	muted  map[netip.Addr]time.Duration // until when each carries connections
	relays map[string]*elect.Relay      // by VIP, for as long as relaysUntil
	// relaysUntil is the latest deadline of a hold that has one.
	relaysUntil time.Duration
}

// reportRelays is the plan's part, with a kernel that follows at once.
func (p *process) reportRelays(holds []elect.Hold) {
	if p.linger == 0 {
		return
	}
	relays := map[string]record.Relay{}
	serving := map[string]uint64{}
	for _, v := range p.vips {
		var r record.Relay
		h := elect.FindHold(holds, v.Name)
		if h.Relay != nil && h.Relay.Front != "" {
			r = record.Relay{Term: h.Term, Linger: p.linger, Passing: h.Relay.Passing, Done: h.Relay.Passing && p.idle}
		}
		if relays[v.Name] = r; h.VIP != "" && !h.Lingering {
			serving[v.Name] = h.Term
		}
	}
	same := func(a, b record.Relay) bool { return a.Term == b.Term && a.Passing == b.Passing && a.Done == b.Done }
	if !maps.EqualFunc(relays, p.report.Relays, same) || !maps.Equal(serving, p.report.Serving) {
		p.report.Relays, p.report.Serving = maps.Collect(maps.All(relays)), maps.Collect(maps.All(serving)) // so that the two stay on the stack
		p.post(func() { p.machine.SetReport(p.report) })
	}
}

// moveRelays gives the kernel the holds' relays, and returns those holds that let it answer.
func (p *process) moveRelays(holds []elect.Hold) []elect.Hold {
	if p.linger == 0 {
		return holds
	}
	was := p.muted
	p.muted, p.relays, p.relaysUntil = map[netip.Addr]time.Duration{}, map[string]*elect.Relay{}, 0
	for _, h := range holds {
		if h.Relay != nil {
			p.relays[h.VIP], p.relaysUntil = h.Relay, max(p.relaysUntil, p.trueTime(h.Until))
		}
		for _, addr := range h.Addresses {
			if !h.Lingering {
				continue
			}
			if p.muted[addr] = p.trueTime(h.Until); was[addr] == 0 {
				p.tell("%s lingers for %v", p.name, addr)
				p.lingered++
			}
			if p.muted[addr] > p.now+p.ttl+p.ttl/100 {
				p.fail("%s could linger for over a ttl if it froze now", p.name)
			}
		}
	}
	for vip := range p.relays {
		p.follow(vip, nil, nil)
	}
	p.reportRelays(holds)
	return slices.DeleteFunc(slices.Clone(holds), func(h elect.Hold) bool { return h.Lingering })
}

// follow fails if a client's frame, which has come to this node by way of path, can be passed on for ever.
func (n *node) follow(vip string, from *node, path []*node) {
	r := n.relays[vip]
	isFrom := func(peer elect.Party) bool { return from != nil && peer.Node == from.name }
	if r == nil || n.relaysUntil <= n.now || slices.ContainsFunc(r.Peers, isFrom) {
		return
	}
	if len(path) > len(n.nodes) {
		n.fail("frames for %s loop through %s", vip, n.name)
		return
	}
	for _, peer := range r.Peers {
		n.nodes[slices.IndexFunc(n.nodes, func(other *node) bool { return other.name == peer.Node })].follow(vip, n, append(path, n))
	}
}

func (n *node) lingers(addr netip.Addr) bool { return n.muted[addr] > n.now }

// stillLingers holds a stop up.
func (p *process) stillLingers() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(p.muted)), p.lingers)
}
