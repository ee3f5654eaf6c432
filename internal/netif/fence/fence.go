// Package fence has the kernel silence each address at a deadline, whatever
// becomes of the daemon.
package fence

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"

	"github.com/mdlayher/netlink"

	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// Hold lets an address answer until a deadline.
type Hold struct {
	Addr  netip.Addr
	Until clock.Instant // in the past: guarded, and closed
}

// Fence has the kernel silence addresses at their deadlines. A closed address
// receives nothing, and sends nothing but TCP resets.
type Fence struct {
	log    *slog.Logger
	route  *netlink.Conn
	events *netlink.Conn
	now    func() clock.Instant

	mu     sync.Mutex
	nft    *kernel.NFT
	holds  []Hold
	rules  *ruleset
	broken bool // the kernel's rules may differ from rules
}

// Open sets up an empty fence in place of any that a dead daemon left,
// having first removed the addresses behind that one. The caller holds the [netif.Lock].
func Open(log *slog.Logger) (_ *Fence, err error) {
	f := &Fence{log: log, now: clock.Now}
	var opened kernel.Closers
	defer opened.CloseOn(&err)
	if f.route, err = opened.Add(kernel.DialRoute()); err != nil {
		return nil, err
	}
	if f.nft, err = kernel.OpenNFT(); err != nil {
		return nil, err
	}
	opened = append(opened, f.nft.Close)
	if f.events, err = opened.Add(f.nft.Events()); err != nil {
		return nil, err
	}
	if err := sweep(f.log, f.route, f.nft, false); err != nil {
		return nil, err
	}
	return f, f.rebuild()
}

// Sync makes holds the exact list of guarded addresses. List an address from
// before it is plumbed until after it is removed; of two holds on one address
// the earlier counts. List none of the host's own: a sweep removes what is listed.
//
// Once Sync has returned nil, each address falls silent no later than its Until.
// It may do so early, or never open, by two ticks of the kernel's timer and the
// time that the write takes. After an error each keeps at most the later of its
// old and new deadlines, and the next Sync starts afresh.
func (f *Fence) Sync(holds []Hold) error {
	for _, h := range holds {
		if !plain(h.Addr) {
			return fmt.Errorf("cannot fence %q: not a plain IPv4 or IPv6 address", h.Addr)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.holds = append(f.holds[:0], holds...)
	if !f.broken && f.rules.sync(f.holds, f.now) == nil {
		return nil
	}
	return f.rebuild()
}

func plain(addr netip.Addr) bool { return addr.IsValid() && !addr.Is4In6() && addr.Zone() == "" }

// Run rebuilds the fence whenever another program changes it, until ctx ends.
// From Linux 6.9 none can.
func (f *Fence) Run(ctx context.Context) error {
	return kernel.Watch(ctx, f.events, kernel.Concerns(tableName), func() {
		f.mu.Lock()
		err := f.rebuild()
		f.mu.Unlock()
		if err != nil {
			f.log.Error("cannot rebuild the fence", "err", err)
			return
		}
		f.log.Warn("rebuilt the fence", "why", "another program changed the nftables ruleset")
	})
}

// rebuild makes new tables beside the old and deletes the old last, so that
// where those are intact there is no outage and no address goes unguarded.
func (f *Fence) rebuild() error {
	f.broken = true
	name, old := tableName, spareTableName
	if f.rules != nil && f.rules.name == name {
		name, old = old, name
	}
	next := newRuleset(f.nft, name)
	if err := next.sync(f.holds, f.now); err != nil {
		return err
	}
	next.attach()
	if err := f.nft.Commit(); err != nil {
		return err
	}
	f.rules = next
	f.nft.DiscardTables(tablesNamed(old))
	err := f.nft.Commit()
	f.broken = err != nil
	return err
}

// Close removes the fence, and before it any address that still needs one; if
// one will not go, the fence stays. Call it after Run has returned.
func (f *Fence) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.events.Close() // Run, if it ran, has done so
	return errors.Join(sweep(f.log, f.route, f.nft, false), f.nft.Close(), f.route.Close())
}

// Cleanup removes the addresses and rules that a dead daemon left in this
// network namespace. The caller holds the [netif.Lock].
func Cleanup(log *slog.Logger) error {
	route, err := kernel.DialRoute()
	if err != nil {
		return err
	}
	defer route.Close()
	n, err := kernel.OpenNFT()
	if err != nil {
		return err
	}
	return errors.Join(sweep(log, route, n, true), n.Close())
}

// sweep removes the addresses, and only then the rules: the other order would
// let those addresses answer again.
func sweep(log *slog.Logger, route *netlink.Conn, n *kernel.NFT, anycast bool) error {
	guarded, err := readGuarded(n)
	if err != nil {
		return err
	}
	if err := netif.Sweep(log, route, n, guarded, anycast); err != nil {
		return err
	}
	n.DiscardTables(append(tablesNamed(tableName), tablesNamed(spareTableName)...))
	return n.Commit()
}
