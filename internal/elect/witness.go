package elect

import (
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// grantee is one life that this node gives promises to.
//
//	promising ──silent, or long without a session──▶ muted, until the last promise has run out
//	    ▲                                              │ the withdrawal, or notice of it, is sent
//	    └──── our record is seen without it ─────── barred
type grantee struct {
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
	notified clock.Instant // when notice was last sent
}

func (m *Machine) grantee(life record.Life) *grantee {
	g := m.grantees[life]
	if g == nil {
		g = &grantee{silentFrom: m.now, floor: m.self.floor}
		m.grantees[life] = g
	}
	return g
}

// Heard takes a packet from the peer port.
func (m *Machine) Heard(now clock.Instant, p Packet, from netip.AddrPort) {
	m.now = now
	if p.To != m.life {
		return // rule 5: its sender has not seen this life's record
	}
	m.sighted(p.From)
	switch p.Kind {
	case Beat:
		m.heardBeat(p, from)
	case Ack:
		m.heardAck(p)
	case Query:
		m.heardQuery(p, from)
	case Confirm:
		m.heardConfirm(p)
	case Notice:
		m.noteNotice(p)
		m.replan()
	}
}

func (m *Machine) heardBeat(p Packet, from netip.AddrPort) {
	g := m.grantee(p.From)
	g.lastBeat, g.silentFrom = m.now, m.now
	if g.barred || g.muted || p.Revision < g.floor || m.withholds() {
		return
	}
	g.promised = max(g.promised, m.now.Add(p.Promise))
	p.Kind, p.From, p.To = Ack, m.life, p.From
	m.out.Packets = append(m.out.Packets, Datagram{from, p})
}

// findGrantees notes whose seats list this node as a witness, and forgets the grantees that are done with.
func (m *Machine) findGrantees() {
	longest := map[record.Life]time.Duration{}
	for _, v := range m.order {
		if s := v.seat; s != nil && s.Life != m.life && slices.Contains(s.Witnesses, m.id.Node) {
			m.grantee(s.Life).node = s.Holder
			longest[s.Life] = max(longest[s.Life], s.Failover)
		}
	}
	for life, g := range m.grantees {
		if g.failover == 0 && longest[life] > 0 {
			g.silentFrom = m.now // it had no duty to send beats until now
		}
		g.failover = longest[life]
		// An earlier life of this node may have promised just before it ended.
		g.promised = max(g.promised, m.born.Add(g.failover))
		m.since(&g.sessionless, g.node != "" && !m.view.HasSession(g.node, life))
		if g.failover == 0 && !g.barred && m.now.Sub(g.silentFrom) > MaxPromise {
			m.self.floor = max(m.self.floor, g.floor)
			delete(m.grantees, life)
		}
	}
}

// judgeGrantees decides whom our record should be withdrawn from.
func (m *Machine) judgeGrantees() {
	for life, g := range m.grantees {
		withdraw := false
		switch {
		case m.displaces(life):
			withdraw = g.barred || m.passed(g.promised)
		case g.barred:
			withdraw = !m.mayResume(g)
		case g.failover > 0:
			withdraw = m.mustWithdraw(g)
		default:
			g.muted = false
		}
		if withdraw != g.withdraw {
			g.withdraw = withdraw
			m.replan()
		}
	}
}

func (m *Machine) mustWithdraw(g *grantee) bool {
	// A withdrawal that cannot be written, or taken back, would only cost the holder its quorum.
	if g.muted = false; m.wants.EtcdFull || !m.joined() {
		return false
	}
	// The read shows that the silence is not our own. It starts early enough to add no delay.
	suspect, due := g.silentFrom.Add(g.failover*3/5), g.silentFrom.Add(g.failover)
	silent := m.passed(suspect) && m.fresh(suspect) && m.passed(due)
	g.muted = silent || g.sessionless != 0 && m.steadyFor(g.sessionless, m.id.TTL)
	return g.muted && m.passed(g.promised)
}

func (m *Machine) mayResume(g *grantee) bool {
	if g.sessionless == 0 && g.lastBeat > g.barredAt && m.now.Sub(g.lastBeat) < max(g.failover, m.wants.Failover) {
		return true
	}
	// Once no seat depends on it, the withdrawal only warns others off a dead
	// node's campaigns. A session that lasts shows the node to be alive after all.
	return g.failover == 0 && (g.sessionless != 0 || m.steadyFor(g.barredAt, 2*m.id.TTL))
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
	for life, g := range m.grantees {
		if g.withdraw {
			lives = append(lives, life)
		}
	}
	slices.Sort(lives)
	return lives
}

// bar notes that a withdrawal from that life is being sent.
func (m *Machine) bar(life record.Life) {
	if g := m.grantees[life]; !g.barred {
		g.barred, g.barredAt = true, m.now
	}
}

// resumeGrantees lifts the bar from each grantee that our newest record does not list.
// A beat that echoes this revision comes from a node that has seen every
// takeover that relied on the withdrawal (rule 4).
func (m *Machine) resumeGrantees(own *record.Member) {
	for life, g := range m.grantees {
		if g.barred && !slices.Contains(own.Withdrawn, life) {
			g.barred, g.muted, g.withdraw, g.floor = false, false, false, own.Revision
		}
	}
}

// excuseSilence starts every silence timer again, after this node was itself paused.
func (m *Machine) excuseSilence() {
	m.paused, m.resumed = m.now.Sub(m.wake), m.now
	for _, g := range m.grantees {
		g.silentFrom = m.now
	}
	for _, l := range m.peers {
		if l.unanswered != 0 && !l.silent {
			l.unanswered = m.now
		}
	}
}
