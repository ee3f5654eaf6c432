package elect

import (
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// succession is the state of a VIP whose seat may be about to change hands.
type succession struct {
	successor   string        // who we expect to get it next
	openSince   clock.Instant // since when it could be taken
	relied      int64         // the newest revision among the records that open it
	sessionless clock.Instant // since when its holder has lacked a session
	forced      force
	// overtaken says that another node took the seat before we could plan for it.
	// For a failover it counts as moving in its turn, so that we share out the dead
	// holder's other VIPs just as that node did.
	overtaken bool
}

// opening is a way to take a seat.
type opening struct {
	cause record.Cause
	// wait is how long the last holder may go on answering; zero if it has stopped.
	wait time.Duration
	// relied are the member records whose withdrawals make this safe.
	relied []*record.Member
}

// leastStagger gives the better-placed node time for a commit before the next one tries.
const leastStagger = 50 * time.Millisecond

// findOpening returns the way in which a seat can be taken now, if there is one.
func (m *Machine) findOpening(v *vip) (opening, bool) {
	s := v.seat
	if s == nil {
		// A holder from before etcd lost its data may still be answering.
		wait := m.id.TTL
		for _, member := range m.view.Members {
			wait = max(wait, member.TTL)
		}
		return opening{cause: record.FirstHolder, wait: wait}, true
	}
	if s.Foreign() {
		return opening{}, false
	}
	if s.Vacant() {
		return opening{cause: record.Vacant}, true
	}
	ownName := s.Holder == m.id.Node
	if ownName && s.Instance == m.id.Instance && !s.Waiting {
		return opening{cause: record.Restarted}, true
	}
	if s.Referee != "" && !v.forced.asked {
		return m.refereedOpening(v)
	}
	// Rule 1: the fast way needs every witness, the slow way needs one and the wait.
	withdrawn := m.withdrawals(s)
	if m.deserted(s) {
		return opening{cause: record.HolderSilent, relied: withdrawn}, true
	}
	slow := opening{cause: record.SessionLost, wait: max(s.TTL, s.Wait), relied: withdrawn}
	if v.forced.asked {
		slow.cause = record.Forced
		return slow, true
	}
	// A holder that is alive gets a moment to hand over or to find a new session.
	gone := m.since(&v.sessionless, !m.view.HasSession(s.Holder, s.Life))
	if gone == 0 || !m.reached(gone.Add(min(s.Failover, s.TTL/readsPerTTL))) {
		return opening{}, false
	}
	live := m.view.liveWitnesses(s)
	switch {
	case len(s.Witnesses) == 0:
		return slow, true
	case len(withdrawn) > 0:
		// A witness that has a session is about to withdraw, which opens the fast way.
		return slow, live == len(withdrawn) || m.reached(gone.Add(2*s.TTL+s.Failover))
	}
	// Names are unique, so this is our own seat from before a reboot.
	slow.cause = record.Restarted
	return slow, ownName && live == 0
}

// planTakeover takes a seat that is open, when it is this node's turn.
func (m *Machine) planTakeover(v *vip, p *placement) {
	m.reviewForce(v)
	o, open := m.findOpening(v)
	if m.holdsByLink(v) {
		if o.cause = record.Refereed; v.seat == nil {
			o.wait = 0 // we answer already
		}
	} else if m.lately(v.link.claimed, 3) && (v.seat == nil || !v.seat.Vacant()) && !v.forced.asked {
		open = false // the node that answers is about to take it
	}
	if m.since(&v.openSince, open) == 0 {
		v.successor, v.relied = "", 0
		return
	}
	m.reopen(v, o)
	ranked := p.rank(v.rules())
	if len(ranked) > 0 && (!slices.Contains(ranked, v.successor) || p.suspected[m.view.Members[v.successor].Life]) {
		v.successor = ranked[0] // and it stays, so that the shares hold while other seats change
		p.assign(v.name, v.successor)
	}
	if !m.joined() || m.leaving() && !m.holdsByLink(v) || m.wants.EtcdFull {
		return
	}

	turn := slices.Index(ranked, m.id.Node)
	switch {
	case v.forced.asked || m.holdsByLink(v) || o.cause == record.Restarted && v.unfit == nil || v.successor == m.id.Node && v.unfit == nil:
		turn = 0
	case o.cause == record.Restarted && o.wait == 0:
		m.take(v, o, nil, p) // only we know that it is free
		return
	case turn < 0 || v.unfit != nil:
		m.planTidying(v, o, p)
		return
	default:
		turn++
	}
	if m.reached(v.openSince.Add(time.Duration(turn) * max(leastStagger, m.partOfFailover(momentsPerFailover)))) {
		m.take(v, o, m.member(), p)
	}
}

// reopen begins the turns again when a witness's record changes, as it does after a notice.
// Every takeover that is under way will then be refused, and need not be waited for.
func (m *Machine) reopen(v *vip, o opening) {
	for _, witness := range o.relied {
		if witness.Revision > v.relied {
			v.relied, v.openSince = witness.Revision, m.now
			delete(m.attempts, record.SeatPrefix+v.name)
		}
	}
}

// planTidying deals with a seat that nobody takes. It vacates a dead holder's,
// while the witnesses are there to allow it, and frees a vacant one's addresses.
func (m *Machine) planTidying(v *vip, o opening, p *placement) {
	if v.seat == nil || v.seat.Vacant() && len(p.claimsOf(v.name)) == 0 {
		return
	}
	turn := 0
	for node := range m.view.Members {
		if node < m.id.Node {
			turn++
		}
	}
	if !m.reached(v.openSince.Add(m.id.TTL/2+time.Duration(turn)*leastStagger)) || !m.reachable() {
		return
	}
	switch {
	case o.wait > 0:
		m.take(v, o, m.member(), p)
	case !v.seat.Vacant():
		m.take(v, o, nil, p)
	case !m.busy(record.SeatPrefix + v.name):
		claims := m.dropClaims(v, nil, p)
		m.write(record.SeatPrefix+v.name, append(claims.compares, v.seenSeat()...), claims.ops)
	}
}

// take writes the seat's next term for ourselves or, given nil, for nobody.
func (m *Machine) take(v *vip, o opening, self *record.Member, p *placement) {
	if m.busy(record.SeatPrefix + v.name) {
		return
	}
	next := m.nextSeat(v, self, o.cause, "")
	if o.cause == record.HolderSilent || o.cause == record.SessionLost {
		if g := m.grantees[v.seat.Life]; g != nil && g.sessionless != 0 && g.lastBeat != 0 && m.now.Sub(g.lastBeat) < v.seat.Failover {
			next.Why.Detail = "it is still heard, but has lost etcd"
		}
	}
	next.Waiting, next.Wait = o.wait > 0, o.wait
	var compares []Compare
	for _, witness := range o.relied { // rule 2
		compares = append(compares, untouched(record.MemberPrefix+witness.Name, witness.Stored)...)
	}
	var ops []Op
	if self != nil {
		compares = append(compares, untouched(record.MemberPrefix+m.id.Node, self.Stored)...)
		ops = m.displace(v, m.campaignOf(v, m.id.Node))
		if !next.Waiting && v.want != nil {
			next.Witnesses = m.wouldChoose(v, p)
		}
		v.referee(&next)
	}
	m.writeSeat(v, next, compares, ops)
}
