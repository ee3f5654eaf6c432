package arp

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// The metrics with which netif marks vipd's addresses.
const (
	metricFenced  = 9475
	metricAnycast = 9476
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

type hostAddress struct {
	prefix netip.Prefix
	index  int
	flags  uint8
	vip    bool
}

// survey asks the kernel about the links. One that is absent, or has no
// neighbours, is left out.
func survey(names []string) (map[string]site, error) {
	route, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer route.Close()
	addresses, err := listAddresses()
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
		s.gateway = findGateway(route, s, addresses)
		sites[name] = s
	}
	return sites, nil
}

// listAddresses reads the messages itself, because the library drops the metric.
func listAddresses() ([]hostAddress, error) {
	request := nl.NewNetlinkRequest(unix.RTM_GETADDR, unix.NLM_F_DUMP)
	request.AddData(nl.NewIfAddrmsg(unix.AF_UNSPEC))
	messages, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWADDR)
	if err != nil {
		return nil, err
	}
	addresses := make([]hostAddress, 0, len(messages))
	for _, m := range messages {
		header := nl.DeserializeIfAddrmsg(m)
		attributes, err := nl.ParseRouteAttr(m[header.Len():])
		if err != nil {
			return nil, err
		}
		var local, address netip.Addr
		var metric uint32
		for _, a := range attributes {
			switch a.Attr.Type {
			case unix.IFA_LOCAL:
				local, _ = netip.AddrFromSlice(a.Value)
			case unix.IFA_ADDRESS:
				address, _ = netip.AddrFromSlice(a.Value)
			case unix.IFA_RT_PRIORITY:
				metric = binary.NativeEndian.Uint32(a.Value)
			}
		}
		if prefix := netip.PrefixFrom(cmp.Or(local, address), int(header.Prefixlen)); prefix.IsValid() {
			addresses = append(addresses, hostAddress{prefix, int(header.Index), header.Flags, metric == metricFenced || metric == metricAnycast})
		}
	}
	return addresses, nil
}

// ownSubnets returns the host's usable addresses on a link. Those that may soon
// go, or look like another program's VIPs, come last.
func ownSubnets(addresses []hostAddress, index int) []netip.Prefix {
	var lasting, passing []netip.Prefix
	for _, a := range addresses {
		switch {
		case a.index != index || a.vip || a.flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) != 0:
		case a.prefix.IsSingleIP() || a.flags&(unix.IFA_F_SECONDARY|unix.IFA_F_DEPRECATED) != 0: // in IPv6, secondary means temporary
			passing = append(passing, a.prefix)
		default:
			lasting = append(lasting, a.prefix)
		}
	}
	return append(lasting, passing...)
}

// findGateway returns a router that the host's routes reach through the link.
func findGateway(route *netlink.Handle, s site, addresses []hostAddress) netip.Addr {
	for _, to := range slices.Concat(faraway4, faraway6) {
		sources := []netip.Addr{{}}
		for _, p := range s.subnets {
			if p.Addr().Is4() == to.Is4() && !isLinkLocal(p) && len(sources) <= maxSources {
				sources = append(sources, p.Addr())
			}
		}
		for _, from := range sources {
			hop := nextHop(route, s.index, from, to)
			ours := func(a hostAddress) bool { return a.prefix.Addr() == hop && (a.index == s.index || !linkLocal6(hop)) }
			if hop.IsValid() && s.sender(hop).IsValid() && !slices.ContainsFunc(addresses, ours) {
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
