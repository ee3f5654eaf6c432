package status

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// VIPs describes every VIP that a live node has.
func VIPs(c *elect.Cluster) []api.VIP { return describeVIPs(c, c.Hindrances()) }

func describeVIPs(c *elect.Cluster, hindrances elect.Hindrances) []api.VIP {
	rules, nodes, claimed := c.AllRules(), c.NodeNames(), claims(c)
	successors := c.Successors(rules)
	dead := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return !hindrances.Silent(node) || !fellSilent(c, node) })
	vips := make([]api.VIP, len(rules))
	for i, rule := range rules {
		v := &vips[i]
		v.Name, v.Anycast, v.Addresses = rule.Name, rule.Anycast, claimed[rule.Name]
		if want := c.Known[v.Name]; want != nil {
			v.Addresses, v.HooksOnly = elect.Brief(want.Addresses), want.Config.HooksOnly
		}
		for _, method := range rule.Announce {
			v.Announce = append(v.Announce, string(method))
		}
		if !v.Anycast {
			describeSeat(c, v, successors[v.Name], hindrances)
			describeReferee(c, v, rule)
			describeAddresses(c, v, claimed[v.Name])
			v.Served = c.LoneClaimant(v.Name) != "" // a node that starts without etcd knows of no other
		}
		for _, node := range nodes {
			candidate := candidacy(c, v, rule, node)
			if candidate.Fit && node != v.Holder && slices.Contains(dead, node) {
				candidate.Fit, candidate.Reason = false, *hindrances.Of(node, v.Name)
			}
			v.Candidates = append(v.Candidates, candidate)
			v.Served = v.Served || c.Serves(node, v.Name)
			if node == c.Node {
				v.State, v.Reason = state(c, v, candidate), candidate.Reason.Text
			}
		}
		if r := c.Outage(v.Name); r != nil && !v.Anycast {
			v.Served, v.Outage = false, *r
		}
	}
	return vips
}

// describeAddresses sorts this node's addresses for a VIP into those that its holder has, and the rest.
func describeAddresses(c *elect.Cluster, v *api.VIP, claimed []netip.Addr) {
	if !c.Serves(v.Holder, v.Name) || c.Standings[v.Name].Forced || v.Guarantee == api.ByReferee {
		return
	}
	var held []netip.Addr
	listed := make(map[netip.Addr]bool, len(v.Addresses))
	for _, addr := range v.Addresses {
		if listed[addr.WithZone("")] = true; hasClaimed(c, v.Name, addr) {
			held = append(held, addr)
		} else {
			v.Missing = append(v.Missing, addr)
		}
	}
	v.Addresses = slices.Concat(held, slices.DeleteFunc(slices.Clone(claimed), func(addr netip.Addr) bool { return listed[addr] }))
}

func describeSeat(c *elect.Cluster, v *api.VIP, successors []string, hindrances elect.Hindrances) {
	v.Holder = c.Holder(v.Name)
	if i := slices.IndexFunc(successors, func(node string) bool { return node != v.Holder && hindrances.Of(node, v.Name) == nil }); i >= 0 {
		v.Standby = successors[i]
	}
	lingering := c.Lingering(v.Name)
	for _, node := range slices.Sorted(maps.Keys(lingering)) {
		r := lingering[node]
		v.Lingering = append(v.Lingering, api.Lingering{Node: node, Connections: r.Connections, Linger: api.Duration(r.Linger)})
	}
	st, seat := c.Standings[v.Name], c.Seats[v.Name]
	if st.Open {
		v.QuorumLeft = api.Duration(st.Left)
	}
	if seat == nil {
		return
	}
	if v.Term = seat.Term; v.Holder != "" && seat.Holder != v.Holder || st.Open && seat.Life != c.Life {
		return // it is held by the link or by force, and the record is of an earlier holder
	}
	why := lastMove(c, v.Name)
	v.Since, v.Cause, v.Witnesses, v.From, v.CauseText = seat.Why.At, string(seat.Why.Cause), seat.Witnesses, why.From, Why(why)
}

