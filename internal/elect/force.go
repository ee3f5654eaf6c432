package elect

import (
	"fmt"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// force is an operator's word that a VIP's holder and witnesses are dead.
type force struct {
	asked   bool   // take the seat the slow way, whatever its witnesses say
	holding bool   // etcd was down, so answer without a seat
	tidying bool   // we cannot hold the VIP, and take its seat only to vacate it
	blind   bool   // no seat had been seen at all
	term    uint64 // the term that the operator meant
}

// Force takes a VIP at the risk of two holders, unless its holder shows signs of life.
// If no node can hold the VIP, it frees the seat and the addresses instead.
func (m *Machine) Force(now clock.Instant, name string) error {
	m.now = now
	v, s := m.vips[name], m.view.Seats[name]
	writable := m.reachable() && !m.wants.EtcdFull
	abandoned := writable && !m.stopping && s != nil && !s.Vacant() && len(m.view.Campaigns[name]) == 0
	if v == nil || v.want == nil && !abandoned {
		return fmt.Errorf("%s has no VIP named %q", m.id.Node, name)
	}
	unfit := m.fitness(v)
	urged := v.refereed() && m.onlyDrained(v) && !m.reachable() && !v.link.told.RefereeSilent
	if unfit != nil && !abandoned && !urged {
		return fmt.Errorf("%s cannot hold %s: %s", m.id.Node, name, unfit.Text)
	}
	if v.open && now < v.until {
		return nil
	}
	if v.link.claimant != "" {
		return fmt.Errorf("%s answers for %s on its link", v.link.claimant, name)
	}
	if urged { // the referee still decides, so this risks nothing
		v.link.urged = true
		return nil
	}
	v.forced = force{asked: true, holding: !writable || v.refereed() && unfit == nil, tidying: unfit != nil, blind: !m.listed}
	if s != nil {
		v.forced.term = s.Term
		g := m.grantees[s.Life]
		switch {
		case s.Foreign():
			v.forced = force{}
			return fmt.Errorf("the record of %s was written by a newer release; upgrade this node", name)
		case s.Life == m.life:
		case g != nil && g.lastBeat != 0 && now.Sub(g.lastBeat) < s.Failover,
			m.reachable() && m.view.HasSession(s.Holder, s.Life):
			v.forced = force{}
			return fmt.Errorf("%s holds %s and is alive, or was a moment ago; use vipctl move", s.Holder, name)
		}
	}
	m.replan()
	return nil
}

// reviewForce ends a forced takeover once etcd says otherwise.
func (m *Machine) reviewForce(v *vip) {
	s, f := v.seat, &v.forced
	if !f.asked && !f.holding {
		return
	}
	if f.blind && s != nil && !m.view.HasSession(s.Holder, s.Life) {
		f.term = s.Term
	}
	f.blind = false
	gone := m.wants.EtcdFull || m.reached(m.etcd.answered.Add(m.id.TTL/2))
	f.holding = f.holding || gone && !f.tidying
	switch {
	case v.unfit != nil && !f.tidying:
		v.forced, v.ended = force{}, record.Why{Cause: record.BecameUnfit, Detail: v.unfit.Text}
	case s != nil && (!f.asked || s.Term != f.term):
		v.forced, v.ended = force{}, s.Why
	case s == nil && (!f.asked || f.tidying):
		v.forced = force{}
	}
}
