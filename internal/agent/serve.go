package agent

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/vipd-project/vipd/internal/agent/plan"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/notify"
	"github.com/vipd-project/vipd/internal/record"
)

const (
	// An anycast address stays while the routers take its withdrawal in.
	anycastLinger = time.Second
	// A lapsed quorum is often back at once. Removing the address, which the
	// fence has silenced anyway, would reset its connections.
	lapseLinger = 2 * time.Second
	// plumbRetry is how long a VIP that could not be plumbed is left to others.
	plumbRetry = 5 * time.Second

	// reasonFit is why an anycast VIP is taken up.
	reasonFit record.Cause = "fit"
)

// serving is what this host answers for.
type serving struct {
	vips       map[string]*served
	causes     map[string]record.Cause        // why each hold began
	departing  map[plumbing.Address]time.Time // released, and plumbed until then
	failures   map[string]plumbFailure
	notices    []notice
	plumbed    []plumbing.Address
	announcing map[config.Method]bool
	epoch      uint64
}

func newServing() serving {
	return serving{
		vips: map[string]*served{}, causes: map[string]record.Cause{}, departing: map[plumbing.Address]time.Time{},
		failures: map[string]plumbFailure{}, announcing: map[config.Method]bool{},
	}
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
	announced bool
}

type plumbFailure struct {
	err   error
	until time.Time
}

func (s *served) addrs() []netip.Addr {
	addrs := make([]netip.Addr, len(s.addresses))
	for i, address := range s.addresses {
		addrs[i] = address.Prefix.Addr()
	}
	return addrs
}

func (a *Agent) event(s *served) notify.Event {
	return notify.Event{VIP: s.Config, Node: a.cfg.Node, Addresses: s.addrs(), Term: s.term, Reason: string(s.cause)}
}

func (s *serving) lastDeparture() (last time.Time) {
	for address, until := range s.departing {
		if address.Anycast && until.After(last) {
			last = until
		}
	}
	return last
}

// noteChanges logs what the election did, and ends the serving of what it released.
func (a *Agent) noteChanges(changes []elect.Change) {
	for _, c := range changes {
		args := []any{"vip", c.VIP, "term", c.Term, "why", c.Cause}
		if c.Detail != "" {
			args = append(args, "detail", c.Detail)
		}
		if c.Held {
			a.serving.causes[c.VIP] = c.Cause
			a.published.count(c.Cause)
			a.log.Info("acquired", args...)
		} else {
			delete(a.serving.causes, c.VIP)
			a.release(c.VIP, c.Cause)
			a.log.Info("released", args...)
		}
	}
}

func (a *Agent) release(name string, cause record.Cause) {
	s := a.serving.vips[name]
	if s == nil {
		return
	}
	delete(a.serving.vips, name)
	s.cause = cause
	a.serving.notices = append(a.serving.notices, notice{a.event(s), time.Now().Add(noticeLimit)})
	for _, address := range s.addresses {
		if address.Anycast {
			a.serving.departing[address] = time.Now().Add(anycastLinger)
		} else if cause == record.QuorumLapsed {
			a.serving.departing[address] = time.Now().Add(lapseLinger)
		}
	}
}

// serve makes the host answer for what it holds. The election has moved the
// fence already; then come the address, IPVS, the announcement and the hooks.
func (a *Agent) serve() {
	wanted := a.wantedHolds()
	for name, s := range a.serving.vips {
		if _, ok := wanted[name]; !ok {
			a.dismiss(s)
		}
	}
	for name, hold := range wanted {
		if v := a.vips[name]; v.Config.Anycast || a.guard.covers(hold) { // otherwise newer holds are on their way
			a.admit(v, hold)
		}
	}
	state := a.plumb()
	a.translate()
	a.balance()
	for _, s := range a.serving.vips {
		a.checkPlacement(s, state)
	}
	a.giveNotices(state)
	a.announce(state)
	a.awaitNotices()
	a.sweepFence(state)
	a.prober.SetServed(a.serving.plumbed)
}

// wantedHolds returns the election's holds that have an address, and one for each anycast VIP that is fit.
func (a *Agent) wantedHolds() map[string]elect.Hold {
	wanted := map[string]elect.Hold{}
	for _, h := range a.holds {
		if v := a.vips[h.VIP]; v != nil && !v.Config.Anycast && len(h.Addresses) > 0 && a.guard.Err() == nil {
			wanted[h.VIP] = h
		}
	}
	for name, v := range a.vips {
		if !v.Config.Anycast || len(v.Addresses) == 0 {
			continue
		}
		// With graceful restart, the route must be there before the session opens.
		if unfit := a.anycastUnfit(v); unfit == nil || unfit.Code == diag.NoBGPSession {
			wanted[name] = elect.Hold{VIP: name, Addresses: v.Addresses}
		}
	}
	return wanted
}

// dismiss releases a VIP for a reason that is not the election's.
func (a *Agent) dismiss(s *served) {
	name := s.Config.Name
	cause := plan.Dismissal(cmp.Or(a.vips[name], unseen).Want, a.drain, a.stopping)
	a.release(name, cause)
	if s.Config.Anycast {
		a.log.Info("released", "vip", name, "why", cause)
	}
}

func (a *Agent) admit(v *vip, hold elect.Hold) {
	s := a.serving.vips[hold.VIP]
	if s == nil {
		a.serving.epoch++
		s = &served{cause: a.serving.causes[hold.VIP], epoch: a.serving.epoch}
		a.serving.vips[hold.VIP] = s
		if v.Config.Anycast {
			s.cause = reasonFit
			a.log.Info("acquired", "vip", hold.VIP, "why", s.cause)
		}
	}
	s.vip, s.term, s.addresses = v, hold.Term, nil
	for _, addr := range hold.Addresses {
		if address, ok := v.placed[addr]; ok {
			s.addresses = append(s.addresses, address)
		}
	}
}
