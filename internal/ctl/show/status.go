package show

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
)

// Status adds the whole cluster. What is wrong comes last, where it stays on
// the screen however long the tables are.
func (p *Page) Status(s *api.Status) {
	p.now = s.Time
	p.line(text(fmt.Sprintf("cluster %s · this node %s · ", s.Cluster, s.Node)), etcdState(s.Etcd))
	p.staleness(s.Etcd)
	p.vips(s.VIPs)
	causes := p.lastMoves(s.VIPs)
	p.lingering(s.VIPs...)
	p.guarantees(s.VIPs)
	p.nodes(s.Nodes)
	p.services(s.Services)
	p.checks(s.Checks)
	p.bgp(s.BGP)
	p.troubles(s.VIPs, unsaid(s, causes))
}

func etcdState(e api.Etcd) span {
	switch {
	case !e.Reachable:
		return span{"etcd unreachable" + around(" (", e.Error, ")"), red}
	case e.Mode == api.EtcdStandalone:
		return span{"etcd ok (standing alone)", green}
	case e.Members == 0:
		return span{"etcd ok", green}
	case e.MembersUp < e.Members:
		return span{fmt.Sprintf("etcd degraded (%d of %d)", e.MembersUp, e.Members), yellow}
	default:
		return span{fmt.Sprintf("etcd ok (%d of %d)", e.MembersUp, e.Members), green}
	}
}

// staleness says how far the rest can be trusted.
func (p *Page) staleness(e api.Etcd) {
	switch {
	case e.Reachable:
	case e.LastContact.IsZero():
		p.line(span{"This node has not reached etcd since it started, and knows nothing of the others.", yellow})
	default:
		p.line(span{fmt.Sprintf("Without etcd, what this node knows of the others is %s old.", p.age(e.LastContact)), yellow})
	}
}

func (p *Page) vips(vips []api.VIP) {
	if len(vips) == 0 {
		p.gap()
		p.Linef("There are no VIPs.")
	}
	var rows []row
	for _, v := range vips {
		standby := span{v.Standby, plain}
		if v.Standby == "" && !v.Anycast {
			standby = span{"none", yellow}
		}
		none := "none yet"
		if v.HooksOnly {
			none = "hooks only"
		}
		rows = append(rows, row{
			text(v.Name), text(cmp.Or(api.Few(v.Addresses), none)), holder(v),
			text(p.age(v.Since)), standby, text(orNone(all(v.Announce))),
		})
	}
	p.table("VIP ADDRESSES HOLDER FOR STANDBY ANNOUNCED", rows)
}

// lastMoves says why the VIPs that moved most lately did so, and returns the causes that it gave.
func (p *Page) lastMoves(vips []api.VIP) (causes []string) {
	const most = 3
	moved, latest := groups{}, map[string]time.Time{}
	for _, v := range vips {
		way := fmt.Sprintf("moved from %s to %s", v.From, v.Holder)
		if v.From == v.Holder {
			way = "started again on " + v.Holder
		}
		if why := way + "|" + v.CauseText; v.From != "" && v.Holder != "" && v.Cause != "spread" {
			if moved.add(why, v.Name); v.Since.After(latest[why]) {
				latest[why] = v.Since
			}
		}
	}
	order := slices.SortedFunc(maps.Keys(moved), func(a, b string) int { return cmp.Or(latest[b].Compare(latest[a]), cmp.Compare(a, b)) })
	for i, why := range order[:min(most, len(order))] {
		if i == 0 {
			p.gap()
		}
		way, cause, _ := strings.Cut(why, "|")
		p.Linef("%s %s%s: %s", api.Few(moved[why]), way, around(" ", p.age(latest[why]), " ago"), cause)
		causes = append(causes, cause)
	}
	return causes
}

// guarantees names the VIPs whose referee is not needed now. A warning names the others.
func (p *Page) guarantees(vips []api.VIP) {
	byReferee := groups{}
	for _, v := range vips {
		if v.Guarantee == api.ByQuorum && v.Served {
			byReferee.add(v.Referee, v.Name)
		}
	}
	for referee, names := range byReferee.sorted() {
		p.gap()
		p.Linef("%s: one holder by the nodes' promises, with the referee %s in reserve", api.Few(names), referee)
	}
}

