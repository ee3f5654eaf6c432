package elect

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// A VIP with a referee can be held without etcd, by the word of its own link. In each round a
// node says on the link how it stands, asks the referee for its MAC, and hears what the others say.
//
//	listening ──nobody claims──▶ bidding ──unopposed for a failover──▶ claiming
//
// If the referee has answered, this node was on the link, so the others there have heard it and it them.

// Stance is what a node says on a VIP's link.
type Stance uint8

// The stances.
const (
	Listening Stance = iota // it says nothing
	Bidding                 // it will answer unless it is opposed
	Claiming                // it answers
)

// Voice is a stance, and whose it is. Of two that conflict, the lower Rank and then the lower Node prevails.
type Voice struct {
	Stance Stance
	Rank   uint8
	Node   uint8 // its place among the VIP's contenders
}

func (a Voice) prevails(b Voice) bool {
	return a.Stance >= b.Stance && cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Node, b.Node)) <= 0
}

// Question is one VIP's part in a round. The Voice must go out before the referee is asked.
type Question struct {
	VIP     string
	Link    string
	Addr    netip.Addr // the VIP's first
	Referee netip.Addr // not valid for the link's gateway
	Voice
}

// Answer is all that has come in for a VIP since its Question.
type Answer struct {
	Referee bool
	InUse   bool // some host's kernel has answered for the address
	Voices  []Voice
}

// linkState is what the rounds have shown of one VIP.
type linkState struct {
	said  Voice
	asked clock.Instant
	ended int // how many rounds have; the first may have had no length

	answered clock.Instant // by the referee
	claimed  clock.Instant // the start of the last round in which another host did
	heard    clock.Instant // the end of that round, which is late if we were frozen
	claimant string        // if it is known to be one of the contenders
	yielder  string        // the last node that was seen to give the seat up, and when
	yielded  clock.Instant
	outbid   clock.Instant
	// Since then the referee has answered in every round, and nobody has claimed; and we have bid unopposed.
	quietFrom, biddingFrom clock.Instant

	until clock.Instant // we may go on answering until then
	// taken is when we began to answer by the link's word alone. It is zero once the seat is known to cover that.
	taken clock.Instant
	base  int64 // one more than the seat's revision at some time after that; zero until it is known
	told  LinkStanding
	seen  clock.Instant // when the seat's revision last changed

	urged bool // an operator wants a bid in spite of a drain, which cannot be ended without etcd
}

type rounds struct {
	vips []*vip // those with a referee
	last clock.Instant
	// failover is that of the round under way. A reload takes effect with the next, or a hold could lapse between the two.
	failover time.Duration
	due      bool // one has ended, and the next has yet to begin
}

const roundsPerFailover = 5

func (v *vip) refereed() bool { return v.want != nil && len(v.want.Contenders) > 0 }

func (m *Machine) roundInterval() time.Duration { return m.rounds.failover / roundsPerFailover }

// linkFailover is for how long the referee's answer counts.
func (m *Machine) linkFailover() time.Duration { return max(m.rounds.failover, m.wants.Failover) }

// RoundDue reports that EndRound is to be called, with a time read before the link is, and then Decide with that same time.
func (m *Machine) RoundDue(now clock.Instant) bool {
	return len(m.rounds.vips) > 0 && now.Sub(m.rounds.last) >= m.roundInterval()
}

// EndRound takes the answers to the last Questions, by VIP.
func (m *Machine) EndRound(now clock.Instant, answers map[string]Answer) {
	m.now, m.rounds.last, m.rounds.due = now, now, true
	for _, v := range m.rounds.vips {
		if m.hear(v, answers[v.name]); v.link.told != m.linkStanding(v) || v.link.quietFrom != 0 && !v.open {
			m.replan()
		}
	}
	m.rounds.failover = m.wants.Failover
}

func (m *Machine) hear(v *vip, a Answer) {
	l, claimed, opposed := &v.link, a.InUse, false
	for _, voice := range a.Voices {
		if voice.Stance == Claiming {
			if claimed = true; int(voice.Node) < len(v.want.Contenders) {
				l.claimant = v.want.Contenders[voice.Node]
			}
		}
		opposed = opposed || voice.prevails(l.said)
	}
	l.ended++
	l.urged = l.urged && !claimed && !m.reachable()
	if a.Referee {
		l.answered = m.now
	}
	if claimed {
		l.claimed, l.heard = l.asked, m.now
	} else if !m.lately(l.heard, roundsPerFailover) {
		l.claimant = ""
	}
	if opposed {
		l.outbid = m.now
	}
	// A long round may have had a time off the link in it.
	quiet := a.Referee && !claimed && m.now.Sub(l.asked) <= m.rounds.failover/2
	span(&l.quietFrom, l.asked, quiet)
	span(&l.biddingFrom, l.asked, quiet && l.said.Stance == Bidding && !opposed)

	switch {
	case l.said.Stance == Claiming && opposed:
		l.until = 0
	case l.said.Stance == Claiming && a.Referee && m.now < v.until: // rule 10
		l.until = counted(l.asked, m.linkFailover())
	case !v.open && m.outlasted(v, l.biddingFrom) && m.now >= m.owedUntil() && m.mayBid(v): // rules 11 and 12
		l.until, l.taken, l.base = counted(l.asked, m.linkFailover()), m.now, 0
		m.replan()
	}
}

