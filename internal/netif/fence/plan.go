package fence

import (
	"math"
	"net/netip"
	"time"

	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// All open addresses are behind one gate, which shuts at the earliest of their
// deadlines. So a renewal costs the same for one address as for thousands, and
// a frozen daemon's all close together. One whose deadline draws near while
// others have long to go is shut alone, a little early, so that the gate can stay open.

const never = clock.Instant(math.MaxInt64)

// A member is a guarded address.
type member struct {
	addr   netip.Addr
	until  clock.Instant
	round  uint64 // the last plan that listed it
	known  bool   // the kernel guards it
	admits bool   // the kernel lets it through while the gate is open
	muted  bool   // as last asked for
	mutes  bool   // as the kernel has it, if it admits
}

// A plan is a change to the fence. Done in the order of its fields, no step
// leaves an address open past both its old and its new deadline, or interrupts
// one that is to stay open.
type plan struct {
	shut       []netip.Addr
	mute       []netip.Addr // of those that are admitted
	shutLinks  []plumbing.Group
	until      clock.Instant // the gate's; zero to shut it
	admitLinks []plumbing.Group
	admit      []netip.Addr
	admitMuted []netip.Addr
	forget     []netip.Addr

	again clock.Instant // when to plan anew, though the holds be the same
}

// timing is how much sooner than a deadline things happen.
type timing struct {
	shortest time.Duration // no gate opens for less
	stall    time.Duration // the gate shuts, in case the kernel's clock stalls
	lead     time.Duration // before that, an address is shut alone
}

// layout is what the kernel has of each address. It knows nothing of the kernel.
type layout struct {
	members map[netip.Addr]*member
	round   uint64
	listed  []*member
	links   map[plumbing.Group]bool // the virtual ones that are admitted
	step    int                     // the most addresses that one plan admits; zero for any number
	behind  bool                    // the last plan left some for the next
}

// plan moves the layout to holds, and returns the steps.
func (l *layout) plan(holds []Hold, now clock.Instant, t timing) plan {
	p := plan{forget: l.enlist(holds), again: never}
	l.behind = false
	var last clock.Instant
	for _, m := range l.listed {
		last = max(last, m.until)
	}
	margin := t.stall + t.shortest
	cut := now.Add(margin)
	if last > cut.Add(2*t.lead) {
		cut = cut.Add(t.lead)
	}

	first := never
	for _, m := range l.listed {
		open := m.until > cut
		switch {
		case open && !m.admits && l.step > 0 && len(p.admit)+len(p.admitMuted) >= l.step:
			l.behind = true
			continue
		case open && m.muted && !m.admits:
			p.admitMuted, m.admits, m.mutes = append(p.admitMuted, m.addr), true, true
		case open && m.muted && !m.mutes:
			p.mute, m.mutes = append(p.mute, m.addr), true
		case open && !m.muted && (!m.admits || m.mutes):
			p.admit, m.admits, m.mutes = append(p.admit, m.addr), true, false
		case !open && (!m.known || m.admits && last > cut): // if none stays open, shutting the gate is far quicker
			p.shut, m.admits = append(p.shut, m.addr), false
		}
		if m.known = true; open {
			first = min(first, m.until)
		}
	}
	if last <= cut {
		return p
	}
	p.until = first.Add(-t.stall)
	if last > first {
		if p.again = first.Add(-margin - t.lead); p.again <= now {
			p.again = first.Add(-margin)
		}
	}
	return p
}

// enlist makes the members those of holds, and returns the others.
func (l *layout) enlist(holds []Hold) (gone []netip.Addr) {
	l.round++
	l.listed = l.listed[:0]
	for _, h := range holds {
		m := l.members[h.Addr]
		if m == nil {
			m = &member{addr: h.Addr}
			l.members[h.Addr] = m
		}
		if m.round == l.round {
			m.until, m.muted = min(m.until, h.Until), m.muted || h.Muted
			continue
		}
		m.round, m.until, m.muted = l.round, h.Until, h.Muted
		l.listed = append(l.listed, m)
	}
	if len(l.listed) == len(l.members) {
		return nil
	}
	for addr, m := range l.members {
		if m.round != l.round {
			gone = append(gone, addr)
			delete(l.members, addr)
		}
	}
	return gone
}
