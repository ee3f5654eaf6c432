package fence

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// In the kernel a gate is a chain with two slots, each a pair of sets:
//
//	meta mark & 0 @gate1_timer0  meta mark & 0 @gate1_armed0  return
//	meta mark & 0 @gate1_timer1  meta mark & 0 @gate1_armed1  return
//	drop
//
// A timeout counts from whenever the kernel gets it, so a pause before the write
// would lengthen the hold. A refresh therefore disarms the idle slot and starts
// its timer, reads the clock, and arms the slot only if the timer ends in time.
// The other slot carries the traffic meanwhile.
//
// Slots are switched by set elements because any new rule with a lookup makes
// the kernel validate the whole table, walking every address.

const (
	// firstSlack is the time first allowed for starting the timers.
	firstSlack = time.Millisecond
	// timerAttempts bounds the tries on a machine that keeps pausing us.
	timerAttempts = 8
	// longestTimer stands for "for ever", without overflowing.
	longestTimer = 100 * 365 * 24 * time.Hour
	// gatesAtOnce is how many gates' timers fit in one transaction.
	gatesAtOnce = 8
)

// tick is the kernel's timer period, rounded up to the milliseconds that
// timeouts are given in. The kernel rounds a timeout down to whole ticks, and
// Linux 6.1 takes zero ticks to mean for ever.
var tick = sync.OnceValue(func() time.Duration {
	var period unix.Timespec
	if err := unix.ClockGetres(unix.CLOCK_MONOTONIC_COARSE, &period); err != nil {
		return 10 * time.Millisecond // HZ=100, the slowest
	}
	return (time.Duration(period.Nano()) + time.Millisecond - 1).Truncate(time.Millisecond)
})

// timeout returns the timer that ends by until if it is started by start, or
// zero if the kernel has none so short.
func timeout(start, until clock.Instant) time.Duration {
	d := min(until.Sub(start), longestTimer).Truncate(time.Millisecond)
	if d < tick() {
		return 0
	}
	return d
}

// slotKey is the one element of a slot's sets, and loadSlotKey a way of
// producing it that nft can print and read back.
var (
	slotKey     = []byte{0, 0, 0, 0}
	loadSlotKey = slices.Concat([]expr.Any{&expr.Meta{Key: expr.MetaKeyMARK, Register: 1}}, kernel.Mask(slotKey...))
)

func (g *gate) name() string { return fmt.Sprintf("gate%d", g.id) }

func (g *gate) timer(t *nftables.Table, slot int) *nftables.Set {
	return &nftables.Set{Table: t, Name: fmt.Sprintf("gate%d_timer%d", g.id, slot), KeyType: nftables.TypeMark, HasTimeout: true}
}

func (g *gate) armed(t *nftables.Table, slot int) *nftables.Set {
	return &nftables.Set{Table: t, Name: fmt.Sprintf("gate%d_armed%d", g.id, slot), KeyType: nftables.TypeMark}
}

func (r *ruleset) createGate(g *gate) {
	for _, t := range r.tables {
		chain := &nftables.Chain{Table: t, Name: g.name()}
		r.nft.AddChain(chain)
		for slot := range 2 {
			r.nft.AddSet(g.timer(t, slot))
			r.nft.AddSet(g.armed(t, slot))
		}
		// The first again, for a packet that is between the two when they switch.
		for _, slot := range []int{0, 1, 0} {
			// In this order, a packet that sees a new timer also sees it disarmed.
			r.nft.AddRule(chain, loadSlotKey, kernel.Lookup(g.timer(t, slot)), loadSlotKey, kernel.Lookup(g.armed(t, slot)), kernel.Verdict(expr.VerdictReturn, ""))
		}
		r.nft.AddRule(chain, kernel.Verdict(expr.VerdictDrop, ""))
	}
}

func (r *ruleset) destroyGate(g *gate) {
	for _, t := range r.tables {
		r.nft.One(func(c *nftables.Conn) { c.DelChain(&nftables.Chain{Table: t, Name: g.name()}) })
		for slot := range 2 {
			r.nft.One(func(c *nftables.Conn) { c.DelSet(g.timer(t, slot)) })
			r.nft.One(func(c *nftables.Conn) { c.DelSet(g.armed(t, slot)) })
		}
	}
}

func (r *ruleset) closeGate(g *gate) {
	for _, t := range r.tables {
		for slot := range 2 {
			r.nft.FlushSet(g.armed(t, slot))
		}
	}
	g.until = 0
}

// setGates gives each gate the deadline that it wants. It leaves the last step
// queued, to share a transaction with whatever comes next.
func (r *ruleset) setGates(gates []*gate, now func() clock.Instant) error {
	for some := range slices.Chunk(gates, gatesAtOnce) {
		if err := r.startTimers(some, now); err != nil {
			return err
		}
		for _, g := range some {
			r.switchSlots(g)
		}
	}
	return nil
}

// startTimers starts each gate's idle timer so that it ends by the deadline, or
// leaves it empty if too little time is left.
func (r *ruleset) startTimers(gates []*gate, now func() clock.Instant) error {
	if err := r.nft.Commit(); err != nil { // what is queued may be slow
		return err
	}
	slack := firstSlack
	for range timerAttempts {
		began := now()
		for _, g := range gates {
			for _, t := range r.tables {
				timer := g.timer(t, 1-g.live)
				r.nft.FlushSet(g.armed(t, 1-g.live))
				r.nft.FlushSet(timer) // adding again would not restart it, and deleting fails once it has ended
				if d := timeout(began.Add(slack), g.want); d > 0 {
					r.nft.AddElements(timer, nftables.SetElement{Key: slotKey, Timeout: d})
				}
			}
		}
		if err := r.nft.Commit(); err != nil {
			return err
		}
		took := now().Sub(began)
		if took <= slack {
			return nil
		}
		// A pause seldom comes twice, so its length is no guide to the next try.
		slack = min(2*took, 4*slack)
	}
	return fmt.Errorf("nftables was too slow to set a deadline, %d times in a row", timerAttempts)
}

func (r *ruleset) switchSlots(g *gate) {
	old := g.live
	g.live = 1 - old
	for _, t := range r.tables {
		r.nft.AddElements(g.armed(t, g.live), nftables.SetElement{Key: slotKey})
	}
	if g.want < g.until {
		r.nft.Flush() // so that the new slot is armed before the old is not
		for _, t := range r.tables {
			r.nft.FlushSet(g.armed(t, old))
		}
	}
	g.until = g.want
}
