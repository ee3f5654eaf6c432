package netif

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/sys/nldump"
)

// A mark shows an address to be ours. It is the address's metric, which both
// families have and every supported kernel keeps, unlike a label or a protocol.
type mark uint32

const (
	unmarked    mark = 0
	markFenced  mark = 9475
	markAnycast mark = 9476
)

// link is what we need to know of a network interface.
type link struct {
	index          int
	name           string
	loopback       bool
	up, carrier    bool
	neighbours     bool // it finds them by ARP or neighbour discovery
	portOf         int  // the bridge or bond that takes its packets, or zero
	ipv6Off        bool // net.ipv6.conf.LINK.disable_ipv6 is set
	inVRF          bool
	macvlan        bool
	hardware       string
	carrierChanges uint32
	ipv4           ipv4Values
	group          plumbing.Group
	virtualOn      int // the link that it is on, if vipd made it for a virtual MAC
}

// A linkAddr is an address on a link.
type linkAddr struct {
	prefix netip.Prefix
	index  int
}

// ipv4First orders addresses for the kernel, which takes a family at a time best, and IPv4 much the quicker.
func ipv4First(a, b netip.Prefix) int { return a.Addr().BitLen() - b.Addr().BitLen() }

// addrsWhere returns the keys of m that pass test, IPv4 first.
func addrsWhere[V any](m map[linkAddr]V, test func(linkAddr) bool) (addrs []linkAddr) {
	for at := range m {
		if test(at) {
			addrs = append(addrs, at)
		}
	}
	slices.SortFunc(addrs, func(a, b linkAddr) int { return ipv4First(a.prefix, b.prefix) })
	return addrs
}

// host is the links and addresses of the network namespace at one moment.
type host struct {
	links    map[string]link
	byIndex  map[int]link
	virtual  map[int]bool         // those that vipd made
	altnames map[string]string    // the primary name for each
	own      []linkAddr           // the host's addresses, as against vipd's
	ownAt    map[netip.Addr][]int // the links of each of those
	ours     map[linkAddr]mark
	primary  map[linkAddr]bool // those of ours that lead an IPv4 subnet
	ahead    map[linkAddr]bool // and those that come before the host's first on their link
	strays   []stray
	had      map[string][]netip.Prefix // each link's subnets since the start; only Links keeps it
}

// dialRouteEvents opens a socket that hears of changes to links, their settings and addresses.
// It does not hear of our addresses being added or renewed, and hears of their
// removal only if removals is set.
func dialRouteEvents(removals bool) (*netlink.Conn, error) {
	const (
		typeOffset  = 4
		flagsOffset = unix.SizeofNlMsghdr + 2
		attrsOffset = unix.SizeofNlMsghdr + unix.SizeofIfAddrmsg
	)
	half := func(v uint16) uint32 {
		return uint32(binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, v)))
	}
	alsoIgnored := half(unix.RTM_DELADDR)
	if removals {
		alsoIgnored = half(unix.RTM_NEWADDR)
	}
	return kernel.Dial(unix.NETLINK_ROUTE, []bpf.Instruction{
		bpf.LoadAbsolute{Off: typeOffset, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: half(unix.RTM_NEWADDR), SkipTrue: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: alsoIgnored, SkipFalse: 11},
		bpf.LoadAbsolute{Off: flagsOffset, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: unix.IFA_F_PERMANENT, SkipTrue: 9},
		bpf.LoadConstant{Dst: bpf.RegA, Val: attrsOffset},
		bpf.LoadConstant{Dst: bpf.RegX, Val: unix.IFA_RT_PRIORITY},
		bpf.LoadExtension{Num: bpf.ExtNetlinkAttr}, // finds attribute X from offset A
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: 0, SkipTrue: 5},
		bpf.TAX{},
		bpf.LoadIndirect{Off: unix.SizeofRtAttr, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: kernel.FilterWord(uint32(markFenced)), SkipTrue: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: kernel.FilterWord(uint32(markAnycast)), SkipFalse: 1},
		kernel.FilterDrop,
		kernel.FilterKeep,
	}, unix.RTNLGRP_LINK, unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR, unix.RTNLGRP_IPV4_NETCONF)
}

