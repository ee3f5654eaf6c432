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
)

// Host is all that bears on which VIPs this host could hold.
type Host struct {
	Config      *config.Config // with the VIPs added at run time
	PeerAddress netip.AddrPort
	EtcdFull    bool
	Fence       error // why the fence does not work
	Checks      map[string]Check
	Addresses   map[string][]Address              // by VIP, wherever they come from
	Services    map[string]*diag.Reason           // by VIP: what its services have against it
	Announcers  map[config.Method]*diag.Reason    // why each can announce nothing
	Probed      map[announce.Address]*diag.Reason // those asked about: why each is not free
}

// Check is a health.Result.
type Check struct {
	Passing bool
	Known   bool
	Since   time.Time
	Reason  string
}

// Address is one of a VIP's addresses, with its link or why it has none.
type Address struct {
	Prefix   netip.Prefix
	Link     string
	Unusable *diag.Reason
}

// Assessment is what follows from the Host.
type Assessment struct {
	Wants   *elect.Wants            // for the election; nil if they are as before
	Probe   []announce.Address      // to ask the link about
	Changed map[string]*diag.Reason // by VIP: its new reason, or nil if it has become fit
}

// vip is one VIP as this host stands towards it.
type vip struct {
	*elect.Want
	placed map[netip.Addr]plumbing.Address
	mute   bool // it is unfit only because none of its announcers can announce
}

// unseen stands for a VIP before it was added, or after it was removed.
var unseen = &vip{}

// Assess works out which VIPs this host could hold.
func (s *State) Assess(now time.Time, h Host) Assessment {
	old := s.vips
	if h.Config != s.cfg {
		s.ports = portsOf(h.Config)
	}
	s.cfg, s.vips, s.assessed, s.stale = h.Config, make(map[string]*vip, len(old)), now, false
	maps.DeleteFunc(s.failures, func(_ string, f plumbFailure) bool { return !now.Before(f.until) })

	out := Assessment{Changed: map[string]*diag.Reason{}}
	wants := elect.Wants{Failover: h.Config.Failover, Address: h.PeerAddress, EtcdFull: h.EtcdFull, VIPs: map[string]*elect.Want{}}
	for name, rules := range h.Config.VIPs {
		was := cmp.Or(old[name], unseen)
		v := place(rules, h.Addresses[name], was)
		asked := s.toProbe(v)
		out.Probe = append(out.Probe, asked...)
		if v.Unfit = s.unfit(v, h, asked); v.Unfit == nil {
			v.Unfit = muteness(rules, h.Announcers)
			v.mute = v.Unfit != nil
		}
		if v.settle(was.Want, now) {
			out.Changed[name] = v.Unfit
		}
		if s.vips[name] = v; !rules.Anycast {
			wants.VIPs[name] = v.Want
		}
	}
	if was := s.wants; wants.Failover != was.Failover || wants.Address != was.Address || wants.EtcdFull != was.EtcdFull || !maps.Equal(wants.VIPs, was.VIPs) {
		s.wants, out.Wants = wants, &wants
	}
	return out
}

// place notes the link of each of a VIP's addresses. One whose link has failed
// makes the VIP unfit but keeps the link that it had, because a holder stays
// while nobody can succeed it.
func place(rules *config.VIP, addresses []Address, was *vip) *vip {
	v := &vip{Want: &elect.Want{Config: rules}, placed: make(map[netip.Addr]plumbing.Address, len(addresses))}
	for _, a := range addresses {
		addr := a.Prefix.Addr()
		v.Addresses, v.Unfit = append(v.Addresses, addr), cmp.Or(v.Unfit, a.Unusable)
		if a.Unusable != nil && a.Unusable.Code != diag.HostAddress {
			a.Link = was.placed[addr].Link
		}
		if a.Link != "" {
			v.placed[addr] = plumbing.Address{Prefix: a.Prefix, Link: a.Link, Anycast: rules.Anycast}
		}
	}
	return v
}

// toProbe lists the addresses of a placed VIP that only the link can tell to be free.
func (s *State) toProbe(v *vip) (addresses []announce.Address) {
	if !s.cfg.StandsAlone() || !slices.ContainsFunc(v.Config.Announce, config.Method.OnLink) || v.Unfit != nil && !s.Serves(v.Config.Name) {
		return nil
	}
	for _, addr := range v.Addresses {
		if at, ok := v.placed[addr]; ok {
			addresses = append(addresses, announce.Address{Addr: addr, Link: at.Link})
		}
	}
	return addresses
}

// settle dates v's reason, and reports whether it differs from that of old, which
// may be nil. Where nothing at all has changed it takes old back, so that comparing
// pointers shows whether the election need hear of it.
func (v *vip) settle(old *elect.Want, now time.Time) (changed bool) {
	var was *diag.Reason
	if old != nil {
		was = old.Unfit
	}
	if is := v.Unfit; is != nil && was != nil && is.Code == was.Code && is.Text == was.Text {
		v.Unfit = was
	} else if is != nil && is.Since.IsZero() {
		v.Unfit = &diag.Reason{Code: is.Code, Text: is.Text, Since: now}
	}
	if old != nil && old.Config == v.Config && was == v.Unfit && slices.Equal(old.Addresses, v.Addresses) {
		v.Want = old
	}
	return v.Unfit != was
}
