// Package plan decides what, if anything, keeps this host from each VIP, and
// what it tells the other nodes about that. It is pure.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/health"
	"github.com/vipd-project/vipd/internal/record"
)

// Facts are how the host's parts stand towards one VIP.
type Facts struct {
	Fence      error // why the fence does not work
	Plumb      error // why an address could lately not be added
	Check      func(name string) health.Result
	Service    diag.Reason  // what the farm has against the VIP, if it has a code
	Taken      *diag.Reason // that an address is, or may be, another host's
	BGPSession bool         // at least one is up
}

// Unfit returns the first thing that keeps this host from a VIP as Place left it, or nil.
func Unfit(v *elect.Want, f Facts) *diag.Reason {
	rules := v.Config
	switch {
	case v.Unfit != nil:
		return v.Unfit
	case f.Fence != nil && !rules.Anycast:
		return &diag.Reason{Code: diag.FenceFailed, Text: "the nftables fence does not work: " + f.Fence.Error()}
	case f.Plumb != nil:
		return &diag.Reason{Code: diag.PlumbFailed, Text: f.Plumb.Error()}
	case len(v.Addresses) == 0:
		return &diag.Reason{Code: diag.NoAddress, Text: "it has no address from " + sourceName(rules)}
	}
	for _, name := range rules.RequireChecks {
		if r := f.Check(name); !r.Known {
			return &diag.Reason{Code: diag.CheckFailing, Text: fmt.Sprintf("check %s has not answered yet", name)}
		} else if !r.Passing {
			return &diag.Reason{Code: diag.CheckFailing, Text: fmt.Sprintf("check %s failing (%s)", name, r.Reason), Since: r.Since}
		}
	}
	switch {
	case f.Service.Code != "":
		return &diag.Reason{Code: f.Service.Code, Text: f.Service.Text, Since: f.Service.Since}
	case f.Taken != nil:
		return new(*f.Taken)
	case !f.BGPSession && slices.Equal(rules.Announce, []config.Method{config.AnnounceBGP}):
		return &diag.Reason{Code: diag.NoBGPSession, Text: "no BGP session is up"}
	}
	return nil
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

// Settle dates v's reason, and reports whether it differs from that of old, which
// may be nil. Where nothing at all has changed it returns old, so that comparing
// pointers shows whether the election need hear of it.
func Settle(v, old *elect.Want, now time.Time) (settled *elect.Want, changed bool) {
	var was *diag.Reason
	if old != nil {
		was = old.Unfit
	}
	if is := v.Unfit; is != nil && was != nil && is.Code == was.Code && is.Text == was.Text {
		v.Unfit = was
	} else if is != nil && is.Since.IsZero() {
		is.Since = now
	}
	if old != nil && old.Config == v.Config && was == v.Unfit && slices.Equal(old.Addresses, v.Addresses) {
		return old, false
	}
	return v, v.Unfit != was
}

// Anycast adds to a VIP's own reason those that the election would, for a VIP that has none.
func Anycast(v *elect.Want, node string, drain *record.Drain, stopping bool) *diag.Reason {
	if stopping {
		return &diag.Reason{Code: diag.Stopping, Text: "vipd is stopping"}
	}
	return cmp.Or(elect.Barrier(node, v.Config.Nodes, drain), v.Unfit)
}

// Dismissal says why the host gives up a VIP that the election has not released.
// v is nil if the VIP is no longer in the configuration.
func Dismissal(v *elect.Want, drain *record.Drain, stopping bool) record.Cause {
	switch {
	case stopping:
		return record.Stopped
	case v != nil && v.Config.Anycast && drain != nil:
		return record.Drained
	case v != nil && v.Unfit != nil:
		return record.BecameUnfit
	}
	return record.Removed
}
