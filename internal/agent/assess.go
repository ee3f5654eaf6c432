package agent

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/agent/plan"
	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/announce/arp"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/fence"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/registry/dynaddr"
	"github.com/vipd-project/vipd/internal/service"
)

// assess gathers what bears on the host's fitness, and tells the election the outcome.
func (a *Agent) assess() {
	cfg := a.registry.Config()
	a.host = plan.Host{
		Config: cfg, PeerAddress: a.peerAddress(), EtcdFull: a.store.Full(), Fence: a.fence.Err(), Probed: a.prober.Verdicts(),
		Addresses: a.locate(cfg), Checks: map[string]plan.Check{}, Services: map[string]*diag.Reason{}, Announcers: map[config.Method]*diag.Reason{},
		Health: map[config.Method]announce.Health{}, Reach: a.reacher.Results(), Proven: a.host.Proven, Definitions: a.definitions,
	}
	if local, known := a.store.LocalAddr(); known {
		if a.host.Proven = a.links.Owner(local); a.host.Proven != a.links.Owner(a.host.PeerAddress.Addr()) {
			a.host.Proven = ""
		}
	}
	a.balance()
	for _, s := range a.farm.Services() {
		a.host.Checks[config.ServicePrefix+s.Config.Name] = plan.Check(s.Result(time.Now()))
	}
	for name := range cfg.VIPs {
		if r, unfit := a.farm.Unfit(name); unfit {
			a.host.Services[name] = &r
		}
	}
	for name, result := range a.checks.Results() {
		a.host.Checks[name] = plan.Check(result)
	}
	for method, announcer := range a.announcers {
		a.host.Announcers[method], a.host.Health[method] = announcer.Unfit(), announcer.Health()
	}

	a.gatherForLinger()

	out := a.plan.Assess(time.Now(), a.host)
	a.configureFence(cfg.Failover, fence.Links{Zones: out.Zones, Virtual: out.Virtual, Refused: out.Refused})
	a.prober.Set(out.Probe)
	a.reacher.Set(arp.Neighbours{Failover: cfg.Failover, Links: out.Links, Peers: out.Peers, Doubt: out.Doubt})
	if !out.Doubt.Equal(a.doubt) {
		a.doubt = out.Doubt
		for name := range cfg.Wanted() {
			a.checks.Hurry(name)
		}
	}
	a.checks.Expect(out.Expected)
	if out.Wants != nil {
		a.election.Configure(*out.Wants)
	}
	for name, unfit := range out.Changed {
		if unfit == nil {
			a.log.Info("fit", "vip", name)
		} else {
			a.log.Info("unfit", "vip", name, "why", unfit.Code, "detail", unfit.Text)
		}
	}
}

// peerAddress returns where the others reach this node; the last one stands while etcd is away.
func (a *Agent) peerAddress() netip.AddrPort {
	addr := a.file.PeerAddress
	if !addr.IsValid() || addr.IsUnspecified() {
		addr, _ = a.store.LocalAddr()
	}
	if !addr.IsValid() || a.peers == nil {
		return a.host.PeerAddress
	}
	return netip.AddrPortFrom(addr, a.file.PeerPort)
}

// locate returns the addresses that each VIP has now, wherever they come from, and their links.
func (a *Agent) locate(cfg *config.Config) map[string][]plan.Address {
	var dynamic []dynaddr.Want
	for name, v := range cfg.VIPs {
		if v.Dynamic() {
			dynamic = append(dynamic, dynaddr.Want{VIP: v, Binding: a.registry.Binding(name), Renew: a.plan.Renews(name)})
		}
	}
	a.sources.Set(dynamic)

	located := make(map[string][]plan.Address, len(cfg.VIPs))
	for name, v := range cfg.VIPs {
		addresses, routed := v.Addresses, slices.ContainsFunc(v.Announce, config.Method.Routed)
		if v.Pool != "" {
			addresses = a.registry.PoolAddresses(v)
		} else if v.Dynamic() {
			addresses = a.sources.Addresses(name)
		}
		list := slices.Grow([]plan.Address(nil), len(addresses))
		for _, address := range addresses {
			at := plan.Address{Prefix: address.Prefix, Label: v.LabelOf(address), MAC: cfg.VirtualMAC(v, address)}
			link, err := a.links.Resolve(address.Prefix.Addr(), address.Interface, routed)
			if err == nil && !routed {
				err = a.links.CheckWayBack(address.Prefix, link)
			}
			if unusable, ok := errors.AsType[*netif.UnusableError](err); ok {
				at.Unusable = unusable.Reason.Because("%v", err)
			}
			if at.Link = link; link == "" && plumbing.NeedsZone(address.Prefix.Addr()) {
				at.Link = a.links.Primary(address.Interface)
			}
			list = append(list, at)
		}
		located[name] = list
	}
	return located
}

// balance tells the services what they go by.
func (a *Agent) balance() {
	in := &a.balanced
	in.Config, in.Runtime, in.VIPs = a.host.Config, a.servers.Servers(), map[string]service.VIP{}
	if len(in.Config.Services) > 0 {
		for name, rules := range in.Config.VIPs {
			v := service.VIP{Config: rules, Held: a.plan.Serves(name)}
			for _, address := range a.host.Addresses[name] {
				v.Addresses = append(v.Addresses, address.Prefix.Addr())
			}
			v.Addresses = elect.Plain(v.Addresses)
			in.VIPs[name] = v
		}
	}
	a.farm.Set(*in)
}
