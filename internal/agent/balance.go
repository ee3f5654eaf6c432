package agent

import (
	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/registry"
	"github.com/vipd-project/vipd/internal/service"
)

// balancing is what the farm must be told about the cluster.
type balancing struct {
	nodes      []service.Node
	nodesKnown bool
	servers    registry.ServerRecords // those added at run time
}

// observeNodes takes in the cluster's members, which are the servers of a node_port.
func (a *Agent) observeNodes(nodes []api.Node, known bool) {
	b := &a.balancing
	b.nodes, b.nodesKnown = make([]service.Node, len(nodes)), known
	for i, n := range nodes {
		b.nodes[i] = service.Node{Name: n.Name, Address: n.PeerAddress.Addr(), Alive: n.Alive, Drained: n.Drained}
		if n.Name == a.cfg.Node && !n.PeerAddress.IsValid() && !a.cfg.PeerAddress.IsUnspecified() {
			b.nodes[i].Address = a.cfg.PeerAddress // a node that stands alone has no peer socket
		}
	}
	a.balance()
}

func (a *Agent) balance() {
	b := &a.balancing
	in := service.Input{Config: a.cfg, VIPs: map[string]service.VIP{}, Nodes: b.nodes, NodesKnown: b.nodesKnown, Runtime: b.servers.Servers()}
	if len(a.cfg.Services) > 0 {
		for name, v := range a.vips {
			in.VIPs[name] = service.VIP{Config: v.Config, Addresses: v.Addresses, Held: a.serving.vips[name] != nil}
		}
	}
	a.farm.Set(in)
}
