package elect

import (
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// A seat that records a referee has every other contender as a witness, and its quorum is all of them.
// Its holder may outlast that quorum by the link's word, so etcd must not give the seat away behind the link's back.

// referee makes next such a seat, if our file gives the VIP a referee and next has a holder that may answer.
func (v *vip) referee(next *record.Seat) {
	if next.Referee = ""; v.refereed() && next.Holder != "" && !next.Waiting {
		next.Referee = v.want.Config.Referee.String()
		next.Witnesses = slices.DeleteFunc(slices.Clone(v.want.Contenders), func(node string) bool { return node == next.Holder })
	}
}

// keepRefereed does so for our own seat, unless that would end the hold for want of a promise. A hold that is
// over, or rests on the link, gets no such allowance: a seat without the referee would then let it answer beside another.
func (m *Machine) keepRefereed(v *vip, next *record.Seat, p *placement) {
	plain := *next
	v.referee(next)
	for _, node := range next.Witnesses {
		m.reach(node, p)
	}
	if next.Referee != "" && v.seat.Referee == "" && m.now < v.until && v.link.taken == 0 && !m.allPromising(next.Witnesses) && m.linkUntil(v) <= m.now {
		*next = plain
	}
}

// coveredUntil returns until when we may answer under a seat.
func (m *Machine) coveredUntil(v *vip, s *record.Seat) clock.Instant {
	if s.Referee == "" {
		return m.quorumUntil(s)
	}
	return max(m.quorumUntil(s), m.linkUntil(v))
}

func (m *Machine) allPromising(nodes []string) bool {
	return !slices.ContainsFunc(nodes, func(node string) bool { return m.peers[node] == nil || !m.peers[node].promising })
}

// refereedOpening returns the way to take another life's seat that records a referee.
func (m *Machine) refereedOpening(v *vip) (opening, bool) {
	s, own := v.seat, m.member()
	if s.Holder == m.id.Node { // names are unique, so that life has ended
		return opening{cause: record.Restarted}, own != nil
	}
	if own == nil || !slices.Contains(s.Witnesses, m.id.Node) || !slices.Contains(own.Withdrawn, s.Life) {
		return opening{}, false
	}
	// Rule 13: without our promise it has no quorum, and the link has been quiet since that ended.
	l, g := &v.link, m.grantee(s.Life)
	quiet := m.outlasted(v, l.quietFrom) && m.rounds.last > max(g.promised, l.seen)
	return opening{cause: record.HolderSilent, relied: []*record.Member{own}}, quiet || m.holdsByLink(v)
}

// contested reports that another node may answer although the seat is ours: a takeover can land long after
// the silence that allowed it.
func (v *vip) contested() bool { return v.listening() || v.link.hasRival() }

// listening reports that a new process has yet to listen for as long as a claim lasts.
// One that was handed the seat need not, for no node that is in doubt hands it on.
func (v *vip) listening() bool {
	return v.refereed() && v.seat.Referee != "" && !v.seat.Why.Cause.Voluntary() && v.link.ended <= roundsPerFailover
}

// hasRival reports that another node claims. Only its own handover cancels its claims.
func (l *linkState) hasRival() bool {
	return l.claimant != "" && (l.claimant != l.yielder || l.claimed > l.yielded)
}

// holdsByLink reports that we answer at this instant, whatever the seat says.
func (m *Machine) holdsByLink(v *vip) bool { return v.link.taken != 0 && m.now < m.linkUntil(v) }

// leansOnLink turns a hold that has lost its seat into one by the link's word, which no history
// changes, and reports whether it is one. As in rule 12, our promises must have run out.
func (m *Machine) leansOnLink(v *vip) bool {
	if v.link.taken == 0 && m.now < min(v.until, m.linkUntil(v)) && m.now >= m.owedUntil() {
		v.link.taken = m.now
	}
	return v.link.taken != 0
}

// displaces reports that we answer for a VIP whose seat names that life, and so must withdraw from it.
func (m *Machine) displaces(life record.Life) bool {
	return slices.ContainsFunc(m.rounds.vips, func(v *vip) bool { return v.link.taken != 0 && v.seat != nil && v.seat.Life == life })
}

// reviewTaken notes when the seat covers a hold that was taken by the link's word. Rule 14: that
// takes a revision from after the hold began, for a takeover that was sent before may yet land.
func (m *Machine) reviewTaken(v *vip) {
	switch l := &v.link; {
	case l.taken == 0:
	case l.base == 0:
		if m.reached(m.quiet) && m.fresh(l.taken) { // until then a seat covers nothing
			if l.base = 1; v.seat != nil {
				l.base += v.seat.Revision
			}
		}
	case m.seated(v) && v.seat.Referee != "" && v.seat.Revision >= l.base && !slices.ContainsFunc(v.addresses, m.unclaimed):
		l.taken, v.accepted = 0, true
	}
}

// unclaimed reports an address that no seat covers yet. A new seat gets its claims with its second write.
func (m *Machine) unclaimed(addr netip.Addr) bool { return m.view.Claims[addr.WithZone("")] == nil }
