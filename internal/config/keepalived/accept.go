package keepalived

import "slices"

// refusalOf returns the statement for which keepalived filters an instance's addresses, or nil.
func (c *converter) refusalOf(instance *statement, priority int) *statement {
	said := instance.last("accept", "no_accept")
	switch {
	case priority == owner:
		return nil
	case said != nil && said.keyword() == "no_accept":
		return said
	case c.isStrict(instance) && (said == nil || c.version(instance) == 2):
		return c.strictness(instance)
	}
	return nil
}

func (c *converter) writeAccept(v *vip, t *table, r *role) {
	i := slices.IndexFunc(r.members, func(s standing) bool { return s.refusal != nil })
	if i < 0 || len(v.addresses) == 0 {
		return
	}
	s := r.members[i].refusal
	if slices.ContainsFunc(r.members, func(s standing) bool { return s.refusal == nil }) {
		c.notes.lose(s.place, "only some of the group's instances accept packets at their addresses, and the output accepts at all; drop the others in the firewall")
		return
	}
	if t.set(s.place, "accept", "false"); s.keyword() != "no_accept" { // often copied from an example, and then undone in the firewall
		c.notes.note(s.place, "in strict mode keepalived only routes by its VIPs, and so does the output; if clients reach a program or a service at them, remove accept = false")
	}
}
