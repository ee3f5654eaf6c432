package keepalived

import (
	"cmp"
	"time"
)

const (
	defaultPriority = 100
	// owner is the priority of the host that has the addresses as its own. No weight changes it.
	owner = 255
)

// A role is how one node stands towards one VIP.
type role struct {
	place
	standing
	members []standing // of each instance; standing is the first's
	weights []weight
	hooks   map[string][]call // by vipd's key
	gaveUp  string            // the check that fails where keepalived would have been stopped, if any
}

// A standing is what an instance says of the election.
type standing struct {
	priority int
	preempts bool
	delay    time.Duration
	failover time.Duration
	refusal  *statement // that keeps the master from accepting packets at its addresses, if any
}

func (c *converter) roleIn(v *vip) *role {
	r := &role{place: placeOf(v.instances[0].last("priority"), v.instances[0].place), hooks: map[string][]call{}}
	for _, instance := range v.instances {
		s := c.standingOf(instance)
		r.members = append(r.members, s)
		if r.standing = r.members[0]; s.preempts != r.preempts || s.delay != r.delay || s.failover != r.failover {
			c.notes.note(instance.place, "the group moves as one VIP, with the preemption and timing of %s; this instance's differ", v.instances[0].arg(0))
		}
	}
	return r
}

func (c *converter) standingOf(instance *statement) standing {
	given, master := instance.last("priority"), false
	for _, s := range instance.all("state") {
		if state := c.text(s); state == "MASTER" {
			master = true // a later BACKUP does not undo it
		} else if state != "BACKUP" {
			c.notes.note(s.place, "state %q is taken as BACKUP, as in keepalived", state)
			master = false
		}
	}
	s := standing{priority: c.number(given, 1, owner, defaultPriority), preempts: true}
	if given == nil && master {
		s.priority = owner
		c.notes.note(instance.place, "state MASTER with no priority means 255, as in keepalived")
	} else if s.priority == owner {
		c.notes.note(given.place, "priority 255 marks the addresses as this host's own; vipd adds them itself, so keep them out of the host's settings")
	}

	if s.priority == owner && instance.last("notify", "notify_backup") != nil {
		c.notes.note(instance.place, "at priority 255 keepalived starts as master; vipd runs on_standby first")
	}

	strict := c.isStrict(instance)
	s.refusal = c.refusalOf(instance, s.priority)
	preemption := instance.last("nopreempt", "preempt")
	never, delayed := preemption != nil && preemption.keyword() == "nopreempt", instance.last("preempt_delay")
	delay := c.timer(delayed, 0, 1000*time.Second, 0)
	// keepalived starts as master, and so at once, if it is told to; in strict mode only the owner does.
	if s.priority == owner || master && !strict {
		if never || delay > 0 {
			c.notes.note(placeOf(cmp.Or(delayed, preemption), instance.place), "nopreempt and preempt_delay do nothing for a node that starts as master, as in keepalived")
		}
	} else if s.preempts = !never; s.preempts && !strict {
		s.delay = delay
	}

	adverts := c.number(instance.last("down_timer_adverts"), 1, 100, c.number(c.globals.last("vrrp_down_timer_adverts"), 1, 100, 3))
	if strict {
		adverts = 3
	}
	s.failover = time.Duration(adverts) * c.advertInterval(instance)
	return s
}

func (c *converter) version(instance *statement) int {
	usual := 3
	if !isIPv6(instance) {
		usual = c.number(c.globals.last("vrrp_version"), 2, 3, 2)
	}
	return c.number(instance.last("version"), 2, 3, usual)
}

// advertInterval returns advert_int as the instance's version of VRRP can carry it.
func (c *converter) advertInterval(instance *statement) time.Duration {
	s := instance.last("advert_int")
	interval := c.timer(s, 10*time.Millisecond, 255*time.Second, time.Second)
	if c.version(instance) == 3 {
		return min(interval.Round(10*time.Millisecond), 40950*time.Millisecond)
	}
	whole := max(interval.Round(time.Second), time.Second)
	if whole != interval {
		c.notes.note(s.place, "VRRP version 2 has only whole seconds, so advert_int is %s, as in keepalived", whole)
	}
	return whole
}

func (c *converter) isStrict(instance *statement) bool {
	return isOn(c.strictness(instance))
}

func (c *converter) strictness(instance *statement) *statement {
	return cmp.Or(instance.last("strict_mode"), c.globals.last("vrrp_strict"))
}
