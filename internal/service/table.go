package service

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/ipvs"
)

// keys returns where a service listens.
func (r roster) keys() (keys []ipvs.Key) {
	for _, addr := range r.addresses {
		if mark := r.config.FWMark; mark != 0 {
			if key := ipvs.MarkKey(mark, addr); !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
		for _, port := range r.config.Ports {
			keys = append(keys, ipvs.Key{Protocol: r.config.Protocol, Address: netip.AddrPortFrom(addr, port)})
		}
	}
	return keys
}

// inKernel reports whether this node keeps the service in IPVS.
func (r roster) inKernel() bool { return !r.config.NoBalancer && r.stance != barred }

// behind returns a server's address in one of its service's listeners, if it is in that one.
func behind(key ipvs.Key, server netip.AddrPort) (netip.AddrPort, bool) {
	return netip.AddrPortFrom(server.Addr(), cmp.Or(server.Port(), key.Address.Port())), server.Addr().Is6() == key.Is6()
}

// table turns decisions, one for each roster, into what the kernel should
// have. own holds this host's addresses.
func table(all []roster, decided []Service, sync *config.Sync, own map[netip.Addr]bool) ipvs.Table {
	t := ipvs.Table{Services: map[ipvs.Key]ipvs.Service{}}
	for i, r := range all {
		// A node that is sent packets addressed to a VIP must take them in whether
		// it holds or not, and unless it holds must never balance them again.
		servesItself := func(v6 bool) bool {
			return keepsPacket(r.config) && r.config.VIP != "" && slices.ContainsFunc(r.members, func(m member) bool {
				return own[m.Address.Addr()] && m.Address.Addr().Is6() == v6
			})
		}
		for _, addr := range r.addresses {
			if servesItself(addr.Is6()) {
				t.Local = append(t.Local, addr)
			}
		}
		if !r.inKernel() {
			continue
		}
		for _, key := range r.keys() {
			service := ipvs.Service{
				Config: r.config, Partial: r.partial, Passive: r.stance == standby && servesItself(key.Is6()),
			}
			service.Servers = kernelServers(key, decided[i].Servers, service.Passive, own)
			t.Services[key] = service
			if sync != nil {
				t.Sync.Sync = *sync
				t.Sync.Master = t.Sync.Master || r.stance == active
				t.Sync.Backup = t.Sync.Backup || r.stance == standby || r.config.VIP == ""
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
