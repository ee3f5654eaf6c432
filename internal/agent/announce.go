package agent

import (
	"maps"
	"slices"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/notify"
)

// announce tells each announcer of the VIPs that are ready and name it.
func (a *Agent) announce(state plumbing.Snapshot) {
	want := map[config.Method][]announce.VIP{}
	ports := a.ports()
	for _, name := range slices.Sorted(maps.Keys(a.serving.vips)) {
		s := a.serving.vips[name]
		if !s.announced && (!s.placed || !a.farm.Ready(name)) {
			if early := a.announceEarly(s, state); len(early.Addresses) > 0 {
				want[config.AnnounceARP] = append(want[config.AnnounceARP], early)
			}
			continue
		}
		event := a.event(s)
		a.hooks.Acquired(event)
		if s.announced = a.hooks.Ready(name); !s.announced {
			continue
		}
		v := announce.VIP{Config: s.Config, Term: s.term, Epoch: s.epoch, Ports: ports[name], Open: func() bool { return a.guard.isOpen(name) }}
		if s.Config.Anycast {
			v.Open = func() bool { return true }
		}
		if slices.Contains(s.Config.Announce, config.AnnounceExec) {
			v.Env = func() []string { return notify.Env(event) }
		}
		for _, address := range s.addresses {
			v.Addresses = append(v.Addresses, announce.Address{Addr: address.Prefix.Addr(), Link: address.Link})
		}
		for _, method := range s.Config.Announce {
			want[method] = append(want[method], v)
		}
	}
	for method, announcer := range a.announcers {
		if len(want[method]) > 0 || a.serving.announcing[method] {
			announcer.Set(want[method])
		}
		a.serving.announcing[method] = len(want[method]) > 0
	}
}

// announceEarly returns the addresses that neighbours may hear of while the
// VIP's others are still being added: none if anything else must come first.
func (a *Agent) announceEarly(s *served, state plumbing.Snapshot) announce.VIP {
	rules := s.Config
	v := announce.VIP{Config: rules, Term: s.term, Epoch: s.epoch, Open: func() bool { return a.guard.isOpen(rules.Name) }}
	if !slices.Contains(rules.Announce, config.AnnounceARP) || rules.Anycast ||
		len(rules.BeforeAnnounce)+len(rules.SNATSources) > 0 || !a.farm.Ready(rules.Name) {
		return v
	}
	for _, address := range s.addresses {
		if state.Of(address).Placed {
			v.Addresses = append(v.Addresses, announce.Address{Addr: address.Prefix.Addr(), Link: address.Link})
		}
	}
	return v
}

// ports returns the ports of each VIP's services.
func (a *Agent) ports() map[string][]announce.Port {
	ports := map[string][]announce.Port{}
	for _, name := range slices.Sorted(maps.Keys(a.cfg.Services)) {
		service := a.cfg.Services[name]
		for _, port := range service.Ports {
			ports[service.VIP] = append(ports[service.VIP], announce.Port{Protocol: service.Protocol, Number: port})
		}
	}
	return ports
}
