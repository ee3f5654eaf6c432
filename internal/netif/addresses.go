package netif

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/sys/wake"
)

// Address is an address to be plumbed.
type Address struct {
	Prefix  netip.Prefix // host bits are kept
	Link    string
	Anycast bool // has no fence, so may outlast a restart of the daemon
}

// Placement is how an address stands.
type Placement struct {
	Placed bool
	// Restored rises each time that the network should hear of the address
	// again: it was put back, or its link's carrier or hardware address changed.
	Restored uint64
	Err      error // why it is not placed; tried again each second
}

// Snapshot is the state of all addresses at one moment.
type Snapshot struct {
	placements map[Address]Placement
	wanted     map[netip.Addr]bool // false: on its way out
	asked      map[netip.Addr]bool // by the last Set, which may not have been taken up
}

// Of returns how a stands: the zero Placement until a Set with it is taken up.
func (s Snapshot) Of(a Address) Placement { return s.placements[a] }

// Lingers reports whether addr is on a link, or may yet be put on one without
// another Set. While it does, it needs the fence.
func (s Snapshot) Lingers(addr netip.Addr) bool {
	_, present := s.wanted[addr]
	return present || s.asked[addr]
}

// Leaving reports whether addr is no longer asked for, but not yet gone.
func (s Snapshot) Leaving(addr netip.Addr) bool { return s.Lingers(addr) && !s.asked[addr] }

// Addresses keeps a list of addresses on their links. Before it removes one it
// resets the address's local TCP connections, so that idle clients learn of it.
type Addresses struct {
	changed func()
	events  *netlink.Conn
	wake    wake.Signal
	stale   atomic.Bool // the kernel's state must be read again

	// These are Run's own.
	plumber  *plumber
	reported Snapshot
	tookUp   bool // since the last report

	mu       sync.Mutex
	want     []Address
	asked    map[netip.Addr]bool // want's addresses
	fresh    bool                // want has not been taken up
	snapshot Snapshot
}

// OpenAddresses returns an Addresses with an empty list. Run calls changed,
// which must not block, when there is a new snapshot.
func OpenAddresses(log *slog.Logger, changed func()) (_ *Addresses, err error) {
	a := &Addresses{changed: changed, wake: wake.NewSignal()}
	var opened closers
	defer opened.closeOn(&err)
	if a.events, err = opened.add(dialRouteEvents(true)); err != nil {
		return nil, err
	}
	a.plumber, err = openPlumber(log)
	return a, err
}

// Set makes want the exact list. It never blocks.
func (a *Addresses) Set(want []Address) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if slices.Equal(a.want, want) {
		return
	}
	a.want, a.asked, a.fresh = slices.Clone(want), make(map[netip.Addr]bool, len(want)), true
	for _, address := range want {
		a.asked[address.Prefix.Addr()] = true
	}
	a.wake.Send()
}

// Snapshot returns the present state.
func (a *Addresses) Snapshot() Snapshot {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.snapshot
	s.asked = a.asked
	return s
}

// Run does the work until ctx ends, then removes the addresses.
func (a *Addresses) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return watch(ctx, a.events, a.isNews, func() {
			a.stale.Store(true)
			a.wake.Send()
		})
	})
	group.Go(func() error {
		defer a.plumber.close()
		a.loop(ctx)
		err := a.plumber.removeAll()
		a.publish()
		return err
	})
	return group.Wait()
}

// isNews passes over the removals that we asked for.
func (a *Addresses) isNews(m syscall.NetlinkMessage) bool {
	if m.Header.Type != unix.RTM_DELADDR {
		return true
	}
	at, mark := parseAddress(m.Data)
	return mark == unmarked || a.Snapshot().wanted[at.prefix.Addr()]
}

func (a *Addresses) loop(ctx context.Context) {
	p := a.plumber
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.wake:
		case <-due:
		case spots := <-p.resetDone:
			p.endReset(spots)
		}
		if a.stale.Swap(false) {
			p.stale = true
		}
		a.takeUp()
		p.work(time.Now(), a.publish)
		due = nil
		if next := p.nextDue(); !next.IsZero() {
			due = time.After(time.Until(next))
		}
	}
}

// takeUp hands a new list to the plumber and renews the snapshot under one
// lock, so that no snapshot can miss an address that is about to be added.
func (a *Addresses) takeUp() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.fresh {
		a.fresh, a.tookUp = false, true
		a.plumber.take(a.want)
		a.snapshot = a.plumber.snapshot()
	}
}

func (a *Addresses) publish() {
	s := a.plumber.snapshot()
	a.mu.Lock()
	a.snapshot = s
	a.mu.Unlock()
	if !maps.Equal(s.placements, a.reported.placements) || !maps.Equal(s.wanted, a.reported.wanted) || a.tookUp {
		a.reported, a.tookUp = s, false
		a.changed()
	}
}
