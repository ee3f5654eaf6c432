package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// Group sorts the VIPs for a node's report: those without a reason, and the rest
// by reason. A group has the date of its first VIP.
func Group(reasons map[string]*diag.Reason) (fit []string, unfit []record.Unfit) {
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

// Owned returns a reason for each VIP that has another node's peer address. That
// node must also refuse the VIP as its own: one that merely reaches etcd from a
// VIP must not stop the others from succeeding it.
func Owned(c *elect.Cluster) map[string]diag.Reason {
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
