package elect

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// holderState is the state of a VIP whose seat names this node.
type holderState struct {
	seatedAt clock.Instant // when this term was first seen
	accepted bool          // we have been fit in this term, and so may answer
	revoked  bool          // our lease was revoked in this term
	carried  clock.Instant // the quorum that the last process had under the seat's current revision (rule 9)

	// Writes against the seat's current revision that may yet land. Only a
	// later revision settles them: no time-out and no read does (rule 8).
	unsettled bool
	giving    bool               // one of them gives the seat up
	proposed  []*record.Seat     // those that keep it, under other witnesses or timers
	dropping  map[netip.Addr]int // the claims that they give up, and on how many links they keep each

	intent  clock.Instant // since when we have wanted the next write
	readied clock.Instant // since when a handover has waited only for the successor

	addresses []netip.Addr // wanted, claimed, and not being given up
	ended     record.Why   // why we last gave the seat up, or lost it

	// As last listed in Holds.
	open  bool
	term  uint64
	until clock.Instant

	lingerState
}

func (m *Machine) seated(v *vip) bool { return v.seat != nil && v.seat.Life == m.life }

// observeSeat brings a VIP's state up to the seat's latest revision.
func (m *Machine) observeSeat(v *vip) {
	old, s := v.seat, m.view.Seats[v.name]
	v.seat, v.overtaken = s, v.overtaken && s != nil && m.now.Sub(v.seatedAt) < s.Failover
	if s == old || s != nil && old != nil && s.Revision == old.Revision {
		return
	}
	v.unsettled, v.giving, v.proposed, v.dropping, v.intent, v.readied = false, false, nil, nil, 0, 0
	if s == nil || old == nil || s.Term != old.Term {
		v.overtaken = v.successor == "" && s != nil && old != nil && s.Why.Cause == record.HolderSilent
	}
	v.link.seen = m.now
	v.openSince, v.sessionless, v.successor, v.carried = 0, 0, "", 0
	if s != nil && (old == nil || old.Term != s.Term) {
		v.seatedAt, v.accepted, v.revoked = m.now, v.accepted && s.Life == m.life && s.Why.Cause == record.TermRaised, false
		if s.Why.Cause.Voluntary() {
			v.link.yielder, v.link.yielded = s.Why.From, m.now
		}
		if s.Life != m.life && v.ended.Cause != record.HistoryChanged {
			v.ended = s.Why
		}
	}
}

// quorums lists the seats under each of which we need a quorum: the one seen,
// and those that we have proposed in its place (rule 7).
func (m *Machine) quorums(v *vip) []*record.Seat {
	if !m.seated(v) {
		return nil
	}
	return append([]*record.Seat{v.seat}, v.proposed...)
}

// propose notes a write that keeps the seat ours.
func (v *vip) propose(next record.Seat) {
	next.Revision = math.MaxInt64
	if !slices.ContainsFunc(v.proposed, func(s *record.Seat) bool { return sameQuorum(s, &next) }) {
		v.proposed = append(v.proposed, &next)
	}
}

func sameQuorum(a, b *record.Seat) bool {
	return a.Failover == b.Failover && a.TTL == b.TTL && a.Referee == b.Referee && slices.Equal(a.Witnesses, b.Witnesses)
}

// counted returns when a promise ends for its receiver: from when it was asked
// for, less 1% for the clocks' rates. The fence allows for the kernel's tick.
func counted(sent clock.Instant, length time.Duration) clock.Instant {
	if sent == 0 {
		return 0
	}
	return sent.Add(length - length/100)
}

// quorumUntil returns when our quorum under a seat ends. A quorum is every
// witness, or etcd and any one of them; with no witness, etcd alone.
func (m *Machine) quorumUntil(s *record.Seat) clock.Instant {
	etcd := counted(m.etcd.asOf, s.TTL)
	if len(s.Witnesses) == 0 {
		return etcd
	}
	every, best := never, clock.Instant(0)
	for _, node := range s.Witnesses {
		until := m.promisedUntil(node, s)
		every, best = min(every, until), max(best, until)
	}
	if s.Referee != "" { // any of them could take the VIP without etcd
		return every
	}
	return max(every, min(etcd, best))
}

func (m *Machine) promisedUntil(witness string, s *record.Seat) clock.Instant {
	l := m.peers[witness]
	if l == nil {
		return 0
	}
	// A restarted witness honours its earlier life's promises only as far as
	// the seats that were there before its new record tell it of them.
	if now := m.view.Members[witness]; now != nil && now.Life != l.promise.life && now.Created <= s.Revision {
		return 0
	}
	return counted(l.promise.sent, min(m.reliableFor(l.promise, s), s.Failover))
}

