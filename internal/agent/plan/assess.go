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

// Host is all that bears on which VIPs this host could hold.
type Host struct {
	Config      *config.Config // with the VIPs added at run time
	PeerAddress netip.AddrPort
	EtcdFull    bool
	Fence       error                          // why the fence does not work
	Checks      map[string]Check               // and the services that some VIP wants, by their names there
	Definitions map[string]string              // config.Definitions
	Addresses   map[string][]Address           // by VIP, wherever they come from
	Services    map[string]*diag.Reason        // by VIP: what its services have against it
	Announcers  map[config.Method]*diag.Reason // why each can announce nothing
	Health      map[config.Method]announce.Health
	Probed      map[announce.Address]announce.Verdict
	Reach       map[string]announce.Reach // by link
	Proven      string                    // the link that carries both etcd and the beats, if one does
	Ports       map[string]plumbing.Port  // the links of the VIPs with linger
	OwnServer   map[string]bool           // by VIP: this host is a server to which IPVS sends its packets as they are
}

// Check is a health.Result.
type Check struct {
	Passing bool
	Known   bool
	Since   time.Time
	AsOf    time.Time
	Reason  string
	Code    diag.Code
}

// Address is one of a VIP's addresses, with its link or why it has none.
// A link-local one has its link even if it is unusable there.
type Address struct {
	Prefix   netip.Prefix
	Link     string
	Label    string
	MAC      config.MAC // a virtual one, or zero
	Unusable *diag.Reason
}

// Assessment is what follows from the Host.
type Assessment struct {
	Wants    *elect.Wants                  // for the election; nil if they are as before
	Probe    []announce.Address            // to ask the link about
	Links    []string                      // to try for a dead port
	Zones    []string                      // the links that have link-local addresses, for the fence to be ready for
	Virtual  map[netip.Addr]plumbing.Group // the link of each address with a virtual MAC, for the fence too
	Refused  []netip.Addr                  // those of VIPs with accept = false, in order, likewise
	Peers    []netip.Addr                  // the other nodes, to ask there
	Doubt    time.Time                     // results older than this are to be renewed at once
	Expected []string                      // the checks whose role is vacant, and may come to this node
	Changed  map[string]*diag.Reason       // by VIP: its new reason, or nil if it has become fit
}

// vip is one VIP as this host stands towards it.
type vip struct {
	*elect.Want
	placed    map[netip.Addr]plumbing.Address // by the zoned address, as in Addresses
	virtual   map[netip.Addr]plumbing.Address // those of placed that have a virtual MAC
	usable    []Address                       // what those were made from, if all of it is usable,
	anycast   bool                            // and with this
	mute      bool                            // it is unfit only because none of its announcers can announce
	undecided bool                            // it is unfit only for want of a first result
	failing   []string                        // of its require and want
	ports     map[netip.Addr]plumbing.Port    // nil unless it can linger here
	probed    bool
	links     []string
	deaf      string // one of those on which nothing at all arrives
	results   []result

	definitions []string      // of its exclusive checks
	barred      bool          // one of them fails, so it is not served here even while it is held
	unconfirmed *diag.Warning // one of them is silent, and presumed to pass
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

	s.verdicts, s.health, s.unconfirmed = h.Probed, h.Health, nil
	s.noteRefusals(now)

	out := Assessment{Peers: s.peers, Doubt: s.contest.doubt, Changed: map[string]*diag.Reason{}, Virtual: map[netip.Addr]plumbing.Group{}}
	wants := elect.Wants{Failover: h.Config.Failover, Address: h.PeerAddress, EtcdFull: h.EtcdFull, Drained: s.drain != nil, VIPs: map[string]*elect.Want{}}
	linkLocals := findLinkLocals(h.Addresses)
	out.Zones = linkLocals.links()
	for name, rules := range h.Config.VIPs {
		was := cmp.Or(old[name], unseen)
		v := place(rules, h.Addresses[name], was)
		linkLocals.relate(v)
		s.adopt(v)
		if v.ports = portsFor(v, h); rules.Referee != nil && !h.Config.StandsAlone() {
			v.Link, v.Contenders = v.placed[v.Addresses[0]].Link, h.Config.Contenders(rules)
		}
		for addr, at := range v.virtual {
			out.Virtual[addr] = at.Group()
		}
		if rules.OnlyRoutes {
			out.Refused = append(out.Refused, v.Addresses...)
		}
		asked := s.toProbe(now, v)
		out.Probe, v.probed = append(out.Probe, asked...), len(asked) > 0
		if !h.Config.StandsAlone() && rules.Allows(h.Config.Node) {
			v.links = linksToTry(v, h.Proven)
		}
		for _, link := range v.links {
			if out.Links = append(out.Links, link); h.Reach[link].Deaf {
				v.deaf = link
			}
		}
		v.results, v.Yield = s.results(now, v, was, h), s.contest.yields[name]
		if held := s.served[name]; held != nil && v.result(record.WantAnybody).faults < was.result(record.WantAnybody).faults {
			s.epoch++ // what was announced into a dead port was lost
			held.epoch = s.epoch
		}
		if v.Unfit = s.unfit(now, v, h, asked); v.Unfit == nil {
			v.Unfit = muteness(rules, h.Announcers)
			v.mute = v.Unfit != nil
		}
		if out.Expected = append(out.Expected, s.weighExclusive(v, h)...); v.unconfirmed != nil {
			s.unconfirmed = append(s.unconfirmed, name)
		}
		v.undecided, v.failing = s.undecided(now, v, h), failing(rules, h.Checks)
		if v.settle(was.Want, now) {
			out.Changed[name] = v.Unfit
		}
		if s.vips[name] = v; !rules.Anycast {
			wants.VIPs[name] = v.Want
		}
	}
	s.resumed = Checkpoint{}
	slices.Sort(s.unconfirmed)
	slices.SortFunc(out.Refused, netip.Addr.Compare)
	slices.Sort(out.Links)
	out.Links = slices.Compact(out.Links)
	if was := s.wants; wants.Failover != was.Failover || wants.Address != was.Address || wants.EtcdFull != was.EtcdFull ||
		wants.Drained != was.Drained || !maps.Equal(wants.VIPs, was.VIPs) {
		s.wants, out.Wants = wants, &wants
	}
	return out
}

