package ipvs

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
)

// shBuckets is the size of the sh scheduler's table. The kernel gives each server in turn as many buckets as its
// weight until the table is full, so large weights starve the last servers.
const shBuckets = 256

// scaled returns the service with weights that its scheduler can follow.
func (s Service) scaled() Service {
	if s.Config == nil || s.Config.Scheduler != "sh" { // a service that is being removed has no Config
		return s
	}
	var addrs []netip.AddrPort
	var total, divisor uint64
	for addr, server := range s.Servers {
		if server.State != Dead && server.Weight > 0 {
			addrs, total, divisor = append(addrs, addr), total+uint64(server.Weight), gcd(divisor, uint64(server.Weight))
		}
	}
	s.Servers = maps.Clone(s.Servers)
	set := func(addr netip.AddrPort, weight uint64) {
		server := s.Servers[addr]
		server.Weight = uint32(weight)
		s.Servers[addr] = server
	}
	// Small weights go round many times, and so come out nearly right. Equal ones then also keep their clients while one drains.
	if total <= divisor*max(shBuckets/8, uint64(len(addrs))) {
		for _, addr := range addrs {
			set(addr, uint64(s.Servers[addr].Weight)/divisor)
		}
		return s
	}
	// From the lightest up, each takes its share of what is left.
	slices.SortFunc(addrs, func(a, b netip.AddrPort) int {
		return cmp.Or(cmp.Compare(s.Servers[a].Weight, s.Servers[b].Weight), a.Compare(b))
	})
	left := uint64(shBuckets)
	for _, addr := range addrs {
		weight := uint64(s.Servers[addr].Weight)
		share := max(1, (left*weight+total/2)/total)
		set(addr, share)
		left, total = left-min(left, share), total-weight
	}
	return s
}

func gcd(a, b uint64) uint64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
