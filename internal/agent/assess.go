package agent

import (
	"cmp"
	"maps"
	"net/netip"
	"time"

	"github.com/vipd-project/vipd/internal/agent/plan"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/registry/dynaddr"
)

// vip is one VIP as this host stands towards it.
type vip struct {
	*elect.Want
	placed plan.Placement
}

// unseen stands for a VIP before it was added, or after it was removed.
var unseen = &vip{}

// assess works out which VIPs this host could hold, and tells the election.
func (a *Agent) assess() {
	a.cfg = a.registry.Config()
	a.findPeerAddress()
	a.followSources()
	old := a.vips
	a.vips = make(map[string]*vip, len(a.cfg.VIPs))
	for name, rules := range a.cfg.VIPs {
		v := new(vip)
		v.Want, v.placed = plan.Place(rules, a.addressesOf(rules), a.links.Resolve, cmp.Or(old[name], unseen).placed)
		a.vips[name] = v
	}
	a.balance()
	a.probe()
	maps.DeleteFunc(a.serving.failures, func(_ string, f plumbFailure) bool { return !a.pending(f.until) })

	wants := elect.Wants{
		Failover: a.cfg.Failover, Address: a.peerAddress, VIPs: map[string]*elect.Want{},
		EtcdFull: a.store.Full(),
	}
	host := plan.Facts{Fence: a.guard.Err(), Check: a.checks.Result, BGPSession: a.speaker.Unfit() == nil}
	for name, v := range a.vips {
		a.judge(v, cmp.Or(old[name], unseen).Want, host)
		if dynaddr.Supplies(v.Config) && len(v.Addresses) == 0 {
			a.pending(v.Unfit.Since.Add(dynaddr.FirstTurn)) // tending changes then
		}
		if !v.Config.Anycast {
			wants.VIPs[name] = v.Want
		}
	}
	was := a.wants
	if wants.Failover != was.Failover || wants.Address != was.Address || wants.EtcdFull != was.EtcdFull || !maps.Equal(wants.VIPs, was.VIPs) {
		a.wants = wants
		a.election.Configure(wants)
	}
}

func (a *Agent) findPeerAddress() {
	addr := a.cfg.PeerAddress
	if !addr.IsValid() || addr.IsUnspecified() {
		addr, _ = a.store.LocalAddr()
	}
	if addr.IsValid() && a.peers != nil {
		a.peerAddress = netip.AddrPortFrom(addr, a.cfg.PeerPort)
	}
}

// judge adds a placed VIP's own facts to the host's, and logs a change in its fitness.
func (a *Agent) judge(v *vip, old *elect.Want, facts plan.Facts) {
	name := v.Config.Name
	facts.Plumb, facts.Taken = a.serving.failures[name].err, a.taken(v)
	if r, unfit := a.farm.Unfit(name); unfit {
		facts.Service = r
	}
	v.Unfit = plan.Unfit(v.Want, facts)
	var changed bool
	if v.Want, changed = plan.Settle(v.Want, old, time.Now()); !changed {
		return
	}
	if v.Unfit == nil {
		a.log.Info("fit", "vip", name)
	} else {
		a.log.Info("unfit", "vip", name, "why", v.Unfit.Code, "detail", v.Unfit.Text)
	}
}

func (a *Agent) anycastUnfit(v *vip) *diag.Reason {
	return plan.Anycast(v.Want, a.cfg.Node, a.drain, a.stopping)
}
