package elect

import (
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// ward is one life that this node gives promises to.
//
//	promising ──silent, or long without a session──▶ muted, until the last promise has run out
//	    ▲                                              │ the withdrawal is sent
//	    └──── our record is seen without it ─────── barred
type ward struct {
	node     string        // known once a seat or member record names the life
	failover time.Duration // the longest on its seats that list us; zero if none does

	lastBeat    clock.Instant
	silentFrom  clock.Instant // lastBeat, or later if we could not have heard it
	sessionless clock.Instant
	promised    clock.Instant
	floor       int64 // the least revision of our record that its beats must echo

	muted    bool
	withdraw bool // our record should list it
	barred   bool // our record lists it, or may come to
	barredAt clock.Instant
}

func (m *Machine) ward(life record.Life) *ward {
	w := m.wards[life]
	if w == nil {
		w = &ward{silentFrom: m.now, floor: m.self.floor}
		m.wards[life] = w
	}
	return w
}

// Heard takes a packet from the peer port.
func (m *Machine) Heard(now clock.Instant, p Packet, from netip.AddrPort) {
	m.now = now
	if p.To != m.life {
		return // rule 5: its sender has not seen this life's record
	}
	if p.Kind == Ack {
		m.heardAck(p)
		return
	}
	w := m.ward(p.From)
	w.lastBeat, w.silentFrom = now, now
	if w.barred || w.muted || p.Revision < w.floor {
		return
	}
	w.promised = max(w.promised, now.Add(p.Promise))
	p.Kind, p.From, p.To = Ack, m.life, p.From
	m.out.Packets = append(m.out.Packets, Datagram{from, p})
}

// findWards notes whose seats list this node as a witness, and forgets the wards that are done with.
func (m *Machine) findWards() {
	longest := map[record.Life]time.Duration{}
	for _, v := range m.order {
		if s := v.seat; s != nil && s.Life != m.life && slices.Contains(s.Witnesses, m.id.Node) {
			m.ward(s.Life).node = s.Holder
			longest[s.Life] = max(longest[s.Life], s.Failover)
		}
	}
	for life, w := range m.wards {
		if w.failover == 0 && longest[life] > 0 {
			w.silentFrom = m.now // it had no duty to send beats until now
		}
		w.failover = longest[life]
		// An earlier life of this node may have promised just before it ended.
		w.promised = max(w.promised, m.born.Add(w.failover))
		m.since(&w.sessionless, w.node != "" && !m.view.HasSession(w.node, life))
		if w.failover == 0 && !w.barred && m.now.Sub(w.silentFrom) > MaxPromise {
			m.self.floor = max(m.self.floor, w.floor)
			delete(m.wards, life)
		}
	}
}

// judgeWards decides whom our record should be withdrawn from.
func (m *Machine) judgeWards() {
	for _, w := range m.wards {
		withdraw := false
		switch {
		case w.barred:
			withdraw = !m.mayResume(w)
		case w.failover > 0:
			withdraw = m.mustWithdraw(w)
		default:
			w.muted = false
		}
		if withdraw != w.withdraw {
			w.withdraw = withdraw
			m.replan()
		}
	}
}

func (m *Machine) mustWithdraw(w *ward) bool {
	// A withdrawal that cannot be written, or taken back, would only cost the holder its quorum.
	if w.muted = false; m.wants.EtcdFull || !m.joined() {
		return false
	}
	// The read shows that the silence is not our own. It starts early enough to add no delay.
	suspect, due := w.silentFrom.Add(w.failover*3/5), w.silentFrom.Add(w.failover)
	silent := m.passed(suspect) && m.fresh(suspect) && m.passed(due)
	w.muted = silent || w.sessionless != 0 && m.steadyFor(w.sessionless, m.id.TTL)
	return w.muted && m.passed(w.promised)
}

func (m *Machine) mayResume(w *ward) bool {
	if w.sessionless == 0 && w.lastBeat > w.barredAt && m.now.Sub(w.lastBeat) < max(w.failover, m.wants.Failover) {
		return true
	}
	// Once no seat depends on it, the withdrawal only warns others off a dead
	// node's campaigns. A session that lasts shows the node to be alive after all.
	return w.failover == 0 && (w.sessionless != 0 || m.steadyFor(w.barredAt, 2*m.id.TTL))
}

// passed reports whether t has come, and if not, wakes then without planning.
func (m *Machine) passed(t clock.Instant) bool {
	if m.now < t {
		m.wakeAt(t)
	}
	return m.now >= t
}

func (m *Machine) withdrawnLives() []record.Life {
	var lives []record.Life
	for life, w := range m.wards {
		if w.withdraw {
			lives = append(lives, life)
		}
	}
	slices.Sort(lives)
	return lives
}

// bar notes that a withdrawal from that life is being sent.
func (m *Machine) bar(life record.Life) {
	if w := m.wards[life]; !w.barred {
		w.barred, w.barredAt = true, m.now
	}
}

// resumeWards lifts the bar from each ward that our newest record does not list.
// A beat that echoes this revision comes from a node that has seen every
// takeover that relied on the withdrawal (rule 4).
func (m *Machine) resumeWards(own *record.Member) {
	for life, w := range m.wards {
		if w.barred && !slices.Contains(own.Withdrawn, life) {
			w.barred, w.muted, w.withdraw, w.floor = false, false, false, own.Revision
		}
	}
}

// excuseSilence starts every silence timer again, after this node was itself paused.
func (m *Machine) excuseSilence() {
	for _, w := range m.wards {
		w.silentFrom = m.now
	}
	for _, l := range m.links {
		if l.unanswered != 0 && !l.silent {
			l.unanswered = m.now
		}
	}
}
