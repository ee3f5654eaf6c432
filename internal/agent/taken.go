package agent

import (
	"maps"
	"slices"

	"github.com/vipd-project/vipd/internal/agent/plan"
	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
)

// probe lists the addresses to ask about. It runs when only links can have made a VIP unfit.
func (a *Agent) probe() {
	if !standsAlone(a.cfg) {
		return
	}
	var addresses []announce.Address
	for name, v := range a.vips {
		if slices.Contains(v.Config.Announce, config.AnnounceARP) && (v.Unfit == nil || a.serving.vips[name] != nil) {
			for addr, placed := range v.placed {
				addresses = append(addresses, announce.Address{Addr: addr, Link: placed.Link})
			}
		}
	}
	a.prober.Set(addresses)
}

// observeOwners follows which VIPs have another node's own address.
func (a *Agent) observeOwners(c *elect.Cluster) {
	if owned := plan.Owned(c); !maps.Equal(owned, a.owned) {
		a.owned = owned
		a.inbox.ask(assessing)()
	}
}

// taken returns what the cluster or the wire has against one of a VIP's addresses, or nil.
func (a *Agent) taken(v *vip) *diag.Reason {
	if r, owned := a.owned[v.Config.Name]; owned {
		return new(r)
	}
	for _, addr := range v.Addresses {
		if r := a.prober.Verdict(announce.Address{Addr: addr, Link: v.placed[addr].Link}); r != nil {
			return r
		}
	}
	return nil
}