// readHost asks the kernel for its links and addresses. An unmarked address is
// the host's own, unless it is among held, where one with no zone stands for every link.
func readHost(conn *netlink.Conn, held map[netip.Addr]bool) (*host, error) {
	// Only with a mask does the kernel make room for a link that has many altnames.
	const skipStatistics = 1 << 3 // RTEXT_FILTER_SKIP_STATS
	links, err := nldump.Read(conn, unix.RTM_GETLINK, kernel.AppendAttribute(make([]byte, unix.SizeofIfInfomsg), unix.IFLA_EXT_MASK, nl.Uint32Attr(skipStatistics)))
	if err != nil {
		return nil, fmt.Errorf("listing links: %w", err)
	}
	addresses, err := nldump.Addresses(conn)
	if err != nil {
		return nil, fmt.Errorf("listing addresses: %w", err)
	}
	h := newHost()
	for _, m := range links {
		l := parseLink(m.Data)
		h.addLink(l)
		for _, altname := range parseAltnames(m.Data) {
			h.altnames[altname] = l.name
		}
	}
	order := linkOrder{firstOwn: map[int]int{}}
	for _, m := range addresses {
		at, mark := parseAddress(m.Data)
		info := nl.DeserializeIfAddrmsg(m.Data)
		switch flags := info.Flags; {
		case !at.prefix.IsValid():
		case mark == unmarked && (held[h.zoned(at)] || held[at.prefix.Addr()]):
			peer := addrAttribute(m.Data[unix.SizeofIfAddrmsg:], unix.IFA_ADDRESS, unix.IFA_LOCAL)
			h.strays = append(h.strays, stray{at, peer, flags&unix.IFA_F_TENTATIVE != 0})
		default:
			h.addAddress(at, mark)
			if mark != unmarked && at.prefix.Addr().Is4() && !at.prefix.IsSingleIP() {
				h.primary[at] = flags&unix.IFA_F_SECONDARY == 0
			}
			if at.prefix.Addr().Is4() && info.Scope == unix.RT_SCOPE_UNIVERSE && flags&unix.IFA_F_SECONDARY == 0 {
				order.note(at, mark)
			}
		}
	}
	h.ahead = order.ahead()
	return h, nil
}

func newHost() *host {
	return &host{links: map[string]link{}, byIndex: map[int]link{}, virtual: map[int]bool{}, altnames: map[string]string{}, ownAt: map[netip.Addr][]int{}, ours: map[linkAddr]mark{}, primary: map[linkAddr]bool{}}
}

func (h *host) addLink(l link) {
	if h.links[l.name], h.byIndex[l.index] = l, l; l.virtualOn != 0 {
		h.virtual[l.index] = true
	}
}

// zoned returns at's address, with its link's name if it is link-local.
func (h *host) zoned(at linkAddr) netip.Addr {
	if addr := at.prefix.Addr(); !plumbing.NeedsZone(addr) {
		return addr
	}
	return at.prefix.Addr().WithZone(h.byIndex[h.base(at.index)].name)
}

func (h *host) addAddress(at linkAddr, m mark) {
	if m != unmarked {
		h.ours[at] = m
		return
	}
	h.own = append(h.own, at)
	h.ownAt[at.prefix.Addr()] = append(h.ownAt[at.prefix.Addr()], at.index)
}

// attribute returns the value at path in nested netlink attributes, or nil.
func attribute(b []byte, path ...uint16) []byte {
	for len(path) > 0 && len(b) >= unix.SizeofRtAttr {
		size, kind := int(binary.NativeEndian.Uint16(b)), binary.NativeEndian.Uint16(b[2:])
		if size < unix.SizeofRtAttr || size > len(b) {
			break
		}
		if kind&nl.NLA_TYPE_MASK != path[0] {
			b = b[min((size+3)&^3, len(b)):]
			continue
		}
		if b, path = b[unix.SizeofRtAttr:size], path[1:]; len(path) == 0 {
			return b
		}
	}
	return nil
}

