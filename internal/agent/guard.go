package agent

import (
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/netif/fence"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

type syncer interface{ Sync([]fence.Hold) error }

// guard shares the fence between the election, which opens and closes it, and
// the loop, which knows when an address is gone and needs none.
type guard struct {
	fence   syncer
	log     *slog.Logger
	changed func() // when the fence fails, or works again

	open    atomic.Pointer[[]elect.Hold] // what the kernel allows, by name
	failure atomic.Pointer[error]

	mu     sync.Mutex
	holds  []elect.Hold
	closed map[netip.Addr]bool // no longer held, and perhaps still on a link
	list   []fence.Hold
}

func newGuard(fence syncer, log *slog.Logger, changed func()) *guard {
	g := &guard{fence: fence, log: log, changed: changed, closed: map[netip.Addr]bool{}}
	g.open.Store(new([]elect.Hold))
	g.failure.Store(new(error))
	return g
}

// allow returns nil once this host answers for no more than holds.
func (g *guard) Allow(holds []elect.Hold) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.EqualFunc(holds, g.holds, sameAddresses) {
		for _, h := range g.holds {
			for _, addr := range h.Addresses {
				g.closed[addr] = true
			}
		}
		for _, h := range holds {
			for _, addr := range h.Addresses {
				delete(g.closed, addr)
			}
		}
	} else if g.Err() == nil && slices.EqualFunc(holds, g.holds, func(a, b elect.Hold) bool { return a.Until == b.Until }) {
		return nil
	}
	g.holds = holds
	return g.sync()
}

func sameAddresses(a, b elect.Hold) bool {
	x, y := a.Addresses, b.Addresses
	return a.VIP == b.VIP && len(x) == len(y) && (len(x) == 0 || &x[0] == &y[0] || slices.Equal(x, y))
}

// sweep drops the rules of closed addresses that are no longer needed.
func (g *guard) sweep(needed func(netip.Addr) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := len(g.closed)
	maps.DeleteFunc(g.closed, func(addr netip.Addr, _ bool) bool { return !needed(addr) })
	if len(g.closed) < before {
		_ = g.sync() // kept in failure
	}
}

func (g *guard) sync() error {
	g.list = g.list[:0]
	for _, h := range g.holds {
		for _, addr := range h.Addresses {
			g.list = append(g.list, fence.Hold{Addr: addr, Until: h.Until})
		}
	}
	for addr := range g.closed {
		g.list = append(g.list, fence.Hold{Addr: addr})
	}
	err, holds := g.fence.Sync(g.list), g.holds
	if err != nil {
		holds = nil
	}
	g.open.Store(&holds)
	if (*g.failure.Swap(&err) == nil) != (err == nil) {
		g.log.Warn("the fence changed state", "working", err == nil, "err", err)
		g.changed()
	}
	if len(g.list) == 0 {
		return nil // with no address on a link, a broken fence lets nothing through
	}
	return err
}

// err returns why the fence does not work, if it does not.
func (g *guard) Err() error { return *g.failure.Load() }

// isOpen reports whether the kernel lets a VIP answer at this instant.
func (g *guard) isOpen(vip string) bool { return clock.Now() < g.hold(vip).Until }

// covers reports whether a hold's addresses are in the fence, where they then
// stay until sweep. The loop hears of holds late: one may have ended,
// and its rules been swept, before the loop learns that it began.
func (g *guard) covers(h elect.Hold) bool { return sameAddresses(h, g.hold(h.VIP)) }

func (g *guard) hold(vip string) elect.Hold {
	holds := *g.open.Load()
	i, found := slices.BinarySearchFunc(holds, vip, func(h elect.Hold, name string) int { return strings.Compare(h.VIP, name) })
	if !found {
		return elect.Hold{}
	}
	return holds[i]
}
