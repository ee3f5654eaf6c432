package elect

import (
	"maps"
	"slices"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// A takeover that waits for written withdrawals costs a commit for each, and on a slow disk
// more. So a witness first gives notice of its withdrawal by packet. Rule 15: it is barred from
// then on, as if the write had been sent, and the notice counts only for its record's present
// revision. To resume it must change that revision, which a takeover compares.

// notice is a witness's word that it has withdrawn from some lives.
type notice struct {
	revision int64 // of its member record
	lives    []record.Life
}

// giveNotice tells the other nodes of withdrawals, and reports whether writing them should wait: that write
// would spoil a takeover which is on its way, or hold it up on a slow disk. Meanwhile the notice is repeated.
func (m *Machine) giveNotice(own *record.Member, lives []record.Life) (wait bool) {
	longest := resendAfter
	if own != nil && own.Leaving != m.leaving() { // our handovers wait for the same write
		longest = leastStagger
	}
	for i, life := range lives {
		g := m.grantees[life]
		if !g.barred && m.worthNotice(life) {
			m.bar(life)
			m.self.unsettled = true
			m.noteNotice(Packet{From: m.life, Revision: own.Revision, Withdrawn: life})
		}
		if !m.noticed(own, life) || g.failover == 0 || !m.opensByNotice(life) || m.reached(g.barredAt.Add(min(max(g.failover, leastStagger), longest))) {
			continue
		}
		if wait = true; g.notified < g.barredAt || m.reached(g.notified.Add(leastStagger)) {
			g.notified = m.now
			m.replanAt(m.now.Add(leastStagger))
			m.sendNotice(Packet{Kind: Notice, From: m.life, Revision: own.Revision, Sent: m.now + clock.Instant(i), Withdrawn: life})
		}
	}
	return wait
}

func (m *Machine) sendNotice(p Packet) {
	for _, name := range slices.Sorted(maps.Keys(m.view.Members)) {
		if to := m.view.Members[name]; to.Life != m.life && to.Life != p.Withdrawn && to.Address.IsValid() {
			p.To = to.Life
			m.out.Packets = append(m.out.Packets, Datagram{to.Address, p})
		}
	}
}

// worthNotice reports that every node reads notices, and that life has a seat which one would open.
func (m *Machine) worthNotice(life record.Life) bool {
	for _, member := range m.view.Members {
		if !member.Confirms {
			return false
		}
	}
	return !m.displaces(life) && m.opensByNotice(life)
}

// opensByNotice reports that life has a seat without a referee. One with a referee needs the write.
func (m *Machine) opensByNotice(life record.Life) bool {
	return slices.ContainsFunc(m.order, func(v *vip) bool { return v.seat != nil && v.seat.Life == life && v.seat.Referee == "" })
}

func (m *Machine) noteNotice(p Packet) {
	n := m.notices[p.From]
	if p.Revision > n.revision {
		n = notice{revision: p.Revision}
	}
	if p.Revision == n.revision && !slices.Contains(n.lives, p.Withdrawn) {
		m.notices[p.From] = notice{n.revision, append(n.lives, p.Withdrawn)}
	}
}

// forgetNotices drops those that can never count again.
func (m *Machine) forgetNotices() {
	maps.DeleteFunc(m.notices, func(from record.Life, n notice) bool {
		for _, member := range m.view.Members {
			if member.Life == from {
				return member.Revision > n.revision
			}
		}
		return true
	})
}

// noticed reports that a witness has given notice to a life, and has not changed its record since.
func (m *Machine) noticed(witness *record.Member, life record.Life) bool {
	n := m.notices[witness.Life]
	return n.revision == witness.Revision && slices.Contains(n.lives, life)
}

// withdrawals returns the records of the seat's witnesses that have withdrawn from
// its holder, in writing or by notice. An absent record is not a withdrawal.
func (m *Machine) withdrawals(s *record.Seat) []*record.Member {
	var withdrawn []*record.Member
	for _, name := range s.Witnesses {
		if w := m.view.Members[name]; w != nil && (slices.Contains(w.Withdrawn, s.Life) || m.noticed(w, s.Life)) {
			withdrawn = append(withdrawn, w)
		}
	}
	return withdrawn
}

// deserted is View.Deserted, with notices counted too.
func (m *Machine) deserted(s *record.Seat) bool {
	return len(s.Witnesses) > 0 && len(m.withdrawals(s)) == len(s.Witnesses)
}

// suspected returns the lives that some member has withdrawn from.
func (m *Machine) suspected() map[record.Life]bool {
	lives := m.view.suspected()
	for _, n := range m.notices {
		for _, life := range n.lives {
			lives[life] = true
		}
	}
	return lives
}
