package show

import (
	"fmt"

	"github.com/vipd-project/vipd/internal/api"
)

// Connections returns a number of them in words.
func Connections(n int) string {
	if n == 1 {
		return "1 connection"
	}
	return fmt.Sprint(n, " connections")
}

// LingeringOn sums a node's lingering over the VIPs.
func LingeringOn(node string, vips []api.VIP) (all api.Lingering) {
	for _, v := range vips {
		for _, l := range v.Lingering {
			if l.Node == node {
				all.Connections, all.Linger = all.Connections+l.Connections, max(all.Linger, l.Linger)
			}
		}
	}
	return all
}

// lingering adds a line for each node that keeps connections of VIPs that it has given up.
func (p *Page) lingering(vips ...api.VIP) {
	nodes := groups{}
	for _, v := range vips {
		for _, l := range v.Lingering {
			nodes.add(l.Node, v.Name)
		}
	}
	for node, names := range nodes.sorted() {
		p.Linef("%s lingers for %s, with %s left", node, api.Few(names), Connections(LingeringOn(node, vips).Connections))
	}
}
