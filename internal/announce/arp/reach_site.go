package arp

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
)

// A site is how this host stands on one link. The zero site has no neighbours.
type site struct {
	index   int
	mac     net.HardwareAddr
	subnets []netip.Prefix // the host's own addresses, the most lasting first; no VIP
	gateway netip.Addr
}

// find returns the first own address that passes test.
func (s site) find(test func(netip.Prefix) bool) netip.Addr {
	if i := slices.IndexFunc(s.subnets, test); i >= 0 {
		return s.subnets[i].Addr()
	}
	return netip.Addr{}
}

func isIPv4(p netip.Prefix) bool      { return p.Addr().Is4() }
func isGlobal6(p netip.Prefix) bool   { return p.Addr().Is6() && !isLinkLocal(p) }
func isLinkLocal(p netip.Prefix) bool { return linkLocal6(p.Addr()) }
func linkLocal6(a netip.Addr) bool    { return a.Is6() && a.IsLinkLocalUnicast() }

// own returns the addresses at which other nodes are to ask this one.
func (s site) own() []netip.Addr {
	return slices.DeleteFunc([]netip.Addr{s.find(isIPv4), s.find(isGlobal6), s.find(isLinkLocal)},
		func(a netip.Addr) bool { return !a.IsValid() })
}

// sender returns the address to ask from, if there is one. ARP can do without
// (RFC 5227 section 2.1.1), but such a solicitation is answered to everybody.
func (s site) sender(to netip.Addr) netip.Addr {
	near := s.find(func(p netip.Prefix) bool { return p.Contains(to) })
	if to.Is4() {
		return cmp.Or(near, s.find(isIPv4), netip.IPv4Unspecified())
	}
	return cmp.Or(near, s.find(isLinkLocal), s.find(isGlobal6))
}

// peersAmong picks out the peers to ask here. A link-local address does not say
// which link it is on, so those are the last resort.
func (s site) peersAmong(all []netip.Addr) []netip.Addr {
	var near, local []netip.Addr
	for _, peer := range all {
		peer = peer.WithZone("").Unmap()
		switch {
		case peer == s.gateway || s.find(func(p netip.Prefix) bool { return p.Addr() == peer }).IsValid():
		case linkLocal6(peer):
			if s.sender(peer).IsValid() {
				local = append(local, peer)
			}
		case s.find(func(p netip.Prefix) bool { return p.Contains(peer) }).IsValid():
			near = append(near, peer)
		}
	}
	if len(near) == 0 {
		near = local
	}
	slices.SortFunc(near, netip.Addr.Compare)
	return slices.Compact(near)
}
