package fence

import (
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/sys/clock"
)

const (
	// mergeAfter is how many refreshes two gates must share before one takes
	// the other's addresses. Deadlines often meet by chance and part again.
	mergeAfter = 16
	// spareGates is how many empty gates are kept for reuse.
	spareGates = 8
)

// A gate lets its addresses through until a deadline that they share, so a
// refresh costs the same for one address as for thousands.
type gate struct {
	id    int
	until clock.Instant // the kernel shuts it no later than this
	live  int           // which of its two slots was armed last
	twins int           // refreshes in a row that another gate shared

	// The rest is worked out anew for each plan.
	want   clock.Instant // zero: no open address is to be behind it
	votes  int
	late   bool // an address must leave before it is extended
	parked bool // it keeps its addresses, all of them closed
}

// A member is a guarded address.
type member struct {
	addr  netip.Addr
	gate  *gate         // nil: closed, with no gate
	until clock.Instant // zero: closed
	round uint64        // the last plan that listed it
}

// A route sends an address through a gate.
type route struct {
	addr netip.Addr
	gate *gate
}

// A plan is a change to the fence. Done in the order of its fields, no step
// leaves an address open past both its old and its new deadline, or interrupts
// one that is to stay open.
type plan struct {
	close   []*gate
	guard   []netip.Addr
	shut    []netip.Addr // taken off their gates
	create  []*gate
	early   []*gate // given their new deadline
	move    []route
	open    []route
	late    []*gate // likewise, now that those due sooner have left
	unguard []netip.Addr
	destroy []*gate
}

// layout is which address is behind which gate. It knows nothing of the kernel.
type layout struct {
	members map[netip.Addr]*member
	gates   []*gate
	lastID  int
	round   uint64
	listed  []*member // kept only to save allocating it
}

// plan moves the layout to holds, and returns the steps. Holds that end before
// soonest count as closed. The gates' deadlines are left for the doer to record.
func (l *layout) plan(holds []Hold, soonest clock.Instant) plan {
	var p plan
	l.enlist(holds, &p)
	l.vote(soonest, &p)
	byDeadline := l.choose(soonest)

	for _, m := range l.listed {
		if m.until == 0 || (m.gate != nil && m.gate.want == m.until) {
			continue
		}
		to := byDeadline[m.until]
		if to == nil {
			to = l.spare(&p)
			to.want = m.until
			byDeadline[m.until] = to
		}
		if m.gate == nil {
			p.open = append(p.open, route{m.addr, to})
		} else {
			p.move = append(p.move, route{m.addr, to})
		}
		m.gate = to
	}

	empty := 0
	l.gates = slices.DeleteFunc(l.gates, func(g *gate) bool {
		switch {
		case g.parked:
			if g.until != 0 {
				p.close = append(p.close, g)
			}
		case g.want == 0:
			if empty++; empty > spareGates {
				p.destroy = append(p.destroy, g)
				return true
			}
		case g.late:
			p.late = append(p.late, g)
		case g.want != g.until:
			p.early = append(p.early, g)
		}
		return false
	})
	return p
}

// enlist makes the members those of holds.
func (l *layout) enlist(holds []Hold, p *plan) {
	l.round++
	l.listed = l.listed[:0]
	for _, h := range holds {
		m := l.members[h.Addr]
		if m == nil {
			m = &member{addr: h.Addr}
			l.members[h.Addr] = m
			p.guard = append(p.guard, h.Addr)
		}
		if m.round == l.round {
			m.until = min(m.until, h.Until)
			continue
		}
		m.round, m.until = l.round, h.Until
		l.listed = append(l.listed, m)
	}
	if len(l.listed) == len(l.members) {
		return
	}
	for addr, m := range l.members {
		if m.round != l.round {
			if m.gate != nil {
				p.shut = append(p.shut, addr)
			}
			p.unguard = append(p.unguard, addr)
			delete(l.members, addr)
		}
	}
}

// vote gives each gate the deadline of most of its open members (Boyer and
// Moore's majority vote), so that few have to move. Those whose time is up leave
// it, unless that is all of them: then the gate closes, which is far quicker.
func (l *layout) vote(soonest clock.Instant, p *plan) {
	for _, g := range l.gates {
		g.want, g.votes, g.late, g.parked = 0, 0, false, false
	}
	for _, m := range l.listed {
		g := m.gate
		switch {
		case m.until < soonest:
			m.until = 0
		case g == nil:
		case g.votes == 0 || g.want == m.until:
			g.want = m.until
			g.votes++
		default:
			g.votes--
		}
	}
	for _, m := range l.listed {
		switch g := m.gate; {
		case g == nil:
		case g.want == 0:
			g.parked = true
		case m.until == 0:
			p.shut, m.gate = append(p.shut, m.addr), nil
		case m.until < g.want && g.until < g.want:
			g.late = true
		}
	}
}

// choose returns the gate that newcomers join for each deadline, and empties
// gates that have long had the same deadlines as another.
func (l *layout) choose(soonest clock.Instant) map[clock.Instant]*gate {
	byDeadline := make(map[clock.Instant]*gate, len(l.gates))
	for _, g := range l.gates {
		switch {
		case g.want == 0, g.late && g.until < soonest: // the latter would keep a newcomer waiting
			g.twins = 0
		case byDeadline[g.want] == nil:
			byDeadline[g.want], g.twins = g, 0
		case g.want != g.until:
			if g.twins++; g.twins >= mergeAfter {
				g.want, g.late = 0, false
			}
		}
	}
	return byDeadline
}

// spare returns a gate that no address is behind.
func (l *layout) spare(p *plan) *gate {
	for _, g := range l.gates {
		if g.want == 0 && !g.parked && g.twins == 0 { // one being merged still has its addresses
			return g
		}
	}
	l.lastID++
	g := &gate{id: l.lastID}
	l.gates = append(l.gates, g)
	p.create = append(p.create, g)
	return g
}
