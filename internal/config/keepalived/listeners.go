package keepalived

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
)

// A front is where one vipd service listens: ports or a mark, on a VIP or an address.
type front struct {
	place
	vip    *vip
	addr   netip.Addr
	ports  []uint16
	fwmark string
}

// onlyPort returns zero unless there is just one.
func (f *front) onlyPort() uint16 {
	if len(f.ports) != 1 {
		return 0
	}
	return f.ports[0]
}

var errTooManyListeners = fmt.Errorf("the virtual servers have more than %d addresses and ports, the limit", config.MaxAddresses)

// fronts returns what a virtual server listens on, in as few services as it takes.
func (c *converter) fronts(vs *statement, groups map[string]*statement) ([]*front, error) {
	entries := []*statement{{place: vs.place, words: append(slices.Clone(vs.args()), "")}}
	if vs.arg(0) == "group" {
		if entries = groups[vs.arg(1)].all(); entries == nil {
			c.notes.lose(vs.place, "virtual_server is left out: there is no virtual_server_group %s with addresses", vs.arg(1))
		}
	}
	var fronts, all []*front
	seen := map[netip.AddrPort]bool{}
	covered := map[vipPort]int{}
	for _, entry := range entries {
		if entry.keyword() == "fwmark" {
			fronts = append(fronts, &front{place: entry.place, fwmark: entry.arg(0)})
			continue
		}
		first, last, err := addressRange(entry.words[0])
		port, portErr := strconv.ParseUint(entry.arg(0), 10, 16)
		if err == nil && (portErr != nil || port == 0) {
			err = errors.New("vipd needs a port from 1 to 65535; to balance every port, mark the packets and use fwmark")
		}
		if err != nil {
			c.notes.lose(entry.place, "the virtual server %q is left out: %v", entry.words[0], err)
			continue
		}
		for a := first; a.IsValid() && !last.Less(a); a = a.Next() {
			if c.listened++; c.listened > config.MaxAddresses {
				return nil, fmt.Errorf("%s: %w", entry.place, errTooManyListeners)
			}
			if ap := netip.AddrPortFrom(a, uint16(port)); !seen[ap] {
				seen[ap] = true
				covered[vipPort{c.owners[a], ap.Port()}]++
				all = append(all, &front{place: entry.place, addr: a, ports: []uint16{ap.Port()}})
			}
		}
	}
	return append(fronts, c.gather(all, covered)...), nil
}

type vipPort struct {
	vip  *vip
	port uint16
}

// gather joins the ports of one address. A port on every address of a VIP goes
// with that VIP; any other stays on its address and, as in keepalived, on every node.
func (c *converter) gather(all []*front, covered map[vipPort]int) (fronts []*front) {
	type where struct {
		vip  *vip
		addr netip.Addr
	}
	joined := map[where]*front{}
	for _, f := range all {
		if v := c.owners[f.addr]; v != nil && covered[vipPort{v, f.ports[0]}] == len(v.addresses) {
			if f.addr != v.addresses[0].addr {
				continue
			}
			f.vip, f.addr = v, netip.Addr{}
		}
		if earlier := joined[where{f.vip, f.addr}]; earlier != nil {
			earlier.ports = append(earlier.ports, f.ports[0])
		} else {
			joined[where{f.vip, f.addr}], fronts = f, append(fronts, f)
		}
	}
	return fronts
}

// addressRange reads an address, a network, FIRST-LAST, or FIRST-N where N
// replaces the last part of FIRST.
func addressRange(s string) (first, last netip.Addr, err error) {
	if p, err := netip.ParsePrefix(s); err == nil {
		return p.Masked().Addr(), config.LastAddress(p), nil
	}
	from, to, isRange := strings.Cut(s, "-")
	if !isRange {
		to = from
	} else if !strings.ContainsAny(to, ".:") {
		to = from[:strings.LastIndexAny(from, ".:")+1] + to
	}
	first, err = netip.ParseAddr(from)
	last, lastErr := netip.ParseAddr(to)
	if err != nil || lastErr != nil || first.Is4() != last.Is4() || last.Less(first) {
		return first, last, errors.New("it is not an address or a range of them")
	}
	return first, last, nil
}
