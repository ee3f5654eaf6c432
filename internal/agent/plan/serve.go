package plan

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/record"
)

const (
	// An anycast address stays while the routers take its withdrawal in.
	anycastLinger = time.Second
	// A lapsed quorum is often back at once, so its connections are not reset until then.
	lapseLinger = 2 * time.Second
	// plumbRetry is how long a VIP that could not be plumbed is left to others.
	plumbRetry = 5 * time.Second

	// causeFit is why an anycast VIP is taken up.
	causeFit record.Cause = "fit"
)

// Progress is what the election allows, and how far the host has got with the last Desired.
type Progress struct {
	Holds   []elect.Hold
	Changes []elect.Change // since the last Serve

	Fenced []elect.Hold // as the fence has them, which may be newer; none while it is broken
	Closed []netip.Addr // no longer held, and still in the fence
	Fence  error

	Addresses plumbing.Snapshot
	NAT       plumbing.SourceNAT
	Relays    plumbing.Relays
	Routed    map[string]bool // by VIP: its routes and rules have been tried, and not yet removed
	Balancing map[string]bool // by VIP: IPVS has yet to get its services
	Prepared  map[string]bool // by VIP: its before_announce has ended
}

// Desired is the whole state that the host should be in.
type Desired struct {
	Addresses    []plumbing.Address
	Translations []plumbing.Translation
	Relays       []plumbing.Relay
	Routed       []*config.VIP                    // those whose routes and rules the host should have
	Hooks        []Hook                           // in the order in which the hooks are to hear of them
	Announce     map[config.Method][]announce.VIP // without Open
	Forget       []netip.Addr                     // closed addresses that need the fence no more
	Anycast      []elect.Change                   // those taken up or given up just now
}

// served is one VIP that this host answers for.
type served struct {
	*vip
	term      uint64
	cause     record.Cause
	addresses []plumbing.Address
	restored  uint64 // how often its addresses have been put back
	epoch     uint64
	placed    bool // every address is on its link
	hooked    bool // the hooks have heard of this hold
	announced bool
	cleared   map[netip.Addr]bool // those of its addresses that no other host had
	contested bool                // another host answers too
	adopted   uint64              // the term in which the last process announced it, if it did
	presumed  bool                // no other node has served it since this one did, so a provider still sends it here
}

type plumbFailure struct {
	err   error
	until time.Time
}

// Serve works out how the host answers for what it holds. The election has moved the
// fence already; then come the address, its routes, IPVS, before_announce and the announcement.
func (s *State) Serve(now time.Time, p Progress) (d Desired) {
	for _, c := range p.Changes {
		if c.Held {
			s.causes[c.VIP] = c.Cause
			delete(s.losses, c.VIP)
		} else {
			delete(s.causes, c.VIP)
			s.losses[c.VIP] = c.Here
			s.release(now, c.VIP, c.Cause)
		}
	}
	wanted := s.wantedHolds(p)
	for name, v := range s.served {
		if _, ok := wanted[name]; !ok {
			if s.release(now, name, s.dismissal(name)); v.Config.Anycast {
				d.Anycast = append(d.Anycast, elect.Change{VIP: name, Cause: v.cause})
			}
		}
	}
	s.relay(now, p, &d)
	waited := s.waiting
	s.waiting = map[string]*diag.Reason{}
	for name, hold := range wanted {
		if s.awaitsRelay(now, name) {
			continue
		}
		// The loop hears of holds late: one may have ended, and left the fence, before it learns that it began.
		if v, fenced := s.vips[name], elect.FindHold(p.Fenced, name); v.Config.Anycast || fenced.VIP == name && slices.Equal(hold.Addresses, fenced.Addresses) {
			s.admit(now, v, hold, &d)
			s.stale = s.stale || s.waiting[name] != nil && waited[name] == nil
		}
	}

	order := slices.SortedFunc(maps.Values(s.served), func(a, b *served) int { return cmp.Compare(a.Config.Name, b.Config.Name) })
	for _, v := range order {
		s.checkPlacement(now, v, p)
		s.checkRouting(v, p)
		d.Addresses = append(d.Addresses, v.addresses...)
		for _, a := range v.addresses {
			if v.translatesTo(a) {
				d.Translations = append(d.Translations, plumbing.Translation{Sources: v.Config.SNATSources, Addr: a.Prefix.Addr(), Link: a.Link})
				if link := a.Virtual(); link != "" {
					d.Translations = append(d.Translations, plumbing.Translation{Sources: v.Config.SNATSources, Addr: a.Prefix.Addr(), Link: link})
				}
			}
		}
	}
	s.depart(now, p, &d)
	s.route(p, &d)
	s.changeRoles(&d)
	d.Announce = map[config.Method][]announce.VIP{}
	for _, v := range order {
		s.announce(v, p, &d)
	}
	return d
}

