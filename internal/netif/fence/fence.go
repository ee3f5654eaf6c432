// Package fence has the kernel silence each address at a deadline, whatever
// becomes of the daemon.
package fence

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// tendEvery is the longest time between looks at the rules, and how long they
// stay in the packet path with nothing to guard.
const tendEvery = time.Second

const buildAttempts = 3

// Step is the most addresses that one Sync opens. Each costs a command, and no deadline can be renewed meanwhile.
const Step = 512

// Hold lets an address answer until a deadline.
type Hold struct {
	Addr  netip.Addr    // with a zone, on the link of that name only
	Until clock.Instant // in the past: guarded, and closed
	// Muted lets its traffic through, but neither ARP nor neighbour discovery.
	Muted bool
}

// Fence has the kernel silence addresses at their deadlines. A closed address
// receives nothing, and sends nothing but TCP resets.
type Fence struct {
	log   *slog.Logger
	route *netlink.Conn
	now   func() clock.Instant
	due   *clock.Alarm

	// These are apart from mu, so that plumbing seldom waits for a renewal.
	configured atomic.Pointer[settings]
	outlasts   atomic.Int64 // the instant at which the longest-lived address ends
	ends       atomic.Int64 // the instant until which it guards with no more tending

	mu       sync.Mutex
	nft      *kernel.NFT
	control  *kernel.Control
	given    []Hold
	twins    twins
	holds    []Hold        // those given, and their twins
	lastUsed clock.Instant // when there were last any
	rules    *ruleset
	broken   bool // the kernel's rules may differ from rules
}

type settings struct {
	timing
	Links
}

// Links is what the fence needs to know of the host's links.
type Links struct {
	// Zones are those that zones may name. Listing one spares the first hold with it a rebuild.
	Zones []string
	// Virtual has the link of each address with a virtual MAC. Such a link is silent unless one of its addresses is open.
	Virtual map[netip.Addr]plumbing.Group
	// Refused are the addresses, in order, that only route: nothing on the host receives or sends at one.
	Refused []netip.Addr
}

// Open sets up an empty fence in place of any that a dead daemon left,
// having first removed the addresses behind that one. The caller holds the [netif.Lock].
func Open(log *slog.Logger) (*Fence, error) {
	f, err := dial(log)
	if err != nil {
		return nil, err
	}
	if err = sweep(f.log, f.route, f.nft, false); err != nil {
		return nil, errors.Join(netif.BlameKernel(err), f.hangUp())
	}
	if err = f.rebuild(nil); err != nil {
		return nil, errors.Join(netif.BlameKernel(err), f.Close())
	}
	return f, nil
}

func dial(log *slog.Logger) (_ *Fence, err error) {
	f := &Fence{log: log, now: clock.Now}
	f.Configure(time.Second, Links{})
	var opened kernel.Closers
	defer opened.CloseOn(&err)
	if f.route, err = opened.Add(kernel.DialRoute()); err != nil {
		return nil, err
	}
	if f.nft, err = kernel.OpenNFT(); err != nil {
		return nil, err
	}
	opened = append(opened, f.nft.Close)
	if f.due, err = clock.NewAlarm(); err != nil {
		return nil, err
	}
	opened = append(opened, f.due.Close)
	if f.control, err = kernel.OpenControl(f.nft); err != nil {
		return nil, err
	}
	return f, nil
}

// Configure fits the fence's margins to failover, and tells it of the links. It never blocks.
func (f *Fence) Configure(failover time.Duration, links Links) {
	old := f.configured.Swap(&settings{timing{shortest: timeouts()[0] + firstSlack, stall: min(stallTicks*tick(), failover/8), lead: failover / 8}, links})
	if old != nil && (!maps.Equal(old.Virtual, links.Virtual) || !slices.Equal(old.Refused, links.Refused)) {
		f.tendIn(0)
	}
}

// Sync makes holds the exact list of guarded addresses. List an address from
// before it is plumbed until after it is removed; of two holds on one address
// the earlier counts. List none of the host's own: a sweep removes what is listed.
//
// Once Sync has returned nil, each address falls silent no later than its Until,
// but one that is new to the list may be plumbed only once Behind is false.
// While Run runs, an address falls silent only a few ticks of the kernel's timer early, or an
// eighth of failover if others stay open. After an error each keeps at most the
// later of its old and new deadlines, and the next Sync starts afresh.
func (f *Fence) Sync(holds []Hold) error {
	for _, h := range holds {
		if a := h.Addr; !a.IsValid() || a.Is4In6() || a.Zone() != "" && !a.IsLinkLocalUnicast() {
			return fmt.Errorf("cannot fence %q: not an IPv4 or IPv6 address of a link", a)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.given)+len(holds) > 0 {
		f.lastUsed = f.now()
	}
	f.given = append(f.given[:0], holds...)
	return f.tend()
}

// Behind reports that the last Sync left addresses for the next to open.
func (f *Fence) Behind() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.rules.behind
}