// deadline returns until when we may answer for a VIP.
func (m *Machine) deadline(v *vip) clock.Instant {
	// These two trade safety for availability, but still end with the daemon.
	unproven := m.beats.last.Add(m.wants.Failover)
	if len(m.beats.targets) == 0 {
		unproven = m.now.Add(m.id.TTL)
	}
	switch {
	case v.link.taken != 0:
		return m.linkUntil(v)
	case v.want == nil || v.giving:
		return 0
	case v.forced.holding:
		m.wakeAt(m.now.Add(m.id.TTL / readsPerTTL))
		return unproven
	case !m.seated(v) || v.seat.Waiting || !v.accepted || !m.passed(m.quiet):
		return 0
	case !v.open && v.contested():
		return 0
	case !v.open && v.term != v.seat.Term && m.termIsBehind(v):
		return 0 // for one write, so that no hook is given that term
	}
	until := max(m.coveredUntil(v, v.seat), m.carriedUntil(v))
	for _, s := range v.proposed {
		until = min(until, m.coveredUntil(v, s))
	}
	if v.want.Config.KeepWithoutQuorum && v.open {
		return max(until, unproven)
	}
	return until
}

// findMine lists the VIPs that listHolds must look at, with their addresses.
func (m *Machine) findMine() {
	m.mine = m.mine[:0]
	for _, v := range m.order {
		if !v.open && !m.seated(v) && !v.forced.holding && !v.muted && v.link.taken == 0 {
			continue
		}
		m.mine = append(m.mine, v)
		if addresses := m.usable(v); !slices.Equal(addresses, v.addresses) {
			v.addresses = addresses
			m.layout++
		}
	}
}

// lazily puts off a small extension of a deadline that is still far off. Moving
// the fence is the dearest thing that an idle holder does.
func (m *Machine) lazily(old, next clock.Instant) clock.Instant {
	const near = 190 * time.Millisecond // at the default failover a beat comes first, so it seldom needs a wake-up
	if next <= old || m.pause > 0 || old.Sub(m.now) <= 2*next.Sub(old) || m.passed(old.Add(-near)) {
		return next
	}
	return old
}

func (m *Machine) listHolds() {
	m.out.Holds = make([]Hold, 0, len(m.mine))
	for _, v := range m.mine {
		v.until = m.lazily(v.until, m.deadline(v))
		open := !m.passed(v.until)
		if open != v.open {
			m.out.Changes = append(m.out.Changes, m.change(v, open))
			if v.open = open; open {
				v.term = m.out.Changes[len(m.out.Changes)-1].Term
			} else {
				m.noteTerm(v, v.term) // it may never have had a seat
			}
			if v.term > v.seatTerm() {
				m.replanAt(m.now.Add(time.Millisecond)) // to save that term, or to tell etcd of it
			}
			m.layout++
		}
		if m.listLingering(v, open); !open {
			v.link.until, v.link.taken = 0, 0
			continue
		}
		if m.seated(v) && v.term < v.seat.Term {
			v.term = v.seat.Term
			m.layout++
		}
		m.out.Holds = append(m.out.Holds, Hold{VIP: v.name, Term: v.term, Addresses: v.addresses, Until: v.until, Relay: v.relay})
	}
	m.out.Layout = m.layout
}

func (m *Machine) change(v *vip, open bool) Change {
	why, term := v.ended, v.term
	switch {
	case open && v.forced.holding:
		why, term = record.Why{Cause: record.Forced}, m.termWithoutEtcd(v)
	case open && v.link.taken != 0:
		why, term = record.Why{Cause: record.Refereed}, m.termWithoutEtcd(v)
	case open && v.term == v.seat.Term:
		why = record.Why{Cause: record.QuorumRegained}
	case open:
		why, term = v.seat.Why, v.seat.Term
	case v.want == nil:
		why = record.Why{Cause: record.Removed}
	case v.link.until > m.now && v.want.Unfit != nil && (v.link.taken != 0 || m.seated(v)):
		why = record.Why{Cause: record.BecameUnfit, Detail: v.want.Unfit.Text}
	case v.link.taken != 0 || m.seated(v) && !v.giving && v.term == v.seat.Term:
		why = record.Why{Cause: record.QuorumLapsed}
	}
	v.ended = record.Why{}
	c := Change{VIP: v.name, Held: open, Term: term, Cause: why.Cause, Detail: why.Detail}
	switch {
	case open || v.giving:
	case m.now.Sub(m.resumed) < m.wants.Failover && m.paused > m.wants.Failover/2:
		c.Here = fmt.Sprintf("vipd was frozen or starved here for %v", m.paused.Round(10*time.Millisecond))
	case why.Cause == record.QuorumLapsed && v.refereed() && m.lately(v.link.outbid, 2):
		c.Here = v.link.claimant + " answers on the link too, and prevails"
	case why.Cause == record.QuorumLapsed && v.refereed():
		c.Here = "neither the other node nor the referee answers"
	case why.Cause == record.QuorumLapsed:
		c.Here = "this node is cut off from " + strings.Join(m.unanswering(v.seat), " and ")
	}
	return c
}

// unanswering names the members of a seat's quorum whose promises have stopped coming.
func (m *Machine) unanswering(s *record.Seat) []string {
	silent := slices.DeleteFunc(slices.Clone(s.Witnesses), func(node string) bool { return m.promisedUntil(node, s) > m.now.Add(s.Failover/2) })
	if !m.reachable() || len(silent) < max(1, len(s.Witnesses)) {
		silent = append(silent, "etcd")
	}
	return silent
}