func holder(v api.VIP) span {
	switch {
	case v.Anycast && v.Served:
		return span{"anycast" + around(": ", api.Few(fitNodes(v)), ""), green}
	case v.Served:
		return span{v.Holder, green}
	case v.Outage.Code == diag.AddressUnserved:
		return span{v.Holder + " (in part)", red}
	case v.Holder != "":
		return span{v.Holder + " (not answering)", red}
	default:
		return span{"none", red}
	}
}

func fitNodes(v api.VIP) []string {
	var names []string
	for _, c := range v.Candidates {
		if c.Fit {
			names = append(names, c.Node)
		}
	}
	return names
}

func (p *Page) checks(checks []api.Check) {
	var rows []row
	for _, c := range checks {
		state, reason := span{"passing", green}, ""
		if !c.Passing {
			state, reason = span{"failing", red}, c.Reason
		}
		rows = append(rows, row{text(c.Name), state, text(p.age(c.Since)), text(reason)})
	}
	p.table("CHECK HERE FOR REASON", rows)
}

func (p *Page) bgp(peers []api.BGPPeer) {
	var rows []row
	for _, peer := range peers {
		state, reason := span{"established", green}, ""
		if !peer.Established {
			state, reason = span{cmp.Or(peer.State, "down"), red}, peer.LastError
		}
		rows = append(rows, row{text(peer.Name), text(peer.Address), state, text(p.age(peer.Since)), text(peer.BFD), text(reason)})
	}
	p.table("BGP_PEER ADDRESS STATE FOR BFD LAST_ERROR", rows)
}

// unsaid returns the warnings that add something to the lines about moves and unserved VIPs.
func unsaid(s *api.Status, causes []string) []diag.Warning {
	return slices.DeleteFunc(slices.Clone(s.Warnings), func(w diag.Warning) bool {
		if w.Code == diag.Outranked {
			return slices.ContainsFunc(causes, func(cause string) bool { return strings.HasSuffix(w.Message, ": "+cause) })
		}
		v, _ := s.FindVIP(w.VIP)
		return w.Code == diag.ProviderAssignFailed && v.Outage.Code == w.Code && w.Fix == ""
	})
}

func (p *Page) troubles(vips []api.VIP, warnings []diag.Warning) {
	unserved := groups{}
	for _, v := range vips {
		switch {
		case v.Outage.Code == diag.AddressUnserved:
			unserved.add("served only in part", v.Name) // a warning names the address
		case !v.Served:
			unserved.add("not served"+around(": ", cmp.Or(v.Outage.Text, obstacles(v)), ""), v.Name)
		}
	}
	if len(warnings)+len(unserved) > 0 {
		p.gap()
	}
	for i, w := range warnings {
		p.line(span{"! " + w.Message + around(", for ", p.age(w.Since), ""), yellow})
		if i+1 == len(warnings) || warnings[i+1].Fix != w.Fix {
			p.fix(w)
		}
	}
	for state, names := range unserved.sorted() {
		verb := "is"
		if len(names) > 1 {
			verb = "are"
		}
		p.line(span{fmt.Sprintf("! %s %s %s", api.Few(names), verb, state), red})
	}
}

func (p *Page) fix(w diag.Warning) {
	if w.Fix != "" {
		p.Linef("  fix: %s", w.Fix)
	}
}

// obstacles says in one line what keeps each node from the VIP.
func obstacles(v api.VIP) string {
	nodes := groups{}
	for _, c := range v.Candidates {
		if c.Reason.Text != "" {
			nodes.add(c.Reason.Text, c.Node)
		}
	}
	var reasons []string
	for why, names := range nodes.sorted() {
		reasons = append(reasons, api.Few(names)+": "+why)
	}
	return cmp.Or(strings.Join(reasons, "; "), v.Reason)
}

// groups holds names by the reason that they share, which is then given once.
type groups map[string][]string

func (g groups) add(reason, name string) { g[reason] = append(g[reason], name) }

// sorted goes through the groups in the order of their first names.
func (g groups) sorted() iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		for _, reason := range slices.SortedFunc(maps.Keys(g), func(a, b string) int { return cmp.Compare(g[a][0], g[b][0]) }) {
			if !yield(reason, g[reason]) {
				return
			}
		}
	}
}