// Outlast has the fence guard its addresses for longer than lifetime from now,
// even if the daemon dies. Only one goroutine may call it.
func (f *Fence) Outlast(lifetime time.Duration) error {
	then := f.now().Add(lifetime)
	f.outlasts.Store(max(f.outlasts.Load(), int64(then)))
	if clock.Instant(f.ends.Load()) >= then.Add(lifeMargin) {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.tend()
}

// Run tends the fence between calls of Sync, until ctx ends.
func (f *Fence) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = f.due.Close() })()
	for f.due.Wait() {
		f.mu.Lock()
		failedBefore := f.broken
		err := f.tend()
		f.mu.Unlock()
		if err != nil && !failedBefore {
			f.log.Error("cannot rebuild the fence", "err", err)
		}
	}
	return nil
}

func (f *Fence) tendIn(d time.Duration) { f.due.Set(clock.Now().Add(d)) }

// tend makes the kernel match the holds, by a rebuild if nothing less will.
func (f *Fence) tend() error {
	f.holds, f.twins = f.twins.double(f.given, f.configured.Load().Virtual)
	links, failedBefore := f.links(), f.broken
	var fault error
	if !f.broken && slices.Equal(links, f.rules.links) && slices.Equal(f.configured.Load().refused(), f.rules.refused) {
		if fault = f.rules.check(); fault == nil {
			fault = f.follow(f.rules)
		}
		if fault == nil {
			return nil
		}
	}
	err := f.rebuild(links)
	if err != nil {
		f.ends.Store(0)
		f.tendIn(tendEvery)
	} else if fault != nil && !failedBefore {
		f.log.Warn("rebuilt the fence", "why", fault)
	}
	return err
}

// links returns those that have a scope, and after them any others that need one.
func (f *Fence) links() []string {
	links := slices.Clip(f.rules.links)
	need := func(link string) {
		if link != "" && !slices.Contains(links, link) {
			links = append(links, link)
		}
	}
	configured := f.configured.Load()
	for _, link := range configured.Zones {
		need(link)
	}
	for addr, group := range configured.Virtual {
		if addr.Zone() != "" {
			need(group.Link())
		}
	}
	for _, h := range f.holds {
		need(h.Addr.Zone())
	}
	return links
}

func (f *Fence) follow(r *ruleset) (err error) {
	now, again := f.now(), never
	if len(f.holds) == 0 && len(r.members) == 0 && now >= f.lastUsed.Add(tendEvery) {
		err = r.hook(false)
	} else {
		again, err = r.sync(f.holds, max(clock.Instant(f.outlasts.Load()), now.Add(netif.ShortestLifetime)), f.configured.Load(), f.now)
	}
	if err != nil {
		return err
	}
	f.ends.Store(int64(r.ends()))
	f.tendIn(min(again.Sub(f.now()), tendEvery))
	return nil
}

// rebuild builds again if another program changes the tables meanwhile, as a firewall that starts beside us does.
func (f *Fence) rebuild(links []string) (err error) {
	for range buildAttempts {
		if err = f.build(links); !errors.Is(err, kernel.ErrChanged) && !errors.Is(err, unix.ENOENT) {
			break
		}
	}
	f.broken = err != nil
	return err
}

// build makes new tables beside the old and deletes the old last, so that
// where those are intact there is no outage and no address goes unguarded.
func (f *Fence) build(links []string) error {
	name, old := tableName, spareTableName
	if f.rules != nil && f.rules.name == name {
		name, old = old, name
	}
	f.ends.Store(0)
	f.lastUsed = f.now() // so that even empty tables are shown to take commands
	if err := netif.ReadyLoopback(f.log, f.route); err != nil {
		return err
	}
	next := newRuleset(f.nft, f.control, name, links, f.configured.Load().refused())
	if err := f.follow(next); err != nil {
		return err
	}
	f.rules = next
	return next.replace(old)
}

// Close removes the fence, and before it any address that still needs one; if
// one will not go, the fence stays. Call it after Run has returned.
func (f *Fence) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return errors.Join(sweep(f.log, f.route, f.nft, false), f.hangUp())
}

func (f *Fence) hangUp() error {
	_ = f.due.Close() // Run may have done so
	return errors.Join(f.control.Close(), f.nft.Close(), f.route.Close())
}
