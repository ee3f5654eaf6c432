package elect

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
)

// placement is where the VIPs are, or are about to be. Nodes with the same
// view work out the same one, so a dead node's VIPs are shared out without talk.
type placement struct {
	view      *View
	holder    map[string]string // by VIP
	load      map[string]int    // by node
	suspected map[record.Life]bool

	ring    []string // the members that could be our witnesses, from the next name on
	choices []choice
	reached map[string]bool // the nodes that are to get beats
}

// choice is the witnesses for VIPs with these nodes.
type choice struct{ nodes, witnesses []string }

func (v *View) placement() *placement {
	p := &placement{view: v, holder: make(map[string]string, len(v.Seats)), load: map[string]int{}, suspected: v.suspected()}
	for name, s := range v.Seats {
		p.assign(name, s.Holder)
	}
	return p
}

func (m *Machine) newPlacement() *placement {
	p := m.view.placement()
	p.reached, p.suspected = map[string]bool{}, m.suspected()
	for _, v := range m.order {
		if v.successor != "" {
			p.assign(v.name, v.successor)
		} else if v.overtaken {
			p.assign(v.name, v.seat.Why.From)
		}
	}
	names := slices.Sorted(maps.Keys(m.view.Members))
	next, _ := slices.BinarySearch(names, m.id.Node)
	for _, name := range slices.Concat(names[next:], names[:next]) {
		if member := m.view.Members[name]; name != m.id.Node && !member.Foreign() && !member.Leaving {
			p.ring = append(p.ring, name)
		}
	}
	return p
}

func (p *placement) assign(vip, node string) {
	if old, ok := p.holder[vip]; ok {
		p.load[old]--
	}
	p.holder[vip] = node
	p.load[node]++
}

// claimsOf returns the addresses that a VIP has claimed. It is for the Machine's own View, which it changes.
func (p *placement) claimsOf(vip string) []netip.Addr {
	v := p.view
	if v.claimed == nil {
		v.claimed = map[string][]netip.Addr{}
		for addr, c := range v.Claims {
			v.claimed[c.VIP] = append(v.claimed[c.VIP], addr)
			for _, name := range c.With {
				v.claimed[name] = append(v.claimed[name], addr)
			}
		}
	}
	return v.claimed[vip]
}

// clashes counts the VIPs on a node that this one avoids.
func (p *placement) clashes(vip *config.VIP, node string) int {
	n := 0
	for _, other := range vip.Avoid {
		if p.holder[other] == node {
			n++
		}
	}
	return n
}

func preference(vip *config.VIP, node string) int {
	if i := slices.Index(vip.Prefer, node); i >= 0 {
		return i
	}
	return len(vip.Prefer)
}

// compareRules orders two nodes by avoid and then prefer; less is better.
func (p *placement) compareRules(vip *config.VIP, a, b string) int {
	return cmp.Or(cmp.Compare(p.clashes(vip, a), p.clashes(vip, b)), cmp.Compare(preference(vip, a), preference(vip, b)))
}

// report returns what a node's current life says of itself, or nil.
func (v *View) report(node string) *record.Report {
	r, member := v.Reports[node], v.Members[node]
	if r == nil || member != nil && member.Life != r.Life {
		return nil
	}
	return r
}

func (v *View) ranked(node string) bool { return v.report(node) != nil && v.report(node).Ranked }

// compareWants orders two nodes by how they say that they meet a VIP's wants.
func (p *placement) compareWants(vip, a, b string) int {
	order, _ := record.Compare(p.view.report(a), p.view.report(b), vip)
	return order
}

func (p *placement) compare(vip *config.VIP, a, b string) int {
	return cmp.Or(p.compareWants(vip.Name, a, b), p.compareRules(vip, a, b))
}

// loadBesides returns how many other VIPs a node has.
func (p *placement) loadBesides(vip, node string) int {
	if p.holder[vip] == node {
		return p.load[node] - 1
	}
	return p.load[node]
}

// rank returns the nodes that campaign for a VIP, the best placed first.
func (p *placement) rank(vip *config.VIP) []string {
	var nodes []string
	for _, c := range p.view.Campaigns[vip.Name] {
		if p.view.standing(c) && !p.view.Members[c.Node].Leaving && p.view.Drains[c.Node] == nil {
			nodes = append(nodes, c.Node)
		}
	}
	suspected := func(node string) int {
		if p.suspected[p.view.Members[node].Life] {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(nodes, func(a, b string) int {
		return cmp.Or(cmp.Compare(suspected(a), suspected(b)), p.compare(vip, a, b),
			cmp.Compare(p.loadBesides(vip.Name, a), p.loadBesides(vip.Name, b)))
	})
	return nodes
}

// overloaded reports that a VIP is better on node to than on from, where it is:
// from has more than its share among these nodes, and the move narrows the gap.
func (p *placement) overloaded(from, to string, among []string) bool {
	total := 0
	for _, node := range among {
		total += p.load[node]
	}
	return p.load[from] > (total+len(among)-1)/len(among) && p.load[to]+1 < p.load[from]
}

// rules returns a VIP's placement rules, which are empty if it is not configured here.
func (v *vip) rules() *config.VIP {
	if v.want == nil {
		return &config.VIP{Name: v.name}
	}
	return v.want.Config
}

// Successors returns for each VIP the nodes that would take it, in order.
func (v *View) Successors(vips []*config.VIP) map[string][]string {
	p := v.placement()
	successors := make(map[string][]string, len(vips))
	for _, vip := range vips {
		successors[vip.Name] = slices.DeleteFunc(p.rank(vip), func(node string) bool { return node == p.holder[vip.Name] })
	}
	return successors
}

// Rebalance returns the moves that put each VIP where its rules say, and
// otherwise even out the nodes' shares.
func (v *View) Rebalance(vips []*config.VIP) map[string]string {
	p := v.placement()
	// A move can make room for one that was passed over. Rules that contradict
	// each other could go round for ever, hence the bound.
	for pass, moved := 0, true; moved && pass < len(v.Members)+2; pass++ {
		moved = false
		for _, vip := range vips {
			from, ranked := p.holder[vip.Name], p.rank(vip)
			if from == "" || len(ranked) == 0 {
				continue
			}
			to := ranked[0]
			order := p.compare(vip, to, from)
			if order < 0 || order == 0 && p.load[to]+1 < p.load[from] && (pass > 0 || p.overloaded(from, to, ranked)) {
				p.assign(vip.Name, to)
				moved = true
			}
		}
		moved = moved || pass == 0
	}
	moves := map[string]string{}
	for name, to := range p.holder {
		if to != v.Seats[name].Holder {
			moves[name] = to
		}
	}
	return moves
}
