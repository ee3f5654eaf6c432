package service

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/ipvs"
	"github.com/vipd-project/vipd/internal/registry"
)

// Services returns every service, in order of name. The caller does not change them.
func (f *Farm) Services() []Service { return f.view.Get().services }

// Current reports whether Services has caught up with the last Set. Changed is
// called when it does.
func (f *Farm) Current() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.view.Get().input.equal(f.input)
}

// Status returns every service with the kernel's figures. It reads them
// afresh, which takes time in proportion to the servers.
func (f *Farm) Status() []api.Service {
	v, applied := f.view.Get(), f.balancer.Status().Services
	working := func(l serverList) bool {
		err, tried := applied[l.config.Name]
		return tried && err == nil
	}
	var keys []ipvs.Key
	for _, l := range v.lists {
		if working(l) {
			keys = append(keys, l.keys()...)
		}
	}
	counters, _ := ipvs.ReadCounters(keys) // the balancer meets the same fault, and reports it
	list, verdicts := make([]api.Service, len(v.lists)), f.verdicts()
	for i, l := range v.lists {
		// Decided again, because a failing check's reason changes unannounced.
		list[i] = l.status(l.decide(verdicts), counters)
		list[i].Active = l.role == active && working(l)
	}
	return list
}

// status sums each server's figures over the service's listeners.
func (l serverList) status(s Service, counters map[ipvs.Key]map[netip.AddrPort]ipvs.Counters) api.Service {
	out := api.Service{Name: l.config.Name, VIP: l.config.VIP, Protocol: string(l.config.Protocol), Healthy: s.Up()}
	index := make(map[netip.AddrPort]int, len(s.Servers))
	for i, server := range s.Servers {
		index[server.Address] = i
		out.Servers = append(out.Servers, api.Server{
			Address: registry.ServerName(server.Address), Origin: server.Origin,
			Healthy: server.Health.Passing, Reason: server.Health.Reason, Since: server.Health.Since,
			Weight: server.Weight, Drained: server.Drained, Backup: server.Backup,
		})
	}
	for _, key := range l.keys() {
		out.Listens = append(out.Listens, key.String())
		for _, addr := range slices.SortedFunc(maps.Keys(counters[key]), netip.AddrPort.Compare) {
			i, found := index[addr]
			if !found {
				i, found = index[netip.AddrPortFrom(addr.Addr(), 0)]
			}
			if !found {
				i = len(out.Servers)
				index[addr] = i
				out.Servers = append(out.Servers, api.Server{Address: registry.ServerName(addr), Leaving: true})
			}
			count(&out.Servers[i], counters[key][addr])
		}
	}
	return out
}

func count(s *api.Server, c ipvs.Counters) {
	s.Connections += c.Active
	s.Traffic.Connections += c.Connections
	s.Traffic.PacketsIn += c.PacketsIn
	s.Traffic.PacketsOut += c.PacketsOut
	s.Traffic.BytesIn += c.BytesIn
	s.Traffic.BytesOut += c.BytesOut
}

// Warnings lists what is wrong now: at most two lines for each service, and
// one for each fault in etcd's records or the kernel.
func (f *Farm) Warnings() (list []diag.Warning) {
	v, applied := f.view.Get(), f.balancer.Status()
	for _, s := range v.services {
		name, vip := s.Config.Name, s.Config.VIP
		if err := applied.Services[name]; err != nil {
			list = append(list, diag.Warning{
				Code: diag.IPVSUnavailable, VIP: vip, Message: fmt.Sprintf("this node cannot balance service %s: %v", name, err),
			})
		}
		if w, ok := s.warning(); ok {
			w.VIP, w.Fix = vip, "see vipctl server list "+name
			list = append(list, w)
		}
	}
	if i := slices.IndexFunc(v.lists, func(l serverList) bool { return l.lacksSelf }); i >= 0 {
		list = append(list, diag.Warning{
			Code: diag.NodeAddressUnknown, Fix: "set peer_address",
			Message: fmt.Sprintf("this node has no address to be a server of service %s at", v.lists[i].config.Name),
		})
	}
	for _, why := range v.skipped {
		list = append(list, diag.Warning{Code: diag.ServerRecordSkipped, Message: why, Fix: "correct or delete the record in etcd"})
	}
	for _, problem := range applied.Problems {
		list = append(list, diag.Warning{Code: diag.IPVSProblem, Message: problem})
	}
	return list
}

func (s Service) warning() (diag.Warning, bool) {
	if !s.Up() && !s.Checking {
		return diag.Warning{Code: diag.ServiceDown, Message: s.shortfall()}, true
	}
	var down []Server
	for _, server := range s.Servers {
		if server.use == dead && !server.Drained {
			down = append(down, server)
		}
	}
	if len(down) == 0 {
		return diag.Warning{}, false
	}
	message := fmt.Sprintf("service %s: server %s is down (%s)", s.Config.Name, registry.ServerName(down[0].Address), down[0].Health.Reason)
	if len(down) > 1 {
		message += fmt.Sprintf(", and %d more", len(down)-1)
	}
	return diag.Warning{Code: diag.ServerDown, Message: message}, true
}
