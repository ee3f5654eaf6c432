package netif

import (
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/diag"
)

// A doubt is what only the routes can settle: whether answers from addr get
// back to the clients of a link on which the host has no subnet around it.
type doubt struct {
	addr  netip.Addr
	index int
	lost  bool // the host had such a subnet there
}

// A route leads out of a link, in any table.
type route struct {
	to     netip.Prefix
	direct bool // through no gateway
}

// CheckWayBack says why the clients of a link that [Links.Resolve] has given could
// get no answer from prefix's address. Where that is not known, it finds nothing wrong.
func (l *Links) CheckWayBack(prefix netip.Prefix, name string) error {
	h := l.host.Load()
	if h.isShutOut(prefix, h.links[name]) {
		return &UnusableError{diag.LinkIsPort, prefix.Addr(), name}
	}
	switch d, doubtful := h.doubt(prefix, h.links[name]); {
	case !doubtful || l.routes.settle(d):
		return nil
	case d.lost:
		return &UnusableError{diag.SubnetLost, d.addr, name}
	default:
		return &UnusableError{diag.NoRoute, d.addr, name}
	}
}

// isShutOut reports whether l is a port, whose packets go to its bridge or bond,
// and that cannot answer in its place. It can for IPv4 if it has the host's
// address, because ARP is answered on any link; neighbour discovery is not.
func (h *host) isShutOut(prefix netip.Prefix, l link) bool {
	if l.portOf == 0 || prefix.Addr().Is6() {
		return l.portOf != 0
	}
	if home := h.subnetLink(prefix.Addr()); home != "" {
		return h.links[home].portOf != 0
	}
	return !prefix.IsSingleIP() || h.isBare(l.portOf, prefix.Addr())
}

func (h *host) doubt(prefix netip.Prefix, l link) (doubt, bool) {
	addr := prefix.Addr()
	// An address with a length brings its own route.
	if !prefix.IsSingleIP() || l.loopback || l.portOf != 0 || h.covered(linkAddr{prefix, l.index}) {
		return doubt{}, false
	}
	if addr.Is6() && l.ipv6Off { // adding the address will fail, and name that cause
		return doubt{}, false
	}
	d := doubt{addr, l.index, slices.ContainsFunc(h.had[l.name], func(p netip.Prefix) bool { return p.Contains(addr) })}
	// A dummy link only carries the address, and a VRF has its routes in a table of its own.
	return d, d.lost || l.neighbours && !l.inVRF && h.isBare(l.index, addr)
}

// settledBy reports whether there is a way back, given the routes out of the
// link and whether any other leads to the address's neighbours.
func (d doubt) settledBy(out []route, elsewhere bool) bool {
	if d.lost { // a route through a gateway may be there only as long as the VIP is
		return slices.ContainsFunc(out, func(r route) bool { return r.direct && r.to.Contains(d.addr) })
	}
	return elsewhere || slices.ContainsFunc(out, func(r route) bool { return !r.to.Addr().IsLinkLocalUnicast() || r.to.Contains(d.addr) })
}

// isBare reports whether the host has no address of like's family on a link, link-local ones apart.
func (h *host) isBare(index int, like netip.Addr) bool {
	return !slices.ContainsFunc(h.own, func(own linkAddr) bool {
		return own.index == index && own.prefix.Addr().Is4() == like.Is4() && !own.prefix.Addr().IsLinkLocalUnicast()
	})
}

// remember notes the subnets that each link has or, going by old, has had.
func (h *host) remember(old *host) {
	h.had = map[string][]netip.Prefix{}
	if old != nil {
		for name := range h.links {
			h.had[name] = slices.Clip(old.had[name])
		}
	}
	for _, own := range h.own {
		if name, subnet := h.byIndex[own.index].name, own.prefix.Masked(); !subnet.IsSingleIP() && !slices.Contains(h.had[name], subnet) {
			h.had[name] = append(h.had[name], subnet)
		}
	}
}
