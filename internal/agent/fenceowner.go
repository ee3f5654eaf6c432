package agent

import (
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/netif/fence"
)

const forgetAgain = 10 * time.Millisecond

type syncer interface {
	Sync([]fence.Hold) error
	Behind() bool
}

// fenceOwner shares the fence between the election, which opens and closes it,
// and the loop, which knows when an address is gone and needs none.
type fenceOwner struct {
	fence syncer
	log   *slog.Logger
	inbox *inbox
	state atomic.Pointer[fenceState]

	mu     sync.Mutex // held while the kernel is written to
	holds  []elect.Hold
	closed map[netip.Addr]bool
	list   []fence.Hold
}

// fenceState is what the kernel was last given. Nothing changes it.
type fenceState struct {
	open   []elect.Hold // none while the fence is broken
	closed []netip.Addr // no longer held, and perhaps still on a link
	behind bool         // some addresses are not yet in open
	err    error
}

func newFenceOwner(f syncer, log *slog.Logger, loop *inbox) *fenceOwner {
	o := &fenceOwner{fence: f, log: log, inbox: loop, closed: map[netip.Addr]bool{}}
	o.state.Store(&fenceState{})
	return o
}

func (o *fenceOwner) Allow(holds []elect.Hold) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !slices.EqualFunc(holds, o.holds, func(a, b elect.Hold) bool { return slices.Equal(a.Addresses, b.Addresses) }) {
		for _, h := range o.holds {
			for _, addr := range h.Addresses {
				o.closed[addr] = true
			}
		}
		for _, h := range holds {
			for _, addr := range h.Addresses {
				delete(o.closed, addr)
			}
		}
	}
	o.holds = holds
	return o.sync()
}

func (o *fenceOwner) Err() error { return o.state.Load().err }

func (o *fenceOwner) Behind() bool { return o.state.Load().behind }

// forget drops the rules of those addresses, if they are still closed: a step at a time, so that renewals come between.
func (o *fenceOwner) forget(addrs []netip.Addr) {
	if len(addrs) == 0 {
		return
	}
	if !o.mu.TryLock() { // the loop has releases to see to while the kernel keeps the election waiting
		time.AfterFunc(forgetAgain, o.inbox.ask(serving))
		return
	}
	defer o.mu.Unlock()
	for _, addr := range addrs[:min(len(addrs), fence.Step)] {
		delete(o.closed, addr)
	}
	if _ = o.sync(); len(addrs) > fence.Step { // the error is kept in state
		time.AfterFunc(forgetAgain, o.inbox.ask(serving))
	}
}

func (o *fenceOwner) sync() error {
	next := &fenceState{open: o.holds, closed: slices.Collect(maps.Keys(o.closed))}
	o.list = o.list[:0]
	for _, h := range o.holds {
		for _, addr := range h.Addresses {
			o.list = append(o.list, fence.Hold{Addr: addr, Until: h.Until, Muted: h.Lingering})
		}
	}
	for _, addr := range next.closed {
		o.list = append(o.list, fence.Hold{Addr: addr})
	}
	if next.err = o.fence.Sync(o.list); next.err != nil {
		next.open = nil
	} else if next.behind = o.fence.Behind(); next.behind {
		next.open = stillOpen(o.state.Load().open, o.holds)
	}
	if was := o.state.Swap(next); (was.err == nil) != (next.err == nil) {
		o.log.Warn("the fence changed state", "working", next.err == nil, "err", next.err)
		o.inbox.ask(assessing)()
	} else if was.behind && !next.behind {
		o.inbox.ask(serving)()
	}
	if len(o.list) == 0 {
		return nil // with no address on a link, a broken fence lets nothing through
	}
	return next.err
}

// stillOpen returns holds with only the addresses that each had before, since the kernel may not yet guard the others.
func stillOpen(was, holds []elect.Hold) (open []elect.Hold) {
	for _, h := range holds {
		old := elect.FindHold(was, h.VIP)
		if old.VIP == "" {
			continue
		}
		if !slices.Equal(old.Addresses, h.Addresses) {
			had := make(map[netip.Addr]bool, len(old.Addresses))
			for _, addr := range old.Addresses {
				had[addr] = true
			}
			if h.Addresses = slices.DeleteFunc(slices.Clone(h.Addresses), func(addr netip.Addr) bool { return !had[addr] }); len(h.Addresses) == 0 {
				continue
			}
		}
		open = append(open, h)
	}
	return open
}
