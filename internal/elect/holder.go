package elect

import (
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/record"
)

// planHolder works out the next write to a seat that names this node.
func (m *Machine) planHolder(v *vip, p *placement) {
	s := v.seat
	v.accepted = v.accepted || v.unfit == nil
	// A forced hold lasts until the seat can carry it.
	v.forced = force{holding: v.forced.holding && (s.Waiting || m.now < m.quiet || m.coveredUntil(v, s) <= m.now)}
	if s.Waiting && !m.reached(v.seatedAt.Add(s.Wait)) {
		// Rule 6: until the wait is done, the seat gets no witness and goes to nobody.
		if v.want != nil {
			if claims := m.gainClaims(v); len(claims.ops) > 0 && m.mayWrite(v) {
				m.writeSeat(v, *s, claims.compares, claims.ops)
			}
		}
		return
	}
	if !m.planHandover(v, p) {
		m.planKeeping(v, p)
	}
}

// planKeeping brings the seat's witnesses, timers and claims up to date.
func (m *Machine) planKeeping(v *vip, p *placement) {
	next := *v.seat
	next.Waiting, next.Wait, next.Failover, next.TTL = false, 0, max(m.wants.Failover, m.pause), max(m.id.TTL, m.pause)
	next.Witnesses, next.Referee = m.witnessesFor(v, p), ""
	m.keepRefereed(v, &next, p)
	if m.termIsBehind(v) {
		next.Term, next.Why = m.nextTerm(v), record.Why{At: m.wall.UTC(), From: m.id.Node, Cause: record.TermRaised}
	}
	claims := m.gainClaims(v)
	if len(claims.ops) == 0 && m.mayHaveSpareClaims(v, p) {
		claims = m.dropClaims(v, v.want.Addresses, p)
	}
	ops := slices.Concat(claims.ops, m.displace(v, m.campaignOf(v, m.id.Node)))
	if !v.seat.Waiting && !v.unsettled && len(ops) == 0 && next.Term == v.seat.Term && sameQuorum(v.seat, &next) && (v.link.taken == 0 || v.link.base == 0) {
		v.intent = 0
		return
	}
	if m.mayWrite(v) && !m.cutsShort(v, &next) {
		v.propose(next)
		v.drop(claims.dropped)
		m.writeSeat(v, next, claims.compares, ops)
	}
}

func (m *Machine) witnessesFor(v *vip, p *placement) []string {
	if chosen := m.wouldChoose(v, p); len(chosen) == 1 && m.canWaitFor(v, chosen[0]) {
		return v.seat.Witnesses
	} else if len(chosen) > 0 {
		return chosen
	}
	// A witness that has lost its session still carries us through an etcd
	// outage, and one that has only just been asked may be about to answer.
	return slices.DeleteFunc(slices.Clone(v.seat.Witnesses), func(node string) bool {
		l, member := m.reach(node, p), m.view.Members[node]
		return l == nil || l.silent || member != nil && member.Leaving
	})
}

// canWaitFor reports that a seat has this good witness, and one that is only late. Dropping that one before
// its promise ends would gain nothing, and on a busy host would rewrite every seat again and again.
func (m *Machine) canWaitFor(v *vip, good string) bool {
	return len(v.proposed) == 0 && slices.Contains(v.seat.Witnesses, good) && slices.ContainsFunc(v.seat.Witnesses, func(node string) bool {
		l := m.peers[node]
		return l != nil && l.silent && l.owes(m.now) && !m.reached(l.promise.sent.Add(l.promise.length))
	})
}

// mayWrite reports that etcd is working now. A write that is sent into an outage
// stays unsettled, and narrows or closes the fence until the outage ends.
func (m *Machine) mayWrite(v *vip) bool {
	if m.wants.EtcdFull || m.busy(record.SeatPrefix+v.name) {
		return false
	}
	return m.fresh(m.since(&v.intent, true))
}

func (v *vip) drop(dropped map[netip.Addr]int) {
	for addr, left := range dropped {
		if v.dropping == nil {
			v.dropping = map[netip.Addr]int{}
		}
		if before, ok := v.dropping[addr]; !ok || left < before {
			v.dropping[addr] = left
		}
	}
}

// writeSeat replaces the seat as we have seen it, with a history entry if the term is new.
func (m *Machine) writeSeat(v *vip, next record.Seat, compares []Compare, ops []Op) {
	key := record.SeatPrefix + v.name
	ops = append(ops, Op{Key: key, Value: record.Encode(next)})
	if v.seat == nil || next.Term != v.seat.Term {
		ops = append(ops, Op{
			Key:   record.HistoryKey(v.name, next.Term),
			Value: record.Encode(record.Move{Why: next.Why, VIP: v.name, To: next.Holder, Term: next.Term}),
		})
	}
	v.unsettled, v.intent = true, 0
	m.write(key, append(compares, v.seenSeat()...), ops)
}

// seenSeat holds while the seat is as we have seen it.
func (v *vip) seenSeat() []Compare {
	key := record.SeatPrefix + v.name
	if v.seat == nil {
		return []Compare{{Key: key}}
	}
	return untouched(key, v.seat.Stored)
}

// nextSeat returns the seat's next term, for a member or, given nil, for nobody.
func (m *Machine) nextSeat(v *vip, to *record.Member, cause record.Cause, detail string) record.Seat {
	next := record.Seat{Term: m.nextTerm(v), Why: record.Why{At: m.wall.UTC(), Cause: cause, Detail: detail}}
	if v.seat != nil {
		next.Why.From = v.seat.Holder
	}
	if to != nil {
		next.Holder, next.Life, next.Instance, next.Failover, next.TTL = to.Name, to.Life, to.Instance, to.Failover, to.TTL
	}
	return next
}
