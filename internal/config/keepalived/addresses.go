package keepalived

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
)

type address struct {
	place
	addr              netip.Addr
	text, link, label string
	mac               string // a virtual one, or ""
}

// linkOf returns the link of an instance's addresses, unless they name another.
func (c *converter) linkOf(instance *statement) string {
	return cmp.Or(c.text(instance.last("interface")), c.text(c.globals.last("default_interface")), "eth0")
}

// isIPv6 reports an instance's family, which is that of its first address.
func isIPv6(instance *statement) bool {
	for _, entry := range instance.entries("virtual_ipaddress") {
		host, _, _ := strings.Cut(entry.words[0], "/")
		if addr, err := netip.ParseAddr(host); err == nil {
			return addr.Is6()
		}
	}
	return instance.last("native_ipv6") != nil
}

func (c *converter) readAddresses(v *vip, instance *statement) {
	advertised, ipv6 := instance.entries("virtual_ipaddress"), isIPv6(instance)
	for i, entry := range slices.Concat(advertised, instance.entries("virtual_ipaddress_excluded")) {
		host, length, found := strings.Cut(entry.words[0], "/")
		addr, err := netip.ParseAddr(host)
		switch {
		case err != nil:
			c.notes.lose(entry.place, "%q is left out: it is not an IP address", entry.words[0])
		case i < len(advertised) && addr.Is6() != ipv6:
			c.notes.note(entry.place, "%s is left out: keepalived ignores an address of the other family, except in virtual_ipaddress_excluded", addr)
		case c.owners[addr] != nil:
			c.notes.lose(entry.place, "%s is left out here: it is given twice", addr)
		default:
			a := address{place: entry.place, addr: addr, text: addr.String(), link: c.linkOf(instance)}
			if found {
				a.text += "/" + length
			}
			if dev := c.readAddressOptions(&a, entry.args()); addr.Is6() == ipv6 {
				a.mac = c.macOf(instance, dev)
			} else { // keepalived leaves the other family on the real link, unless it names a virtual one
				a.mac = c.vmacs[dev].mac
			}
			v.addresses, c.owners[addr] = append(v.addresses, a), v
			c.compareRouterID(addr, instance.last("virtual_router_id"))
		}
	}
}

// compareRouterID says so if an earlier node has addr in another virtual router.
func (c *converter) compareRouterID(addr netip.Addr, s *statement) {
	id := strings.TrimLeft(s.arg(0), "0")
	first := cmp.Or(c.shared.routerIDs[addr], id)
	if c.shared.routerIDs[addr] = first; id != "" && id != first {
		c.notes.note(s.place, "another node has these addresses under virtual_router_id %s, so keepalived has a master for each id; vipd has one VIP, with one holder", first)
	}
}

// readAddressOptions returns dev as it is written, or "".
func (c *converter) readAddressOptions(a *address, options []string) (dev string) {
	for ; len(options) > 0; options = options[1:] {
		option, value := options[0], ""
		if slices.Contains([]string{"dev", "brd", "broadcast", "scope", "label", "peer", "preferred_lft"}, option) && len(options) > 1 {
			options = options[1:]
			value = options[0]
		}
		written := strings.TrimSpace(option + " " + value)
		switch {
		case option == "dev" && value != "":
			a.link, dev = c.realLink(value), value
		case option == "label" && a.addr.Is4():
			a.label = value
		case written == "scope global":
		case option == "peer", option == "use_vmac", option == "autojoin", written == "scope host":
			c.notes.lose(a.place, "%s is carried over without %q", a.addr, written)
		default:
			c.notes.note(a.place, "%s is carried over without %q", a.addr, written)
		}
	}
	return dev
}

func (c *converter) writeAddresses(v *vip, t *table) {
	if len(v.addresses) == 0 {
		return
	}
	t.addresses = v.addresses
	link, mac := v.addresses[0].link, v.addresses[0].mac
	oneMAC := !slices.ContainsFunc(v.addresses, func(a address) bool { return a.mac != mac })
	oneLink := !slices.ContainsFunc(v.addresses, func(a address) bool { return a.link != link })
	var items []item
	for _, a := range v.addresses {
		c.shared.vipOf[a.addr] = cmp.Or(c.shared.vipOf[a.addr], v.name)
		text, more := config.Quote(a.text), ""
		if !oneLink {
			more += ", interface = " + config.Quote(a.link)
		}
		if a.label != "" {
			more += ", label = " + config.Quote(a.label)
		}
		if !oneMAC && a.mac != "" {
			more += ", virtual_mac = " + config.Quote(a.mac)
		}
		if more != "" {
			text = "{ address = " + text + more + " }"
		}
		items = append(items, item{a.place, text})
	}
	t.setList("addresses", items)
	if oneLink {
		t.set(placeOf(v.instances[0].last("interface"), t.place), "interface", config.Quote(link))
	}
	if oneMAC && mac != "" {
		t.set(placeOf(v.instances[0].last("use_vmac"), t.place), "virtual_mac", config.Quote(mac))
	}
}