func state(c *elect.Cluster, v *api.VIP, own api.Candidate) api.State {
	switch {
	case c.Serves(c.Node, v.Name):
		return api.Holding
	case v.Holder == c.Node:
		return api.Waiting
	case !own.Fit:
		return api.Unfit
	}
	return api.Standby
}

func candidacy(c *elect.Cluster, v *api.VIP, rule *config.VIP, node string) api.Candidate {
	unfit := c.Unfit(node, v.Name)
	candidate := api.Candidate{Node: node, Fit: unfit == nil}
	switch {
	case node == v.Holder:
		candidate.Reason = whyHolds(c, v, unfit)
	case unfit != nil:
		candidate.Reason = *unfit
	case v.Anycast:
		candidate.Reason = diag.Reason{Code: "anycast", Text: "every fit node announces it"}
	case v.Holder == "":
		candidate.Reason = whyUnheld(c, v.Name)
	case c.Worse(node, v.Holder, v.Name) != nil:
		candidate.Reason = c.Worse(node, v.Holder, v.Name).Reason
		if node == v.Standby {
			candidate.Reason.Text = "fit, but only as a last resort: " + candidate.Reason.Text
		} else {
			candidate.Reason.Text = "fit, but passed over: " + candidate.Reason.Text
		}
	default:
		candidate.Reason = diag.Reason{Code: "standby", Text: whyStandby(c, v, rule, node) + poorness(c, node, v.Name)}
	}
	return candidate
}

func whyHolds(c *elect.Cluster, v *api.VIP, unfit *diag.Reason) diag.Reason {
	seat, st, own := c.Seats[v.Name], c.Standings[v.Name], v.Holder == c.Node
	reason := func(code diag.Code, format string, args ...any) diag.Reason {
		return diag.Reason{Code: code, Text: fmt.Sprintf(format, args...), Since: v.Since}
	}
	switch {
	case own && st.Forced:
		return diag.Reason{Code: diag.Forced, Text: "it was taken over by force, and etcd has not confirmed that yet"}
	case v.Guarantee == api.ByReferee:
		return reason(diag.Refereed, "holds it because the referee answers it, and no other node claims it on the link")
	case seat == nil: // it is heard on the link, and its record has yet to come
		return reason(diag.Refereed, "it claims the VIP on the link")
	case own && !st.Open && st.Left > 0:
		return reason("waiting", "waiting %v more, in case an earlier holder still answers", st.Left.Round(100*time.Millisecond))
	case seat.Waiting:
		return reason("waiting", "waiting up to %v, in case an earlier holder still answers", seat.Wait)
	case own && st.Giving:
		return reason("handing-over", "it has stopped answering, and etcd has not confirmed the handover yet")
	case own && !st.Open && unfit == nil:
		return reason("no-quorum", "it is the holder, but has no quorum: it needs %s", quorum(seat))
	case unfit != nil:
		return reason(unfit.Code, "%s, but it cannot hand over until etcd takes the write", unfit.Text)
	case c.Outage(v.Name) != nil:
		return *c.Outage(v.Name)
	case !c.Seen(v.Holder):
		return reason("unheard", "it held it before this node started, and has not been heard since")
	case own && len(v.Addresses)+len(v.Missing) == 0 && !v.HooksOnly:
		return reason("no-address", "it is the holder, and the VIP has no address yet")
	case !own && !c.Reachable && !c.Serves(v.Holder, v.Name):
		return reason("unheard", "it held it when etcd was last reached, and is not heard here now")
	case !c.Serves(v.Holder, v.Name):
		return reason("not-answering", "it is the holder, and does not answer for the VIP yet")
	}
	why := lastMove(c, v.Name)
	if why.Cause == record.BecameUnfit || why.Cause == record.Outranked {
		why.Detail = "" // another node's fault, which may have ended; CauseText has it
	}
	return reason(diag.Code(seat.Why.Cause), "holds it because %s%s", Why(why), poorness(c, v.Holder, v.Name))
}

