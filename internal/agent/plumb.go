package agent

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/netif/plumbing"
)

// plumb hands over the list of addresses, and returns how they stand after that.
func (a *Agent) plumb() plumbing.Snapshot {
	var want []plumbing.Address
	for _, name := range slices.Sorted(maps.Keys(a.serving.vips)) {
		want = append(want, a.serving.vips[name].addresses...)
	}
	if departing := a.serving.departing; len(departing) > 0 {
		held := make(map[netip.Addr]bool, len(want))
		for _, address := range want {
			held[address.Prefix.Addr()] = true
		}
		maps.DeleteFunc(departing, func(address plumbing.Address, until time.Time) bool {
			return held[address.Prefix.Addr()] || !a.pending(until) || !address.Anycast && a.guard.Err() != nil
		})
		want = append(want, slices.SortedFunc(maps.Keys(departing), func(x, y plumbing.Address) int { return x.Prefix.Compare(y.Prefix) })...)
	}
	if !slices.Equal(want, a.serving.plumbed) {
		a.serving.plumbed = want
		a.addresses.Set(want)
	}
	return a.addresses.Snapshot()
}

// checkPlacement notes whether a VIP's addresses are in place, and steps aside if one cannot be.
func (a *Agent) checkPlacement(s *served, state plumbing.Snapshot) {
	var restored uint64
	s.placed = len(s.addresses) > 0
	for _, address := range s.addresses {
		p := state.Of(address)
		s.placed, restored = s.placed && p.Placed, restored+p.Restored
		if len(s.Config.SNATSources) > 0 && a.snat != nil && a.snat.Snapshot().Err == nil {
			s.placed = s.placed && a.snat.Snapshot().Ready[address.Prefix.Addr()] // or the first flows would miss the rule
		}
		if name := s.Config.Name; p.Err != nil && s.Unfit == nil && !a.pending(a.serving.failures[name].until) {
			a.serving.failures[name] = plumbFailure{p.Err, time.Now().Add(plumbRetry)}
			a.inbox.ask(assessing)()
		}
	}
	if restored != s.restored {
		a.serving.epoch++
		s.restored, s.epoch = restored, a.serving.epoch
	}
}

// sweepFence drops the rules of released addresses that are gone, or have become anycast.
func (a *Agent) sweepFence(state plumbing.Snapshot) {
	anycast := map[netip.Addr]bool{}
	for _, address := range a.serving.plumbed {
		if address.Anycast {
			anycast[address.Prefix.Addr()] = state.Of(address).Placed
		}
	}
	a.guard.sweep(func(addr netip.Addr) bool {
		return !anycast[addr] && (state.Lingers(addr) || a.snat != nil && a.snat.Snapshot().InUse[addr])
	})
}
