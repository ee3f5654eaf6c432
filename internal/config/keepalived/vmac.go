package keepalived

import (
	"cmp"
	"fmt"
	"net"
	"strings"

	"github.com/vipd-project/vipd/internal/netif/plumbing"
)

// A vmac is the link that use_vmac has keepalived make.
type vmac struct{ link, parent, mac string }

// ours returns the name of the link that vipd makes in its place.
func (v vmac) ours() string {
	a := plumbing.Address{Link: v.parent}
	mac, _ := net.ParseMAC(v.mac) // vmacOf made it
	copy(a.MAC[:], mac)
	return a.Virtual()
}

// vmacOf reads use_vmac [NAME] [MAC]. The default MAC is VRRP's (RFC 9568, section 7.3).
func (c *converter) vmacOf(instance, s *statement) vmac {
	id, family := c.number(instance.last("virtual_router_id"), 1, 255, 1), 1
	if isIPv6(instance) {
		family = 2
	}
	v := vmac{
		link:   fmt.Sprintf("%s.%d", cmp.Or(c.globals.last("vmac_prefix").arg(0), "vrrp"), id),
		parent: c.linkOf(instance),
		mac:    fmt.Sprintf("00:00:5e:00:%02x:%02x", family, id),
	}
	for _, arg := range s.args() {
		if !strings.Contains(arg, ":") {
			v.link = arg
			continue
		}
		octets := strings.Split(strings.TrimSuffix(arg, ":"), ":")
		if len(octets) == 5 {
			octets = append(octets, fmt.Sprintf("%x", id))
		}
		for i, octet := range octets {
			octets[i] = fmt.Sprintf("%02s", octet)
		}
		mac, err := net.ParseMAC(strings.Join(octets, ":"))
		if err != nil || len(mac) != 6 || mac[0]&1 != 0 || c.isStrict(instance) ||
			strings.HasPrefix(mac.String(), "00:00:5e:00:01") || strings.HasPrefix(mac.String(), "00:00:5e:00:02") {
			c.notes.note(s.place, "keepalived refuses the MAC address %q and uses VRRP's, as the output does", arg)
		} else {
			v.mac = mac.String()
		}
	}
	return v
}

// findMACLinks learns the names of keepalived's own links, which the file may use anywhere.
func (c *converter) findMACLinks(instances []*statement) {
	for _, instance := range instances {
		if s := instance.last("use_vmac"); s != nil {
			v := c.vmacOf(instance, s)
			c.vmacs[v.link], c.ownMACs[instance] = v, v.mac
			c.notes.note(s.place, "vipd calls its link %s; change any firewall rule or script that names %s", v.ours(), v.link)
		}
	}
}

// realLink returns the link that is there without keepalived.
func (c *converter) realLink(name string) string { return cmp.Or(c.vmacs[name].parent, name) }

// macOf returns the virtual MAC of an instance's address that names dev, or "".
func (c *converter) macOf(instance *statement, dev string) string {
	if mac, ok := c.ownMACs[instance]; ok && (dev == "" || dev == c.linkOf(instance)) {
		return mac
	}
	return c.vmacs[dev].mac
}
