package elect

import (
	"slices"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// handover is a holder's wish to give a VIP up. With no heir, the seat is left vacant.
type handover struct {
	heir   string
	cause  record.Cause
	detail string
}

// planHandover gives the seat up if there is a reason to, and reports whether there is.
func (m *Machine) planHandover(v *vip, p *placement) bool {
	h, ok := m.chooseHandover(v, p)
	if !ok {
		if v.heir != "" {
			v.heir = ""
			p.assign(v.name, m.id.Node)
		}
		return false
	}
	v.heir = h.heir
	p.assign(v.name, h.heir)
	// The others learn first that we are leaving, so that nothing comes back to us.
	ready := m.mayWrite(v) && (!m.stopping || !m.joined() || m.member().Leaving)
	heir := m.view.Members[h.heir]
	next := m.nextSeat(v, heir, h.cause, h.detail)
	var claims claimChanges
	if heir == nil {
		if v.want == nil {
			claims = m.dropClaims(v, nil, p)
		}
	} else {
		answered, waiting := m.ping(h.heir, v.intent, p)
		ready = ready && !waiting
		if w := m.wards[heir.Life]; answered && m.joined() && (w == nil || !w.barred) {
			// If the heir dies now, we can withdraw from it and the VIP moves on fast.
			next.Witnesses = []string{m.id.Node}
		}
		c := m.campaignOf(v, h.heir)
		claims.compares = []Compare{{c.Key, c.Revision}, {record.MemberPrefix + h.heir, heir.Revision}}
		claims.ops = m.displace(v, c)
	}
	if ready {
		if m.view.Requests[v.name] != nil {
			claims.ops = append(claims.ops, Op{Key: record.RequestPrefix + v.name})
		}
		v.giving, v.ended = true, next.Why
		m.writeSeat(v, next, claims.compares, claims.ops)
	}
	return true
}

// ping finds out whether a node is alive now. It stops waiting once the node has missed two beats.
func (m *Machine) ping(node string, since clock.Instant, p *placement) (answered, waiting bool) {
	l := m.reach(node, p)
	if l == nil || l.silent || since == 0 {
		return false, false
	}
	if l.promise.sent >= since {
		return true, false
	}
	l.urgent = l.urgent || l.lastSent < since
	l.awaited = true
	return false, true
}

// suspect reports a node that has probably died, although its session has not lapsed yet.
func (m *Machine) suspect(node string, p *placement) bool {
	member := m.view.Members[node]
	if p.shunned[member.Life] {
		return true
	}
	// One whose session outlasts its silence is behind a blocked peer port. So, it
	// seems, is one that never answered, unless others do.
	l := m.links[node]
	return l != nil && l.silent && (l.promise.life == member.Life || m.anyPromising()) && !m.reached(l.unanswered.Add(2*member.TTL))
}

func (m *Machine) anyPromising() bool {
	for _, l := range m.links {
		if l.promising {
			return true
		}
	}
	return false
}

// staysUntilRelieved reports that only an unforced drain is against our keeping a VIP that we serve.
func (m *Machine) staysUntilRelieved(v *vip) bool {
	drain := m.view.Drains[m.id.Node]
	return v.unfit.Code == diag.Drained && drain != nil && !drain.Force && v.want.Unfit == nil && v.accepted
}

func (m *Machine) chooseHandover(v *vip, p *placement) (handover, bool) {
	rules, request := v.rules(), m.view.Requests[v.name]
	pinned := v.seat.Why.Cause == record.Moved
	restless := !pinned && (rules.PreemptAfter != nil || p.clashes(rules, m.id.Node) > 0)
	if v.unfit == nil && request == nil && !v.revoked && !v.seat.Waiting && !restless {
		return handover{}, false
	}

	ranked := p.rank(rules)
	heirs := slices.DeleteFunc(slices.Clone(ranked), func(node string) bool {
		if m.links[node] != nil {
			p.reached[node] = true // or we would forget that it is silent
		}
		return node == m.id.Node || m.suspect(node, p)
	})
	best := ""
	if slices.Contains(heirs, v.heir) && (v.unfit != nil || v.revoked || v.seat.Waiting) {
		best = v.heir
	} else if len(heirs) > 0 {
		best = heirs[0]
	}

	switch {
	case request != nil && request.Term == v.seat.Term && slices.Contains(heirs, request.To):
		return handover{heir: request.To, cause: request.Cause}, true
	case v.unfit != nil && (best != "" || !m.staysUntilRelieved(v)):
		return leaveFor(v.unfit, best), true
	case best == "":
		v.revoked = false
		return handover{}, false
	case v.revoked:
		return handover{heir: best, cause: record.SessionRevoked}, true
	case v.seat.Waiting && !v.forced.holding && v.seat.Why.Cause != record.Forced:
		// Nothing is answering yet, so a better place costs nothing.
		order := p.compareRules(rules, best, m.id.Node)
		better := order < 0 || order == 0 && (best == v.heir || p.overloaded(m.id.Node, best, ranked))
		return handover{heir: best, cause: record.Spread}, better
	case restless:
		return m.chooseBetterPlace(v, heirs, p)
	}
	return handover{}, false
}

func leaveFor(unfit *diag.Reason, heir string) handover {
	switch unfit.Code {
	case diag.Stopping:
		return handover{heir: heir, cause: record.Stopped}
	case diag.Drained:
		return handover{heir: heir, cause: record.Drained}
	case diag.NotConfigured, diag.NotListed:
		return handover{heir: heir, cause: record.Removed}
	}
	return handover{heir, record.BecameUnfit, unfit.Text}
}

// chooseBetterPlace applies avoid and preempt_after.
func (m *Machine) chooseBetterPlace(v *vip, heirs []string, p *placement) (handover, bool) {
	rules := v.want.Config
	queued := make(map[string]clock.Instant, len(heirs))
	for _, node := range heirs {
		if queued[node] = m.now; v.queued[node] >= v.seatedAt {
			queued[node] = v.queued[node]
		}
	}
	v.queued = queued
	for _, node := range heirs {
		switch {
		case m.wouldBounce(v, node):
		case p.clashes(rules, node) < p.clashes(rules, m.id.Node):
			return handover{heir: node, cause: record.Avoided}, true
		case rules.PreemptAfter != nil && p.compareRules(rules, node, m.id.Node) < 0 && m.reached(queued[node].Add(*rules.PreemptAfter)):
			return handover{heir: node, cause: record.Preferred}, true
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