// span keeps *from at the start of an unbroken run of rounds, or zero.
func span(from *clock.Instant, start clock.Instant, goesOn bool) {
	if !goesOn {
		*from = 0
	} else if *from == 0 {
		*from = start
	}
}

// lately reports whether t was within that many rounds of the last.
func (m *Machine) lately(t clock.Instant, rounds int) bool {
	return t != 0 && m.rounds.last.Sub(t) < time.Duration(rounds)*m.roundInterval()
}

// outlasted reports that a run of rounds has gone on for longer than any holder's last answer from the referee counts.
func (m *Machine) outlasted(v *vip, from clock.Instant) bool {
	wait := m.linkFailover()
	if v.seat != nil {
		wait = max(wait, v.seat.Failover)
	}
	return from != 0 && m.rounds.last.Sub(from) >= wait
}

// owedUntil is when the last of our promises ends.
func (m *Machine) owedUntil() (until clock.Instant) {
	for _, g := range m.grantees {
		until = max(until, g.promised)
	}
	return until
}

// withholds reports that we promise nobody anything, because we answer for a VIP whatever its seat says, or are about to.
func (m *Machine) withholds() bool {
	return slices.ContainsFunc(m.rounds.vips, func(v *vip) bool { return v.link.taken != 0 || v.link.said.Stance == Bidding })
}

// mayBid leaves a VIP to etcd while that works and another node is heard.
func (m *Machine) mayBid(v *vip) bool {
	if m.fitness(v) != nil && (!v.link.urged || !m.onlyDrained(v)) || m.leaving() || m.lately(v.link.outbid, 2) {
		return false
	}
	for _, g := range m.grantees {
		if m.lately(g.lastBeat, 2) {
			return m.seated(v) && !v.giving || !m.reachable()
		}
	}
	return true
}

// beginRound asks the next Questions. It comes after the holds have been listed.
func (m *Machine) beginRound() {
	if len(m.rounds.vips) == 0 {
		return
	}
	m.wakeAt(max(m.rounds.last.Add(m.roundInterval()), m.now+1))
	if !m.rounds.due {
		return
	}
	m.rounds.due = false
	for _, v := range m.rounds.vips {
		l, rules := &v.link, v.want.Config
		l.asked, l.said = m.now, Voice{Rank: m.rank(v), Node: uint8(slices.Index(v.want.Contenders, m.id.Node))}
		if v.open {
			l.said.Stance = Claiming
		} else if l.quietFrom != 0 && m.mayBid(v) {
			l.said.Stance = Bidding
		}
		m.out.Questions = append(m.out.Questions, Question{v.name, v.want.Link, v.want.Addresses[0].WithZone(""), rules.Referee.Addr, l.said})
	}
}

// rank puts first a holder that has its promises, since no claim would make that one stop.
// The seat alone would not do: a node that is cut from etcd may believe that it still has it.
func (m *Machine) rank(v *vip) uint8 {
	if m.seated(v) && !v.giving {
		if v.link.taken == 0 && m.now < m.quorumUntil(v.seat) {
			return 0
		}
		return 1
	}
	if i := slices.Index(v.want.Config.Prefer, m.id.Node); i >= 0 {
		return uint8(min(i+2, math.MaxUint8))
	}
	return math.MaxUint8
}

// linkUntil is until when the link's word lets us answer. Another node can take the VIP without etcd, so one that is unfit lets go.
func (m *Machine) linkUntil(v *vip) clock.Instant {
	if !v.refereed() || m.fault(v) != nil {
		return 0
	}
	if unfit := m.fitness(v); unfit != nil && unfit.Code == diag.NotListed {
		return 0
	}
	return v.link.until
}

// LinkStanding is what its link says of a VIP that has a referee.
type LinkStanding struct {
	RefereeSilent bool
	Claimant      string // another node that answers
	Alone         bool   // if we answer, only the referee vouches for that
	Unclaimed     bool   // the referee has answered for two failovers under this seat, and no claim has come
}

func (m *Machine) linkStanding(v *vip) LinkStanding {
	if !v.refereed() {
		return LinkStanding{}
	}
	alone := v.link.taken != 0 || m.seated(v) && v.seat.Referee != "" && !m.allPromising(v.seat.Witnesses)
	l := &v.link
	return LinkStanding{
		RefereeSilent: !m.lately(l.answered, 2*roundsPerFailover) && m.rounds.last.Sub(m.born) > m.wants.Failover,
		Claimant:      l.claimant, Alone: alone,
		Unclaimed: !v.open && l.quietFrom != 0 && m.outlasted(v, max(l.quietFrom, l.seen).Add(m.wants.Failover)),
	}
}
