package elect

import (
	"slices"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// handover is a holder's wish to give a VIP up. With no successor, the seat is left vacant.
type handover struct {
	successor string
	cause     record.Cause
	detail    string
}

// planHandover gives the seat up if there is a reason to, and reports whether there is.
func (m *Machine) planHandover(v *vip, p *placement) bool {
	h, ok := m.chooseHandover(v, p)
	if !ok {
		if v.readied, v.offered = 0, 0; v.successor != "" {
			v.successor = ""
			p.assign(v.name, m.id.Node)
		}
		return false
	}
	// A successor takes our word that nobody else answers. Listening soon ends, but claims need not.
	vouches := !v.open && h.successor != "" && h.successor != v.link.claimant
	if vouches && v.link.hasRival() {
		h.successor, vouches = "", false
	}
	v.successor = h.successor
	p.assign(v.name, h.successor)
	if vouches && v.listening() {
		m.replanAt(m.rounds.last.Add(m.roundInterval()))
		return true
	}
	// The others learn first that we are leaving, so that nothing comes back to us.
	ready := m.mayWrite(v) && (!m.leaving() || !m.joined() || m.member().Leaving)
	successor := m.view.Members[h.successor]
	next := m.nextSeat(v, successor, h.cause, h.detail)
	var claims claimChanges
	if successor == nil {
		if v.want == nil {
			claims = m.dropClaims(v, nil, p)
		}
	} else {
		answered, waiting := m.ping(h.successor, v.intent, p)
		ready = m.confirms(v, successor, ready) && ready && !waiting
		if g := m.grantees[successor.Life]; answered && m.joined() && (g == nil || !g.barred) {
			// If the successor dies now, we can withdraw from it and the VIP moves on fast.
			next.Witnesses = m.handoverWitnesses(successor.Name, p)
		}
		v.referee(&next)
		c := m.campaignOf(v, h.successor)
		claims.compares = []Compare{{Key: c.Key, Revision: c.Revision}, {Key: record.MemberPrefix + h.successor, Revision: successor.Revision}}
		claims.ops = m.displace(v, c)
	}
	if lingers, waiting := m.offer(v, h); ready && !waiting {
		if lingers {
			m.beginLingering(v, h.successor)
		}
		if m.view.Requests[v.name] != nil {
			claims.ops = append(claims.ops, Op{Key: record.RequestPrefix + v.name})
		}
		v.giving, v.ended, v.link.taken = true, next.Why, 0
		m.writeSeat(v, next, claims.compares, claims.ops)
	}
	return true
}

// handoverWitnesses returns this node and, if it is about to leave, one that stays:
// a seat whose witnesses have all gone could never be taken from a successor that fails.
func (m *Machine) handoverWitnesses(successor string, p *placement) []string {
	witnesses := []string{m.id.Node}
	for _, node := range p.ring {
		if l := m.peers[node]; m.leaving() && node != successor && l != nil && l.promising && !l.lagging {
			witnesses = append(witnesses, node)
			break
		}
	}
	slices.Sort(witnesses)
	return witnesses
}

// ping finds out whether a node is alive now. It stops waiting once the node is silent.
func (m *Machine) ping(node string, since clock.Instant, p *placement) (answered, waiting bool) {
	l := m.reach(node, p)
	if l == nil || l.silent || since == 0 {
		return false, false
	}
	if l.promise.sent >= since {
		return true, false
	}
	l.urgent = l.urgent || l.asked < since
	l.awaited = true
	return false, true
}

// suspect reports a node that has probably died or lost etcd, although its session has not lapsed yet.
func (m *Machine) suspect(node string, p *placement) bool {
	member := m.view.Members[node]
	l := m.peers[node]
	if p.suspected[member.Life] || l != nil && l.lagging && !l.silent {
		return true
	}
	// One whose session outlasts its silence is behind a blocked peer port. So, it
	// seems, is one that never answered, unless others do.
	return l != nil && l.silent && (l.promise.life == member.Life || m.anyPromising()) && !m.reached(l.unanswered.Add(2*member.TTL))
}

func (m *Machine) anyPromising() bool {
	for _, l := range m.peers {
		if l.promising {
			return true
		}
	}
	return false
}

// staysUntilRelieved reports that only an unforced drain is against our keeping a VIP that we serve.
func (m *Machine) staysUntilRelieved(v *vip) bool {
	drain := m.view.Drains[m.id.Node]
	return m.onlyDrained(v) && drain != nil && !drain.Force && v.accepted
}

func (m *Machine) chooseHandover(v *vip, p *placement) (handover, bool) {
	rules, request := v.rules(), m.view.Requests[v.name]
	pinned := v.seat.Why.Cause == record.Moved
	restless := !pinned && (rules.PreemptAfter != nil || p.clashes(rules, m.id.Node) > 0)
	if v.unfit == nil && len(v.want.Yield) == 0 && request == nil && !v.revoked && !v.seat.Waiting && !restless {
		return handover{}, false
	}

	ranked := p.rank(rules)
	successors := slices.DeleteFunc(slices.Clone(ranked), func(node string) bool {
		if m.peers[node] != nil {
			p.reached[node] = true // or we would forget that it is silent
		}
		return node == m.id.Node || m.suspect(node, p)
	})
	best := ""
	if slices.Contains(successors, v.successor) && (v.unfit != nil || v.revoked || v.seat.Waiting) {
		best = v.successor
	} else if len(successors) > 0 {
		best = successors[0]
	}

	switch {
	case request != nil && request.Term == v.seat.Term && slices.Contains(successors, request.To):
		return handover{successor: request.To, cause: request.Cause}, true
	case v.unfit != nil && (best != "" || !m.staysUntilRelieved(v) && !m.awaitsRestart(v)):
		return leaveFor(v.unfit, best), true
	case best == "":
		v.revoked = false
		return handover{}, false
	case v.revoked:
		return handover{successor: best, cause: record.SessionRevoked}, true
	case v.seat.Waiting && !v.forced.holding && !v.open && v.seat.Why.Cause != record.Forced:
		// Nothing is answering yet, so a better place costs nothing.
		order := p.compare(rules, best, m.id.Node)
		better := order < 0 || order == 0 && (best == v.successor || p.overloaded(m.id.Node, best, ranked))
		return handover{successor: best, cause: record.Spread}, better
	}
	for _, node := range successors {
		if detail, shown := v.want.Yield[node]; shown && p.compareWants(v.name, node, m.id.Node) < 0 {
			return handover{node, record.Outranked, detail}, true
		}
	}
	if restless && !m.avoidsOvertaken(rules) {
		return m.chooseBetterPlace(v, successors, p)
	}
	return handover{}, false
}

func leaveFor(unfit *diag.Reason, successor string) handover {
	switch unfit.Code {
	case diag.Stopping:
		return handover{successor: successor, cause: record.Stopped}
	case diag.Drained:
		return handover{successor: successor, cause: record.Drained}
	case diag.NotConfigured, diag.NotListed:
		return handover{successor: successor, cause: record.Removed}
	}
	return handover{successor, record.BecameUnfit, unfit.Text}
}

// avoidsOvertaken reports that a VIP avoids one whose turn in the plan comes later, and so still counts on its last holder.
func (m *Machine) avoidsOvertaken(rules *config.VIP) bool {
	return slices.ContainsFunc(rules.Avoid, func(name string) bool {
		other := m.vips[name]
		return other != nil && other.overtaken && name > rules.Name && !m.reached(other.seatedAt.Add(other.seat.Failover))
	})
}

// chooseBetterPlace applies avoid and preempt_after.
func (m *Machine) chooseBetterPlace(v *vip, successors []string, p *placement) (handover, bool) {
	rules := v.want.Config
	worse := func(node string) bool { return p.compareWants(v.name, node, m.id.Node) > 0 }
	// Where this node lacks a result, one that is no worse may be worse than a third.
	// It would yield to that one, and the VIP could come round again.
	all := successors
	keeps := func(node string) bool {
		return !slices.ContainsFunc(all, func(next string) bool { return p.compareWants(v.name, next, node) < 0 })
	}
	// The first release ranks nobody, so it would pass the VIP on to a worse node that its rules favour.
	successors = slices.DeleteFunc(slices.Clone(successors), func(node string) bool {
		return worse(node) || !p.view.ranked(node) && slices.ContainsFunc(successors, func(next string) bool {
			return worse(next) && p.compareRules(rules, next, node) < 0
		})
	})
	queued := make(map[string]clock.Instant, len(successors))
	for _, node := range successors {
		if queued[node] = m.now; v.queued[node] >= v.seatedAt {
			queued[node] = v.queued[node]
		}
	}
	v.queued = queued
	for _, node := range successors {
		switch {
		case m.wouldBounce(v, node):
		case p.clashes(rules, node) < p.clashes(rules, m.id.Node) && keeps(node):
			return handover{successor: node, cause: record.Avoided}, true
		case rules.PreemptAfter != nil && p.compareRules(rules, node, m.id.Node) < 0 && m.reached(queued[node].Add(*rules.PreemptAfter)) && keeps(node):
			return handover{successor: node, cause: record.Preferred}, true
		}
	}
	return handover{}, false
}

// wouldBounce reports that a node sent us the VIP under rules that differ from
// ours, as they do while a change is rolled out, and so would send it again.
func (m *Machine) wouldBounce(v *vip, node string) bool {
	why, ours, theirs := v.seat.Why, m.report.want, m.view.Reports[node]
	if why.From != node || why.Cause != record.Preferred && why.Cause != record.Avoided || ours == nil || theirs == nil {
		return false
	}
	differing := config.DigestDifferences(ours.Digest, theirs.Digest)
	return slices.Contains(differing, "vip."+v.name) || slices.Contains(differing, "vip.*")
}
