// Package service decides which real servers each service has, checks them, and
// has package ipvs balance over those that should get traffic.
//
// Every node that may hold a VIP keeps the VIP's services in its kernel. The
// network sends only the holder packets for them, and taking over, a lapsed
// quorum or a restart then costs no write and no connection.
package service

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/registry"
)

// Input is all that the farm needs to know.
type Input struct {
	Config *config.Config // for Node, Services and IPVS
	// VIPs has at least those that have a service or require one.
	VIPs map[string]VIP
	// Nodes are the cluster's, as last seen. This one is among them from the
	// start, even before etcd is reached.
	Nodes []Node
	// NodesKnown is false until etcd has first said who the others are.
	NodesKnown bool
	// Runtime is nil until etcd has first been read.
	Runtime *registry.Servers
}

// VIP is a VIP as this node stands towards it.
type VIP struct {
	Config    *config.VIP
	Addresses []netip.Addr // those in use; none while a pool, DNS or DHCP has yet to give one
	Held      bool         // its addresses are plumbed here
}

// Node is a member of the cluster, and a server of each service with a node_port.
type Node struct {
	Name    string
	Address netip.Addr
	Alive   bool
	Drained bool
}

func (in Input) equal(other Input) bool {
	return in.Config == other.Config && in.Runtime == other.Runtime && in.NodesKnown == other.NodesKnown &&
		slices.Equal(in.Nodes, other.Nodes) &&
		maps.EqualFunc(in.VIPs, other.VIPs, func(a, b VIP) bool {
			return a.Config == b.Config && a.Held == b.Held && slices.Equal(a.Addresses, b.Addresses)
		})
}

// released returns the input with nothing held.
func (in Input) released() Input {
	in.VIPs = maps.Clone(in.VIPs)
	for name, vip := range in.VIPs {
		vip.Held = false
		in.VIPs[name] = vip
	}
	return in
}

// role is what this node is to a service.
type role uint8

const (
	ineligible role = iota // it may not hold the VIP
	standby                // it may, and does not
	active                 // it holds the VIP, or the address is fixed
)

// place returns a service's addresses and this node's role in it.
func (in Input) place(s *config.Service) ([]netip.Addr, role) {
	if s.VIP == "" {
		if !s.Address.IsValid() {
			return nil, active
		}
		return []netip.Addr{s.Address}, active
	}
	switch vip, known := in.VIPs[s.VIP]; {
	case vip.Held:
		return vip.Addresses, active
	case !known, !vip.Config.Allows(in.Config.Node):
		return vip.Addresses, ineligible
	default:
		return vip.Addresses, standby
	}
}
