package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
)

// Voter is a member of etcd that counts towards its majority.
type Voter struct {
	Name    string
	Node    string // on whose host it runs, if that is known
	Working bool   // it has just answered a read
}

// MajorityWithout says why etcd would have no majority without a node's host, if it would not and the VIPs need one.
func MajorityWithout(c *elect.Cluster, node string, voters []Voter) []diag.Warning {
	var own, down []string
	for _, v := range voters {
		switch member := c.Members[v.Node]; {
		case v.Node == node:
			own = append(own, v.Name)
		case !v.Working || member != nil && member.Leaving:
			down = append(down, v.Name)
		}
	}
	left, needed := len(voters)-len(own)-len(down), len(voters)/2+1
	if len(own) == 0 || left >= needed || len(voters) == 2 && left == 1 && refereesSuffice(c) {
		return nil
	}
	w := diag.Warning{
		Code: diag.EtcdMajority, Fix: "give etcd at least three members, on different hosts",
		Message: fmt.Sprintf("without the member on %s, etcd would have %d of its %d members, and it needs %d", node, left, len(voters), needed),
	}
	if len(down) > 0 {
		w.Message += "; not working: " + api.Few(down)
		w.Fix = "first bring back " + api.Few(down) + "; vipctl etcd list shows the members"
	}
	return []diag.Warning{w}
}

// UnservedWithout lists the VIPs that are not served now, or would not be without a node.
func UnservedWithout(c *elect.Cluster, node string) (warnings []diag.Warning) {
	hindrances := c.Hindrances()
	var unserved []string
	needy := map[string][]string{} // by what keeps the other nodes from them
	for _, v := range describeVIPs(c, hindrances) {
		announces := func(other string) bool {
			return other != node && hindrances.Relieves(other, v.Name) && c.Serves(other, v.Name)
		}
		switch {
		case !v.Served || !v.Anycast && v.Holder != node && hindrances.Silent(v.Holder):
			unserved = append(unserved, v.Name)
		case v.Anycast && !slices.ContainsFunc(c.NodeNames(), announces), !hindrances.Spares(node, v.Name):
			why := api.Few(hindrances.Besides(node, v.Name))
			needy[why] = append(needy[why], v.Name)
		}
	}
	if len(unserved) > 0 {
		warnings = append(warnings, diag.Warning{
			Code: diag.NotServed, Message: "already not served: " + api.Few(unserved), Fix: "see vipctl why " + unserved[0], VIP: only(unserved),
		})
	}
	for _, why := range slices.Sorted(maps.Keys(needy)) {
		vips := needy[why]
		warnings = append(warnings, diag.Warning{
			Code: diag.NoStandby, Message: strings.TrimSuffix(fmt.Sprintf("no other node would serve %s: %s", api.Few(vips), why), ": "),
			Fix: "make a second node fit; see vipctl why " + vips[0], VIP: only(vips),
		})
	}
	return warnings
}
