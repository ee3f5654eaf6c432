package keepalived

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

// A vip is a sync group, or an instance that is in none.
type vip struct {
	name      string
	group     *statement // nil for a lone instance
	instances []*statement
	addresses []address
}

type address struct {
	place
	addr       netip.Addr
	text, link string
}

// A role is how one node stands towards one VIP.
type role struct {
	place
	priority int
	preempts bool
	delay    time.Duration
	failover time.Duration
}

func (c *converter) convertVRRP() {
	instances := c.root.all("vrrp_instance")
	named := map[string]*statement{}
	for _, instance := range instances {
		named[instance.arg(0)] = instance
	}
	groupOf := map[*statement]*vip{}
	for _, group := range c.root.all("vrrp_sync_group") {
		v := &vip{group: group}
		for _, entry := range group.entries("group") {
			for _, name := range entry.words {
				if instance := named[name]; instance == nil || groupOf[instance] != nil {
					c.notes.add(entry.place, "there is no vrrp_instance %s that is not in a group already", name)
				} else {
					v.instances, groupOf[instance] = append(v.instances, instance), v
				}
			}
		}
	}
	for _, instance := range instances {
		if v := groupOf[instance]; v == nil {
			c.convertVIP(&vip{instances: []*statement{instance}})
		} else if v.instances[0] == instance {
			c.convertVIP(v)
		}
	}
	c.convertSync(instances, named)
}

// blocks returns the statements that may track things and run scripts for v.
func (v *vip) blocks() []*statement {
	if v.group == nil {
		return v.instances
	}
	return append(slices.Clone(v.instances), v.group)
}

func (c *converter) convertVIP(v *vip) {
	head := cmp.Or(v.group, v.instances[0])
	for _, instance := range v.instances {
		c.readAddresses(v, instance)
	}
	// Nodes may call one VIP by different names; its addresses tell.
	for _, a := range v.addresses {
		v.name = cmp.Or(v.name, c.shared.vipOf[a.addr])
	}
	if v.name == "" && len(v.addresses) > 0 {
		v.name = c.shared.name("vip", v.addresses[0].text, head.arg(0))
	}
	var t *table
	if v.name != "" {
		t = c.newTable(head.place, "vip", v.name)
	}
	if t == nil {
		c.notes.add(head.place, "%s %s is left out: it has no address of its own", head.keyword(), head.arg(0))
		for _, block := range v.blocks() {
			block.whole = true
		}
		return
	}
	c.vips = append(c.vips, v)

	link := v.addresses[0].link
	oneLink := !slices.ContainsFunc(v.addresses, func(a address) bool { return a.link != link })
	var items []item
	for _, a := range v.addresses {
		c.shared.vipOf[a.addr] = cmp.Or(c.shared.vipOf[a.addr], v.name)
		text := config.Quote(a.text)
		if !oneLink {
			text = fmt.Sprintf("{ address = %s, interface = %s }", text, config.Quote(a.link))
		}
		items = append(items, item{a.place, text})
	}
	t.setList("addresses", items)
	if oneLink {
		t.set(placeOf(v.instances[0].last("interface"), head.place), "interface", config.Quote(link))
	}
	t.setList("require", c.convertTracking(v))
	c.roles[v.name] = c.roleIn(v.instances[0])
	for _, other := range v.instances[1:] {
		first, r := c.roles[v.name], c.roleIn(other)
		if r.place = first.place; r != first {
			c.notes.add(other.place, "the group moves as one VIP, with the priority, preemption and timing of %s; this instance's differ", v.instances[0].arg(0))
		}
	}
	c.convertHooks(v, t)
}

func (c *converter) readAddresses(v *vip, instance *statement) {
	link := cmp.Or(c.text(instance.last("interface")), c.text(c.globals.last("default_interface")), "eth0")
	for _, entry := range instance.entries("virtual_ipaddress", "virtual_ipaddress_excluded") {
		host, length, found := strings.Cut(entry.words[0], "/")
		addr, err := netip.ParseAddr(host)
		if err != nil {
			c.notes.add(entry.place, "%q is left out: it is not an IP address", entry.words[0])
			continue
		}
		if c.owners[addr] != nil {
			c.notes.add(entry.place, "%s is left out here: it is given twice", addr)
			continue
		}
		a := address{place: entry.place, addr: addr, text: addr.String(), link: link}
		if found {
			a.text += "/" + length
		}
		for options := entry.args(); len(options) > 0; options = options[1:] {
			option := strings.ToLower(options[0])
			if slices.Contains([]string{"dev", "brd", "broadcast", "scope", "label", "peer", "preferred_lft"}, option) && len(options) > 1 {
				options = options[1:]
				if option == "dev" {
					a.link = options[0]
					continue
				}
				option += " " + options[0]
			}
			if option != "scope global" {
				c.notes.add(entry.place, "%s is carried over without %q", addr, option)
			}
		}
		v.addresses, c.owners[addr] = append(v.addresses, a), v
	}
}

func (c *converter) roleIn(instance *statement) role {
	priority := instance.last("priority")
	r := role{place: placeOf(priority, instance.place), priority: c.number(priority, 100), preempts: true}
	if r.priority == 255 {
		c.notes.add(r.place, "priority 255 marks the addresses as this host's own; vipd refuses a VIP that the host has already")
	}
	// Neither of these has any effect on an instance that starts as master.
	never, delay := instance.last("nopreempt", "no_preempt") != nil, c.timer(instance.last("preempt_delay"), 0)
	if !strings.EqualFold(c.text(instance.last("state")), "MASTER") {
		r.preempts, r.delay = !never, delay
	}
	adverts := c.number(cmp.Or(instance.last("down_timer_adverts"), c.globals.last("vrrp_down_timer_adverts")), 3)
	r.failover = time.Duration(min(adverts, 100)) * min(c.timer(instance.last("advert_int"), time.Second), time.Hour)
	return r
}

// convertSync carries over lvs_sync_daemon, or its older form inside an instance.
func (c *converter) convertSync(instances []*statement, named map[string]*statement) {
	s := c.globals.last("lvs_sync_daemon")
	name, _ := after(s.args(), "inst")
	instance := named[cmp.Or(name, s.arg(1))]
	for _, candidate := range instances {
		if old := candidate.last("lvs_sync_daemon_interface", "lvs_sync_daemon_inteface"); old != nil && s == nil {
			s, instance = old, candidate
		}
	}
	if s == nil {
		return
	}
	id := instance.last("virtual_router_id")
	if given, ok := after(s.args(), "id"); ok {
		id = &statement{place: s.place, words: []string{"id", given}}
	}
	for _, option := range []string{"maxlen", "port", "ttl", "group"} {
		if _, ok := after(s.args(), option); ok {
			c.notes.add(s.place, "the sync daemon's %s is not carried over; vipd uses the kernel's default", option)
		}
	}
	c.newTable(s.place, "ipvs", "").set(s.place, "sync", fmt.Sprintf("{ interface = %s, id = %d }", config.Quote(s.arg(0)), c.number(id, 0)))
}
