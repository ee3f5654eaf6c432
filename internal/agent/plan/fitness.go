package plan

import (
	"cmp"
	"fmt"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// unfit returns the first thing that keeps this host from a placed VIP, announcers apart, or nil.
func (s *State) unfit(now time.Time, v *vip, h Host, probed []announce.Address) *diag.Reason {
	rules := v.Config
	switch failure := s.failures[rules.Name].err; {
	case v.Unfit != nil:
		return v.Unfit
	case h.Fence != nil && !rules.Anycast:
		return diag.FenceFailed.Because("the nftables fence does not work: %v", h.Fence)
	case failure != nil:
		return diag.PlumbFailed.Because("%v", failure)
	case len(v.Addresses) == 0 && !rules.HooksOnly:
		return diag.NoAddress.Because("it has no address from %s", sourceName(rules))
	}
	var otherRole *diag.Reason // is no fault, so it must not hide one
	for _, name := range rules.RequireChecks {
		// A first result is needed to take a VIP, and not to keep one.
		if c := h.Checks[name]; !c.Known && !s.Serves(rules.Name) {
			return diag.CheckFailing.Because("check %s has not answered yet", name)
		} else if c.Code == diag.OtherRole {
			otherRole = &diag.Reason{Code: c.Code, Text: fmt.Sprintf("check %s says that %s", name, c.Reason), Since: c.Since}
		} else if c.fails() && !s.presumes(rules.Name, c) {
			if ousted := s.leaderships[rules.Name].ousted; c.Code == diag.CheckUnconfirmed && ousted != "" {
				c.Reason += ", and " + ousted
			}
			return &diag.Reason{Code: diag.CheckFailing, Text: fmt.Sprintf("check %s failing (%s)", name, c.Reason), Since: c.Since}
		}
	}
	if r := h.Services[rules.Name]; r != nil {
		return r
	}
	if r, owned := s.owned[rules.Name]; owned {
		return &r
	}
	if otherRole == nil && s.cfg.StandsAlone() {
		return s.rivalled(now, v, probed)
	}
	return otherRole
}

// muteness returns a reason if none of a VIP's announcers can announce.
func muteness(rules *config.VIP, announcers map[config.Method]*diag.Reason) (first *diag.Reason) {
	for _, method := range rules.Announce {
		if announcers[method] == nil {
			return nil
		}
		first = cmp.Or(first, announcers[method])
	}
	return first
}

// sourceName says where a VIP without fixed addresses gets them.
func sourceName(v *config.VIP) string {
	switch {
	case v.DHCP != nil:
		return "DHCP"
	case v.Resolve != "":
		return "the name " + v.Resolve
	}
	return "the pool " + v.Pool
}

// barrier returns what the election would have against an anycast VIP, which has none.
func (s *State) barrier(v *vip) *diag.Reason {
	return elect.Barrier(s.cfg.Node, v.Config.Nodes, s.drain, s.stopping)
}

// dismissal says why the host gives up a VIP that the election has not released.
func (s *State) dismissal(name string) record.Cause {
	switch v := s.vips[name]; {
	case s.stopping:
		return record.Stopped
	case v != nil && v.Config.Anycast && s.drain != nil:
		return record.Drained
	case v != nil && v.Unfit != nil:
		return record.BecameUnfit
	}
	return record.Removed
}
