package service

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/ipvs"
)

// keys returns where a service listens.
func (l serverList) keys() (keys []ipvs.Key) {
	for _, addr := range l.addresses {
		if mark := l.config.FWMark; mark != 0 {
			if key := ipvs.MarkKey(mark, addr); !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
		for _, port := range l.config.Ports {
			keys = append(keys, ipvs.Key{Protocol: l.config.Protocol, Address: netip.AddrPortFrom(addr, port)})
		}
	}
	return keys
}

// inKernel reports whether this node keeps the service in IPVS.
func (l serverList) inKernel() bool { return !l.config.NoBalancer && l.role != ineligible }

// behind returns a server's address in one of its service's listeners, if it is in that one.
func behind(key ipvs.Key, server netip.AddrPort) (netip.AddrPort, bool) {
	return netip.AddrPortFrom(server.Addr(), cmp.Or(server.Port(), key.Address.Port())), server.Addr().Is6() == key.Is6()
}

// table turns decisions, one for each list, into what the kernel should
// have. own holds this host's addresses.
func table(all []serverList, decided []Service, settings config.IPVS, own map[netip.Addr]bool) ipvs.Table {
	t := ipvs.Table{Services: map[ipvs.Key]ipvs.Service{}, Timeouts: settings.Timeouts}
	for i, l := range all {
		// A node that is sent packets addressed to a VIP must take them in whether
		// it holds or not, and unless it holds must never balance them again.
		servesItself := func(v6 bool) bool {
			return keepsPacket(l.config) && l.config.VIP != "" && slices.ContainsFunc(l.members, func(m member) bool {
				return own[m.Address.Addr()] && m.Address.Addr().Is6() == v6
			})
		}
		for _, addr := range l.addresses {
			if servesItself(addr.Is6()) {
				t.Local = append(t.Local, addr)
			}
		}
		if !l.inKernel() {
			continue
		}
		for _, key := range l.keys() {
			service := ipvs.Service{
				Config: l.config, Partial: l.partial, Passive: l.role == standby && servesItself(key.Is6()),
			}
			service.Servers = kernelServers(key, decided[i].Servers, service.Passive, own)
			t.Services[key] = service
			if settings.Sync != nil {
				t.Sync.Sync = *settings.Sync
				t.Sync.Master = t.Sync.Master || l.role == active
				t.Sync.Backup = t.Sync.Backup || l.role == standby || l.config.VIP == ""
			}
		}
	}
	slices.SortFunc(t.Local, netip.Addr.Compare)
	t.Local = slices.Compact(t.Local)
	return t
}

func kernelServers(key ipvs.Key, servers []Server, passive bool, own map[netip.Addr]bool) map[netip.AddrPort]ipvs.Server {
	out := make(map[netip.AddrPort]ipvs.Server, len(servers))
	for _, s := range servers {
		addr, ok := behind(key, s.Address)
		if !ok {
			continue
		}
		server := ipvs.Server{Weight: s.Weight, MaxConnections: s.MaxConnections, Local: own[addr.Addr()]}
		switch {
		case passive && server.Local: // the holder decides whether this node gets traffic
		case s.use == dead:
			server.State = ipvs.Dead
		case s.use == undecided:
			server.State = ipvs.Undecided
		case s.use == unused:
			continue
		}
		out[addr] = server
	}
	return out
}
