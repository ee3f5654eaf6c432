package bgp

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/config"
)

// batch is how many routes are sent before looking again at what is wanted, so
// that a withdrawal never queues behind a long list.
const batch = 1000

// family is an address family, with BGP's number for it.
type family uint16

const (
	ipv4 family = 1
	ipv6 family = 2
)

var families = []family{ipv4, ipv6}

func familyOf(a netip.Addr) family {
	if a.Is4() {
		return ipv4
	}
	return ipv6
}

func (f family) String() string {
	if f == ipv4 {
		return "IPv4"
	}
	return "IPv6"
}

// route is what goes with one address to one peer.
type route struct {
	config.RouteAttributes
	nextHop netip.Addr
	med     uint32 // zero: none
	open    func() bool
}

func (r route) equal(o route) bool {
	return r.nextHop == o.nextHop && r.med == o.med && r.Prepend == o.Prepend && r.LocalPref == o.LocalPref &&
		slices.Equal(r.Communities, o.Communities) && slices.Equal(r.LargeCommunities, o.LargeCommunities)
}

// routesFor returns the routes of the open VIPs, as yet without next hops, and
// whether any VIP is closed.
func routesFor(want []announce.VIP, med, internal bool) (routes map[netip.Addr]route, closed bool) {
	routes = make(map[netip.Addr]route, len(want))
	for _, v := range want {
		if !v.Open() {
			closed = true
			continue
		}
		r := route{RouteAttributes: v.Config.BGP, open: v.Open}
		if med && !v.Config.Anycast {
			r.med = v.Metric()
		}
		if internal {
			r.Prepend = 0 // our own AS in the path would be dropped as a loop
		} else {
			r.LocalPref = 0 // it never leaves an AS
		}
		for _, a := range v.Addresses {
			routes[a.Addr] = r
		}
	}
	return routes, closed
}

// sync makes gobgp's routes match what is wanted, withdrawals first. If some had
// to be left out, it returns how soon to try again.
func (p *session) sync() (again time.Duration, err error) {
	want, med := p.speaker.wanted()
	routes, closed := routesFor(want, med, p.internal())
	unsent := p.setNextHops(routes)
	if p.status.Update(func(s *status) { s.unsent = unsent }).unsent != unsent && unsent != "" {
		p.log.Warn("BGP routes left out", "why", unsent)
	}
	for addr, r := range p.sent {
		if _, stays := routes[addr]; !stays {
			if err := p.server.withdraw(addr, r); err != nil {
				return 0, fmt.Errorf("withdrawing %s: %w", addr, err)
			}
			delete(p.sent, addr)
		}
	}
	left := batch
	for addr, r := range routes {
		if p.sent[addr].equal(r) {
			continue
		}
		if !r.open() {
			closed = true
			continue
		}
		if left--; left < 0 {
			p.wake.Send()
			break
		}
		if err := p.server.announce(addr, r); err != nil {
			return 0, fmt.Errorf("announcing %s: %w", addr, err)
		}
		p.sent[addr] = r
	}
	switch {
	case closed:
		return announce.ClosedRetry, nil
	case unsent != "":
		return nextHopRetry, nil
	}
	return 0, nil
}

// setNextHops completes the routes, removes those that this session cannot
// carry, and says why it did.
func (p *session) setNextHops(routes map[netip.Addr]route) string {
	hops := map[family]netip.Addr{}
	var reasons []string
	for addr, r := range routes {
		f := familyOf(addr)
		if _, sought := hops[f]; !sought {
			hop, err := p.path.nextHop(f)
			why := p.refused[f]
			if why == "" && err != nil {
				why = err.Error()
			}
			if hops[f] = hop; why != "" {
				hops[f] = netip.Addr{}
				reasons = append(reasons, fmt.Sprintf("gets no %s routes: %s", f, why))
			}
		}
		if r.nextHop = hops[f]; r.nextHop.IsValid() {
			routes[addr] = r
		} else {
			delete(routes, addr)
		}
	}
	slices.Sort(reasons)
	return strings.Join(reasons, "; ")
}
