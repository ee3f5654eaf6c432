package keepalived

import (
	"cmp"
	"slices"
	"strings"
)

// A vip is a sync group, or an instance that is in none.
type vip struct {
	name      string
	group     *statement // nil for a lone instance
	instances []*statement
	addresses []address
	routedBy  []item // the links that its routes and rules name
}

func (c *converter) convertVRRP() {
	instances := c.definitions("vrrp_instance")
	named := byName(instances)
	groupOf := map[*statement]*vip{}
	for _, group := range c.definitions("vrrp_sync_group") {
		v := &vip{group: group}
		for _, entry := range group.entries("group") {
			for _, name := range entry.words {
				if instance := named[name]; instance == nil || groupOf[instance] != nil {
					c.notes.note(entry.place, "there is no vrrp_instance %s that is not in a group already, so keepalived ignores the name", name)
				} else {
					v.instances, groupOf[instance] = append(v.instances, instance), v
				}
			}
		}
		if group.whole = len(v.instances) == 0; group.whole {
			c.notes.note(group.place, "the group has no instance, so keepalived ignores it")
		}
	}
	c.findMACLinks(instances)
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
		for _, keyword := range []string{"interface", "virtual_router_id"} {
			if s := instance.last(keyword); strings.HasSuffix(s.arg(0), ";") {
				c.notes.lose(s.place, "keepalived takes the semicolon as part of this value, and refuses to start; remove the file's semicolons and import again")
			}
		}
	}
	// Nodes may call one VIP by different names; its addresses tell, or else its router id.
	identity := "router " + v.instances[0].last("virtual_router_id").arg(0)
	for _, a := range v.addresses {
		v.name, identity = cmp.Or(v.name, c.shared.vipOf[a.addr]), v.addresses[0].text
	}
	if c.identities[identity] {
		identity += " " + head.arg(0)
	}
	if c.identities[identity] = true; v.name == "" {
		v.name = c.shared.name("vip", identity, head.arg(0))
	}
	t := c.newTable(head.place, "vip", v.name)
	if t == nil {
		c.notes.lose(head.place, "%s %s is left out: another node has its addresses in one VIP with others", head.keyword(), head.arg(0))
		for _, block := range v.blocks() {
			block.whole = true
		}
		return
	}
	c.vips = append(c.vips, v)
	c.belong(t, v.blocks()...)

	c.writeAddresses(v, t)
	c.convertRouting(v, t)
	r := c.roleIn(v)
	c.writeAccept(v, t, r)
	c.convertTracking(v, t, r)
	c.readHooks(v, r)
	c.roles[v.name] = r
}
