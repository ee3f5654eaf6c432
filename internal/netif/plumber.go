package netif

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/netlink"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
)

// An entry is a wanted address.
type entry struct {
	plumbing.Address
	plumbing.Placement
	at      linkAddr // where it was last put; zero if never
	link    link     // as it was when last looked at
	covered bool     // by a subnet of the host's, when it was put
	due     time.Time
}

// plumber does the work of [Addresses], on one goroutine.
type plumber struct {
	log      *slog.Logger
	conn     *netlink.Conn
	lookups  *netlink.Conn // for asking while conn is in use
	resetter *resetter
	outlast  func(time.Duration) error
	host     *host
	stale    bool      // host must be read again
	retry    time.Time // after a failure that concerns no one entry

	leadEvery time.Duration

	// held are the fenced addresses, each from when it is first put on a link until no copy of it is left.
	held map[netip.Addr]bool

	entries   []*entry
	leaving   map[linkAddr]bool // true once its connections have been reset
	suspended map[linkAddr]bool // true once its connections are owed a reset
	resetting bool
	resetDone chan resetRound
}

func openPlumber(log *slog.Logger, outlast func(time.Duration) error) (_ *plumber, err error) {
	p := &plumber{log: log, outlast: outlast, leadEvery: leadEvery, held: map[netip.Addr]bool{}, leaving: map[linkAddr]bool{}, suspended: map[linkAddr]bool{}, resetDone: make(chan resetRound, 1)}
	var opened kernel.Closers
	defer opened.CloseOn(&err)
	if p.conn, err = opened.Add(kernel.DialRoute()); err != nil {
		return nil, err
	}
	if p.lookups, err = opened.Add(kernel.DialRoute()); err != nil {
		return nil, err
	}
	if p.host, err = readHost(p.conn, nil); err != nil {
		return nil, err
	}
	p.resetter, err = openResetter()
	return p, err
}

func (p *plumber) close() {
	_, _ = p.conn.Close(), p.lookups.Close()
	p.resetter.close()
}

// take makes want the list of entries. It leaves the kernel to work.
func (p *plumber) take(want []plumbing.Address) {
	old := make(map[plumbing.Address]*entry, len(p.entries))
	for _, e := range p.entries {
		old[e.Address] = e
	}
	p.entries = p.entries[:0]
	listed := make(map[netip.Addr]bool, len(want))
	suspended := map[netip.Addr]bool{}
	for _, a := range want {
		if a.Suspended {
			suspended[a.Zoned()] = true
		}
		if a.Suspended || listed[a.Zoned()] {
			continue
		}
		listed[a.Zoned()] = true
		e := old[a]
		if e == nil {
			e = &entry{Address: a}
		}
		delete(old, a)
		p.entries = append(p.entries, e)
	}
	replaced := map[netip.Addr]*entry{}
	for _, e := range old {
		if addr := e.Zoned(); suspended[addr] && !listed[addr] && e.at.index != 0 {
			p.suspend(e.at)
		} else {
			p.dismiss(e.at)
			replaced[addr] = e
		}
	}
	for _, e := range p.entries {
		if was := replaced[e.Zoned()]; was != nil && was.MAC != e.MAC {
			e.at = was.at // it then counts as put back, and the neighbours hear of the new MAC
		}
	}
	p.endSuspensions(suspended, listed)
}

// adopt takes a list whose addresses another plumber has put. Each is renewed at once.
func (p *plumber) adopt(placed []plumbing.Address) {
	p.take(placed)
	for _, e := range p.entries {
		l, err := p.host.home(e.Address)
		if at := (linkAddr{e.Prefix, l.index}); err == nil && p.host.ours[at] != unmarked {
			e.at, e.link, e.covered, e.Placed = at, l, p.host.covered(at), true
		}
		if !e.Anycast {
			p.held[e.Zoned()] = true
		}
	}
	p.stale = true // a copy of one is no longer the host's own
}

func (p *plumber) dismiss(at linkAddr) {
	if p.host.ours[at] != unmarked {
		p.leaving[at] = false
	}
}

// work does what is due, calling report as soon as there is news.
func (p *plumber) work(now time.Time, report func()) {
	defer report()
	p.retry = time.Time{}
	justRead := p.stale
	err := p.review()
	if err == nil && !p.place(now, report) && !justRead {
		// The event that explains the failure may still be on its way.
		p.stale = true
		if err = p.review(); err == nil {
			p.place(now, report)
		}
	}
	if len(p.leaving)+len(p.suspended) > 0 {
		report()
		err = errors.Join(err, p.removeReset())
		p.startReset()
	}
	// Strays go after ours are back, so that the address is never missing.
	err = errors.Join(err, p.removeEmptyHomes(), p.letGo(), p.host.removeStrays(p.conn, anyStray), p.stepBack())
	if err != nil {
		p.log.Error("cannot update addresses", "err", err)
		p.retry = now.Add(retryAfter)
	}
}

// review reads the kernel's state if it is stale, and checks each entry against it.
func (p *plumber) review() error {
	if !p.stale {
		return nil
	}
	h, err := readHost(p.conn, p.held)
	if err != nil {
		return err
	}
	p.host, p.stale = h, false
	maps.DeleteFunc(p.leaving, func(at linkAddr, _ bool) bool { return h.ours[at] == unmarked })
	p.findMarkedStrays()
	h.logStrays(p.log)
	lost := 0
	for _, e := range p.entries {
		if e.Placed && h.adopt(e.at, markOf(e.Address)) {
			e.due = time.Time{}
		}
		l, err := h.home(e.Address)
		switch {
		case !e.Placed:
			e.due = time.Time{}
		case errors.Is(err, errUnmade) && h.ours[e.at] != unmarked: // a renewal mends it
			e.due = time.Time{}
			e.Restored++
		case err != nil, l.index != e.at.index, h.ours[e.at] == unmarked, h.usurps(e.at),
			!e.Prefix.IsSingleIP() && h.covered(e.at) != e.covered:
			e.Placed, e.due = false, time.Time{}
			p.dismiss(e.at)
			lost++
		case l.carrier && (!e.link.carrier || l.hardware != e.link.hardware || l.carrierChanges != e.link.carrierChanges):
			e.Restored++
		}
		e.link = l
	}
	if lost > 0 {
		p.log.Warn("putting addresses back", "count", lost, "why", "they or their link were removed or changed")
	}
	return nil
}

// nextDue is when there will be work, or zero for never.
func (p *plumber) nextDue() time.Time {
	if !p.retry.IsZero() || len(p.entries) == 0 {
		return p.retry
	}
	first := slices.MinFunc(p.entries, func(a, b *entry) int { return a.due.Compare(b.due) })
	return cmp.Or(first.due, time.Now()) // an entry's zero means at once
}

func (p *plumber) snapshot() plumbing.Snapshot {
	s := plumbing.Snapshot{Placements: make(map[plumbing.Address]plumbing.Placement, len(p.entries)), Wanted: make(map[netip.Addr]bool, len(p.entries)+len(p.leaving))}
	s.Held = maps.Clone(p.held)
	for addr := range p.held {
		s.Wanted[addr] = false
	}
	for _, off := range []map[linkAddr]bool{p.leaving, p.suspended} {
		for at := range off {
			s.Wanted[p.host.zoned(at)] = false
		}
	}
	for _, e := range p.entries {
		s.Placements[e.Address], s.Wanted[e.Zoned()] = e.Placement, true
	}
	return s
}
