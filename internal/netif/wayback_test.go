package netif

import (
	"net/netip"
	"testing"
)

func TestWayBack(t *testing.T) {
	view := func(own map[string]string) *host {
		h := newHost()
		for i, l := range []link{
			{name: "lo", loopback: true}, {name: "br0", neighbours: true}, {name: "port", portOf: 2}, {name: "stuck", portOf: 2},
			{name: "eth", neighbours: true}, {name: "bare", neighbours: true}, {name: "member", neighbours: true, inVRF: true}, {name: "dummy"},
		} {
			l.index = i + 1
			h.addLink(l)
		}
		for prefix, name := range own {
			h.addAddress(linkAddr{netip.MustParsePrefix(prefix), h.links[name].index}, unmarked)
		}
		return h
	}
	before := view(map[string]string{"203.0.113.1/25": "eth"})
	before.remember(nil)
	h := view(map[string]string{"192.0.2.1/24": "br0", "2001:db8::1/64": "br0", "198.51.100.1/24": "stuck", "203.0.113.129/26": "eth", "fe80::1/64": "bare"})
	h.remember(before)

	gateway, subnet := route{to: netip.MustParsePrefix("0.0.0.0/0")}, route{netip.MustParsePrefix("203.0.113.0/25"), true}
	for _, c := range []struct {
		prefix, link string
		out          []route
		elsewhere    bool
		works        bool
	}{
		{"203.0.113.130/32", "eth", nil, false, true},
		{"203.0.113.250/32", "eth", nil, false, true}, // its clients are in the link's other subnet
		{"203.0.113.100/32", "eth", []route{gateway}, true, false},
		{"203.0.113.100/32", "eth", []route{subnet}, false, true},
		{"203.0.113.100/25", "eth", nil, false, true},
		{"203.0.113.100/32", "bare", nil, false, false},
		{"203.0.113.100/32", "bare", []route{gateway}, false, true},
		{"203.0.113.100/32", "bare", nil, true, true},
		{"2001:db8:c::100/128", "bare", []route{{netip.MustParsePrefix("fe80::/64"), true}}, false, false},
		{"fe80::100/128", "bare", nil, false, true},
		{"203.0.113.100/32", "lo", nil, false, true},
		{"203.0.113.100/32", "member", nil, false, true},
		{"203.0.113.100/32", "dummy", nil, false, true},
		{"192.0.2.100/32", "port", nil, false, true},
		{"203.0.113.100/32", "port", nil, false, true},
		{"203.0.113.100/25", "port", nil, false, false}, // its route would leave by the port
		{"2001:db8::100/128", "port", nil, false, false},
		{"198.51.100.100/32", "stuck", nil, false, false},
	} {
		prefix, l := netip.MustParsePrefix(c.prefix), h.links[c.link]
		d, doubtful := h.doubt(prefix, l)
		if works := !h.isShutOut(prefix, l) && (!doubtful || d.settledBy(c.out, c.elsewhere)); works != c.works {
			t.Errorf("%+v: got %t", c, works)
		}
	}
}