func quorum(seat *record.Seat) string {
	if seat.Referee != "" {
		return "the referee, or " + strings.Join(seat.Witnesses, " and ")
	}
	switch len(seat.Witnesses) {
	case 0:
		return "etcd"
	case 1:
		return "its witness " + seat.Witnesses[0]
	}
	return "two of " + strings.Join(seat.Witnesses, ", ") + " and etcd"
}

func whyStandby(c *elect.Cluster, v *api.VIP, rule *config.VIP, node string) string {
	text := "fit, but " + v.Holder + " holds it"
	if v.Standby == node {
		text = "fit, and next after " + v.Holder
	}
	mine, holders := slices.Index(rule.Prefer, node), slices.Index(rule.Prefer, v.Holder)
	switch {
	case mine < 0 || holders >= 0 && holders < mine:
	case v.Cause == string(record.Moved):
		text += "; it is preferred, but the VIP was moved by hand"
	case rule.PreemptAfter == nil:
		text += "; it is preferred, but there is no preempt_after"
	default:
		text += fmt.Sprintf("; it takes the VIP back once it has been fit for %v", *rule.PreemptAfter)
	}
	for _, other := range rule.Avoid {
		if c.Holder(other) == node {
			text += "; it holds " + other + ", which this VIP avoids"
		}
	}
	return text
}

// whyUnheld says why a fit node has not taken a VIP that nobody holds.
func whyUnheld(c *elect.Cluster, vip string) diag.Reason {
	seat := c.Seats[vip]
	switch {
	case c.NameTaken:
		return diag.Reason{Code: diag.NameTaken, Text: "another host's session has this node's name"}
	case c.Standings[vip].RefereeSilent:
		return diag.Reason{Code: diag.RefereeSilent, Text: "fit, but the referee does not answer " + c.Node}
	case lacksReferee(c, vip):
		return diag.Reason{Code: diag.RefereeMissing, Text: fmt.Sprintf("fit, but %s held it with a referee, which the file on %s lacks", seat.Holder, c.Node)}
	case c.Rules(vip).Referee != nil:
		return diag.Reason{Code: "taking-over", Text: "fit; listening on the link for a node that holds it"}
	case !c.Reachable:
		return diag.Reason{Code: diag.EtcdUnreachable, Text: "fit, but nothing moves while etcd is out of reach"}
	case seat != nil && seat.Foreign():
		return diag.Reason{Code: diag.UnknownFormat, Text: "its record is in a format that this release does not know"}
	case c.Stranded(vip):
		return diag.Reason{Code: diag.Stranded, Text: fmt.Sprintf("%s held it, and may still: neither it nor a witness (%s) can be reached",
			seat.Holder, strings.Join(seat.Witnesses, ", "))}
	}
	return diag.Reason{Code: "taking-over", Text: "fit; a takeover is under way"}
}

// claims returns each VIP's claimed addresses, in order.
func claims(c *elect.Cluster) map[string][]netip.Addr {
	claimed := map[string][]netip.Addr{}
	for _, addr := range slices.SortedFunc(maps.Keys(c.Claims), netip.Addr.Compare) {
		for _, name := range c.Claims[addr].VIPs() {
			claimed[name] = append(claimed[name], addr)
		}
	}
	return claimed
}

// hasClaimed reports whether a VIP may use an address, on as many links as this node has it.
func hasClaimed(c *elect.Cluster, vip string, addr netip.Addr) bool {
	addr, links := addr.WithZone(""), 1
	if want := c.Known[vip]; want != nil {
		links = want.LinksOf(addr)
	}
	return c.Claims[addr].LinksOf(vip) >= links
}