// wantedHolds returns the election's holds that have an address or need none, and one for each anycast VIP that is fit.
func (s *State) wantedHolds(p Progress) map[string]elect.Hold {
	wanted := map[string]elect.Hold{}
	for _, h := range p.Holds {
		if v := s.vips[h.VIP]; v != nil && !v.Config.Anycast && (len(h.Addresses) > 0 || v.Config.HooksOnly) && p.Fence == nil && !h.Lingering && !v.barred {
			wanted[h.VIP] = h
		}
	}
	for name, v := range s.vips {
		// With graceful restart, the route must be there before the session opens.
		if v.Config.Anycast && s.barrier(v) == nil && (v.Unfit == nil || v.mute) {
			wanted[name] = elect.Hold{VIP: name, Addresses: v.Addresses}
		}
	}
	return wanted
}

func (s *State) admit(now time.Time, v *vip, hold elect.Hold, d *Desired) {
	s.yield(now, v)
	cleared, obstacle := s.clear(now, v, hold)
	if obstacle != nil {
		s.waiting[hold.VIP] = obstacle
	}
	if cleared == nil {
		return
	}
	held := s.served[hold.VIP]
	if held == nil {
		s.epoch++
		held = &served{cause: s.causes[hold.VIP], epoch: s.epoch}
		held.presumed = held.cause == record.Restarted || s.lastServer[hold.VIP] == s.cfg.Node
		if s.served[hold.VIP] = held; v.Config.Anycast {
			held.cause = causeFit
			d.Anycast = append(d.Anycast, elect.Change{VIP: hold.VIP, Held: true, Cause: causeFit})
		}
	}
	held.cleared = cleared
	held.vip, held.term, held.addresses = v, hold.Term, make([]plumbing.Address, 0, len(hold.Addresses))
	for _, addr := range hold.Addresses {
		if address, ok := v.placed[addr]; ok && cleared[addr] {
			held.addresses = append(held.addresses, address)
		}
	}
}

// translatesTo reports whether a may be the source of forwarded traffic. No router would pass on a link-local one.
func (v *served) translatesTo(a plumbing.Address) bool {
	return len(v.Config.SNATSources) > 0 && !plumbing.NeedsZone(a.Prefix.Addr())
}

// checkPlacement notes whether a VIP's addresses are in place, and steps aside if one cannot be.
func (s *State) checkPlacement(now time.Time, v *served, p Progress) {
	var restored uint64
	v.placed = len(v.addresses) > 0 || v.Config.HooksOnly
	for _, address := range v.addresses {
		at := p.Addresses.Of(address)
		v.placed, restored = v.placed && at.Placed, restored+at.Restored
		if v.translatesTo(address) && p.NAT.Err == nil {
			v.placed = v.placed && p.NAT.Ready[address.Prefix.Addr()] // or the first flows would miss the rule
		}
		if name := v.Config.Name; at.Err != nil && v.Unfit == nil && !now.Before(s.failures[name].until) {
			s.failures[name], s.stale = plumbFailure{at.Err, now.Add(plumbRetry)}, true
		}
	}
	if restored != v.restored {
		s.epoch++
		v.restored, v.epoch = restored, s.epoch
	}
}
