package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// A node that may hold a VIP and does not is in one of three roles, and a hook runs as
// it enters each. They change as the states of a VRRP router do.
//
//	start ──> standby <──> holding
//	  │          ↕            │          and from each of them to stop
//	  └──────> fault <────────┘

// causeStarted is why a node first stands by.
const causeStarted record.Cause = "started"

// role is what a VIP's hooks last heard.
type role struct {
	vip   *vip
	hook  config.Hook  // on_release after a hold; empty before the first
	cause record.Cause // of that release
}

// notFaults keep a node from a VIP although nothing is wrong with it.
var notFaults = []diag.Code{diag.OtherRole, diag.NoAddress, diag.Probing, diag.AddressInUse}

// changeRoles tells the hooks of each new role, once they have heard of the release before it.
func (s *State) changeRoles(d *Desired) {
	for name, v := range s.vips {
		if rules := v.Config; len(rules.OnStandby)+len(rules.OnFault)+len(rules.OnStop) > 0 && rules.Allows(s.cfg.Node) {
			r := s.roles[name]
			r.vip = v
			s.roles[name] = r
		} else if rules.Allows(s.cfg.Node) {
			delete(s.roles, name)
		}
	}
	releasing := make(map[string]bool, len(s.releases))
	for _, r := range s.releases {
		releasing[r.VIP.Name] = true
	}
	for name, was := range s.roles {
		if held := s.served[name]; held != nil && held.hooked || releasing[name] {
			continue
		}
		removed := s.vips[name] != was.vip
		hook, reason := s.nextRole(was, removed)
		if hook != was.hook {
			e := announce.Event{VIP: was.vip.Config, Node: s.cfg.Node, Addresses: elect.Brief(was.vip.Addresses), Reason: reason}
			d.Hooks, s.roles[name] = append(d.Hooks, Hook{Event: s.withFailing(e), Role: hook}), role{vip: was.vip, hook: hook}
		}
		if removed {
			delete(s.roles, name)
		}
	}
}

func (s *State) nextRole(was role, removed bool) (_ config.Hook, reason string) {
	switch v := was.vip; {
	case s.stopping && s.served[v.Config.Name] != nil: // its hooks may yet hear of that hold, and on_stop comes last
		return was.hook, ""
	case v.Unfit != nil && v.Unfit.Code == diag.HostAddress && was.hook != config.OnRelease:
		return was.hook, "" // another program serves it from this host, and the hooks would stop what that needs
	case s.stopping:
		return config.OnStop, string(record.Stopped)
	case removed:
		return config.OnFault, string(record.Removed)
	case v.undecided && was.hook != config.OnRelease:
		return was.hook, ""
	case v.Unfit != nil && !v.undecided && !slices.Contains(notFaults, v.Unfit.Code):
		return config.OnFault, string(v.Unfit.Code)
	case was.hook == config.OnFault:
		return config.OnStandby, string(causeFit)
	}
	return config.OnStandby, string(cmp.Or(was.cause, causeStarted))
}

// undecided reports whether v is unfit only for want of a first result, which is no
// fault. Announcers have a ttl from the start in which to reach their routers.
func (s *State) undecided(now time.Time, v *vip, h Host) bool {
	switch {
	case v.Unfit == nil:
		return false
	case v.Unfit.Code == diag.CheckFailing:
		return !slices.ContainsFunc(v.Config.RequireChecks, func(name string) bool { return h.Checks[name].fails() })
	}
	return v.Unfit.Code == diag.ServiceStarting || v.mute && now.Before(s.started.Add(s.cfg.Etcd.TTL))
}

// Undecided lists the VIPs that this node may hold, and awaits a first result for.
func (s *State) Undecided() (names []string) {
	for name, v := range s.vips {
		if v.undecided && v.Config.Allows(s.cfg.Node) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (c Check) fails() bool { return c.Known && !c.Passing }

// failing lists what fails of a VIP's require and want, by the names there.
func failing(rules *config.VIP, checks map[string]Check) []string {
	return slices.DeleteFunc(append(rules.Required(), rules.Want...), func(name string) bool { return !checks[name].fails() })
}

func (s *State) withFailing(e announce.Event) announce.Event {
	e.Failing = cmp.Or(s.vips[e.VIP.Name], unseen).failing
	return e
}
