package status

import (
	"fmt"
	"slices"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
)

// Warnings lists what is wrong with the election, given the result of VIPs.
func Warnings(c *elect.Cluster, vips []api.VIP) []diag.Warning {
	var warnings []diag.Warning
	if c.NameTaken {
		warnings = append(warnings, diag.Warning{
			Code: diag.NameTaken, Message: "another host's session has the node name " + c.Node,
			Fix: "give each host its own name with the key node; just after a reboot this clears by itself",
		})
	}
	for _, node := range c.NodeNames() {
		warnings = append(warnings, nodeWarnings(c, node)...)
		warnings = append(warnings, reportedWarnings(c, node)...)
	}
	warnings = slices.Concat(warnings, recentlyOutranked(c, vips), refereeWarnings(c, vips))
	var unwanted []string
	for _, v := range vips {
		warnings = append(warnings, vipWarnings(c, v)...)
		if !v.Served && !anyFit(v) {
			unwanted = append(unwanted, v.Name)
		}
	}
	if len(unwanted) > 0 {
		warnings = append(warnings, diag.Warning{
			Code: diag.NoFitNode, Message: "no node is fit to hold " + api.Few(unwanted), Fix: "see vipctl why " + unwanted[0], VIP: only(unwanted),
		})
	}
	return warnings
}

func anyFit(v api.VIP) bool {
	return slices.ContainsFunc(v.Candidates, func(c api.Candidate) bool { return c.Fit })
}

// only returns the name if there is just one.
func only(names []string) string {
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

func nodeWarnings(c *elect.Cluster, node string) (warnings []diag.Warning) {
	if !c.Alive(node) {
		return []diag.Warning{{
			Code: diag.NodeDown, Message: node + " is down", Since: c.Died[node],
			Fix: "start vipd there; if it is gone for good, run vipctl node forget " + node,
		}}
	}
	if fellSilent(c, node) {
		return []diag.Warning{{Code: diag.NodeDown, Message: node + " has fallen silent", Fix: "see whether its host and vipd are running"}}
	}
	if member := c.Members[node]; c.Peers[node].Blocked {
		warnings = append(warnings, diag.Warning{
			Code:    diag.PeerPortBlocked,
			Message: fmt.Sprintf("%s does not answer beats at %v, so it cannot be a witness: failover is slower and needs etcd", node, member.Address),
			Fix:     fmt.Sprintf("allow UDP port %d between the nodes, both ways, or set peer_address", member.Address.Port()),
		})
	}
	r := c.Report(node)
	if r == nil {
		return warnings
	}
	for _, u := range r.Unfit {
		if u.Code == diag.NotListed || u.Code == diag.Stopping || u.Code == diag.OtherRole {
			continue // as the operator meant
		}
		w := diag.Warning{Code: u.Code, Message: fmt.Sprintf("%s cannot hold %s: %s", node, api.Few(u.VIPs), u.Text), VIP: only(u.VIPs), Since: u.Since}
		if u.Code == diag.Drained {
			w.Fix = "run vipctl resume " + node
		}
		warnings = append(warnings, w)
	}
	return warnings
}

func vipWarnings(c *elect.Cluster, v api.VIP) (warnings []diag.Warning) {
	warn := func(code diag.Code, fix, format string, args ...any) {
		warnings = append(warnings, diag.Warning{Code: code, Message: fmt.Sprintf(format, args...), Fix: fix, VIP: v.Name})
	}
	switch seat := c.Seats[v.Name]; {
	case c.Standings[v.Name].Forced:
		warn(diag.Forced, "bring etcd back", "%s is held here by force, with no proof that no other node holds it", v.Name)
	case v.Served:
	case seat != nil && seat.Foreign():
		warn(diag.UnknownFormat, "upgrade this node", "the record of %s is in a format that this release does not know", v.Name)
	case c.Stranded(v.Name) && anyFit(v):
		warn(diag.Stranded, "start one of them; if all are known to be dead, run vipctl takeover --force "+v.Name,
			"%s is not taken over: %s", v.Name, whyUnheld(c, v.Name).Text)
	}
	for _, addr := range slices.Concat(v.Addresses, v.Missing) {
		if v.Anycast || hasClaimed(c, v.Name, addr) {
			continue
		}
		if rivals := c.Rivals(addr.WithZone(""), v.Name, c.Known[v.Name]); len(rivals) > 0 {
			warn(diag.AddressClaimed, "finish the change on every node, or give the address to one VIP only",
				"%s cannot use %v while it belongs to the VIP %q", v.Name, addr, rivals[0])
			break
		}
	}
	return warnings
}

const nothingMoves = "no VIP can move"
