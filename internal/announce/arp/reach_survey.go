package arp

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Routes to these are looked up to find a gateway; nothing is sent to them.
// They are for documentation (RFC 5737, RFC 3849), so a default route has them,
// and there are several in case one is in use here all the same.
var (
	faraway4 = []netip.Addr{netip.MustParseAddr("203.0.113.77"), netip.MustParseAddr("198.51.100.77"), netip.MustParseAddr("192.0.2.77")}
	faraway6 = []netip.Addr{netip.MustParseAddr("2001:db8:ffff::77"), netip.MustParseAddr("2001:db8:7777::77")}
)

// maxSources bounds the own addresses that are tried against routing rules.
const maxSources = 4

// survey asks the kernel about the links. One that is absent, or has no
// neighbours, is left out.
func survey(book *addressBook, names []string) (map[string]site, error) {
	route, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer route.Close()
	addresses, err := book.read()
	if err != nil {
		return nil, fmt.Errorf("listing addresses: %w", err)
	}
	sites := map[string]site{}
	for _, name := range names {
		l := links{route: route}.lookUp(name)
		if l.mac == nil {
			continue
		}
		s := site{index: l.index, mac: l.mac, subnets: ownSubnets(addresses, l.index)}
		s.gateway = findGateway(route, s)
		sites[name] = s
	}
	return sites, nil
}

// findGateway returns a router that the host's routes reach through the link.
func findGateway(route *netlink.Handle, s site) netip.Addr {
	for _, to := range slices.Concat(faraway4, faraway6) {
		sources := []netip.Addr{{}}
		for _, p := range s.subnets {
			if p.Addr().Is4() == to.Is4() && !isLinkLocal(p) && len(sources) <= maxSources {
				sources = append(sources, p.Addr())
			}
		}
		for _, from := range sources {
			hop := nextHop(route, s.index, from, to)
			if hop.IsValid() && s.sender(hop).IsValid() && !isLocal(route, s.index, hop) {
				return hop
			}
		}
	}
	return netip.Addr{}
}

func nextHop(route *netlink.Handle, index int, from, to netip.Addr) netip.Addr {
	routes, err := route.RouteGetWithOptions(to.AsSlice(), &netlink.RouteGetOptions{OifIndex: index, SrcAddr: from.AsSlice()})
	if err != nil || len(routes) == 0 || routes[0].LinkIndex != index {
		return netip.Addr{}
	}
	ip := routes[0].Gw
	if via, ok := routes[0].Via.(*netlink.Via); ok { // an IPv6 router for IPv4
		ip = via.Addr
	}
	hop, _ := netip.AddrFromSlice(ip)
	return hop.Unmap()
}

// isLocal reports whether this host has the address, if only as a VIP.
func isLocal(route *netlink.Handle, index int, addr netip.Addr) bool {
	var options netlink.RouteGetOptions
	if linkLocal6(addr) {
		options.OifIndex = index
	}
	routes, err := route.RouteGetWithOptions(addr.AsSlice(), &options)
	return err == nil && len(routes) > 0 && routes[0].Type == unix.RTN_LOCAL
}

// packetsReceived returns a link's counter.
func packetsReceived(index int) (uint64, error) {
	l, err := netlink.LinkByIndex(index)
	if err != nil {
		return 0, err
	}
	if l.Attrs().Statistics == nil {
		return 0, errors.New("the link has no counters")
	}
	return l.Attrs().Statistics.RxPackets, nil
}