// place notes the link of each of a VIP's addresses. One whose link has failed
// makes the VIP unfit but keeps the link that it had, because a holder stays
// while nobody can succeed it.
func place(rules *config.VIP, addresses []Address, was *vip) *vip {
	if was.usable != nil && was.anycast == rules.Anycast && slices.Equal(was.usable, addresses) {
		return &vip{Want: &elect.Want{Config: rules, Addresses: was.Addresses}, placed: was.placed, virtual: was.virtual, usable: was.usable, anycast: was.anycast}
	}
	v := &vip{Want: &elect.Want{Config: rules}, placed: make(map[netip.Addr]plumbing.Address, len(addresses))}
	if !slices.ContainsFunc(addresses, func(a Address) bool { return a.Unusable != nil }) {
		v.usable, v.anycast = slices.Clone(addresses), rules.Anycast
	}
	for _, a := range addresses {
		addr := plumbing.Zoned(a.Prefix.Addr(), a.Link)
		if a.Unusable != nil && mayGainRoute(rules, a, addresses) {
			a.Unusable = nil
		}
		v.Addresses, v.Unfit = append(v.Addresses, addr), cmp.Or(v.Unfit, a.Unusable)
		if a.Unusable != nil && (a.Unusable.Code == diag.HostAddress || plumbing.NeedsZone(addr) && a.Link == "") {
			v.HostOwned, a.Link = append(v.HostOwned, addr), ""
		} else if a.Unusable != nil {
			a.Link = was.placed[addr].Link
		}
		if a.Link != "" {
			v.put(addr, plumbing.Address{Prefix: a.Prefix, Link: a.Link, Label: a.Label, MAC: a.MAC, Anycast: rules.Anycast})
		}
	}
	return v
}

func (v *vip) put(addr netip.Addr, at plumbing.Address) {
	if v.placed[addr] = at; at.Group() == 0 {
		return
	}
	if v.virtual == nil {
		v.virtual = map[netip.Addr]plumbing.Address{}
	}
	v.virtual[addr] = at
}

// mayGainRoute reports whether a lacks only a route that holding the VIP may bring:
// with another of its addresses or, on a link that never had one, by its routes, a hook or a provider.
func mayGainRoute(rules *config.VIP, a Address, all []Address) bool {
	switch code := a.Unusable.Code; {
	case code != diag.NoRoute && code != diag.SubnetLost:
		return false
	case code == diag.NoRoute && (len(rules.BeforeAnnounce)+len(rules.OnAcquire)+len(rules.Routes) > 0 || slices.Contains(rules.Announce, config.AnnounceExec)):
		return true
	}
	return slices.ContainsFunc(all, func(b Address) bool {
		return b.Link == a.Link && !b.Prefix.IsSingleIP() && b.Prefix.Contains(a.Prefix.Addr())
	})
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
	if old != nil && old.Config == v.Config && was == v.Unfit && old.Link == v.Link && slices.Equal(old.Contenders, v.Contenders) &&
		slices.Equal(old.Addresses, v.Addresses) &&
		slices.Equal(old.HostOwned, v.HostOwned) && maps.Equal(old.Yield, v.Yield) && maps.EqualFunc(old.Beside, v.Beside, maps.Equal) {
		v.Want = old
	}
	return v.Unfit != was
}