// addrAttribute returns the address in the attribute kind, or else in fallback.
func addrAttribute(b []byte, kind, fallback uint16) netip.Addr {
	raw := attribute(b, kind)
	if raw == nil {
		raw = attribute(b, fallback)
	}
	addr, _ := netip.AddrFromSlice(raw)
	return addr
}

// word returns the i'th 32-bit number in b, or zero.
func word(b []byte, i int) uint32 {
	if len(b) < 4*(i+1) {
		return 0
	}
	return binary.NativeEndian.Uint32(b[4*i:])
}

// confDisableIPv6 is one of a link's IPv6 settings, which linux/ipv6.h numbers from 0.
const confDisableIPv6 = 26

func parseLink(b []byte) link {
	info, attrs := nl.DeserializeIfInfomsg(b), b[unix.SizeofIfInfomsg:]
	conf := attribute(attrs, unix.IFLA_AF_SPEC, unix.AF_INET, unix.IFLA_INET_CONF)
	name := unix.ByteSliceToString(attribute(attrs, unix.IFLA_IFNAME))
	var portOf, virtualOn uint32
	macvlan := unix.ByteSliceToString(attribute(attrs, unix.IFLA_LINKINFO, unix.IFLA_INFO_KIND)) == "macvlan"
	if macvlan && strings.HasPrefix(name, plumbing.VirtualPrefix) {
		virtualOn = word(attribute(attrs, unix.IFLA_LINK), 0)
	}
	role := unix.ByteSliceToString(attribute(attrs, unix.IFLA_LINKINFO, unix.IFLA_INFO_SLAVE_KIND))
	if slices.Contains([]string{"bridge", "bond", "team", "openvswitch"}, role) {
		portOf = word(attribute(attrs, unix.IFLA_MASTER), 0)
	}
	return link{
		index:          int(info.Index),
		name:           name,
		loopback:       info.Flags&unix.IFF_LOOPBACK != 0,
		up:             info.Flags&unix.IFF_UP != 0,
		carrier:        info.Flags&unix.IFF_LOWER_UP != 0,
		neighbours:     info.Flags&unix.IFF_NOARP == 0,
		portOf:         int(portOf),
		ipv6Off:        word(attribute(attrs, unix.IFLA_AF_SPEC, unix.AF_INET6, unix.IFLA_INET6_CONF), confDisableIPv6) != 0,
		inVRF:          role == "vrf",
		macvlan:        macvlan,
		hardware:       string(attribute(attrs, unix.IFLA_ADDRESS)),
		carrierChanges: word(attribute(attrs, unix.IFLA_CARRIER_CHANGES), 0),
		ipv4:           parseIPv4Values(conf),
		group:          plumbing.Group(word(attribute(attrs, unix.IFLA_GROUP), 0)),
		virtualOn:      int(virtualOn),
	}
}

func parseAltnames(b []byte) (names []string) {
	properties, _ := nl.ParseRouteAttr(attribute(b[unix.SizeofIfInfomsg:], unix.IFLA_PROP_LIST)) // the kernel's own are well formed
	for _, p := range properties {
		if p.Attr.Type == unix.IFLA_ALT_IFNAME {
			names = append(names, unix.ByteSliceToString(p.Value))
		}
	}
	return names
}

func parseAddress(b []byte) (linkAddr, mark) {
	info, attrs := nl.DeserializeIfAddrmsg(b), b[unix.SizeofIfAddrmsg:]
	addr := addrAttribute(attrs, unix.IFA_LOCAL, unix.IFA_ADDRESS) // where there are both, the second is the peer's
	at := linkAddr{netip.PrefixFrom(addr, int(info.Prefixlen)), int(info.Index)}
	m := mark(word(attribute(attrs, unix.IFA_RT_PRIORITY), 0))
	if info.Flags&unix.IFA_F_PERMANENT != 0 || (m != markFenced && m != markAnycast) {
		return at, unmarked
	}
	return at, m
}

// anyEvent is for watchers whose socket filter has done the choosing.
func anyEvent(syscall.NetlinkMessage) bool { return true }
