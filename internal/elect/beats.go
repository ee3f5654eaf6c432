package elect

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

const (
	maxWitnesses  = 2
	shortFailover = 60 * time.Millisecond
)

// The timers of the beats, as so many to a failover.
const (
	beatsPerFailover = 3
	// More are for a holder with one witness, which it must miss and drop before its promise ends,
	// and for a failover so short that the kernel's ticks take much of it.
	quickBeatsPerFailover = 5
	// A beat is repeated until it is answered, so few are needed at rest and a lossy network still lets one through.
	repeatsPerFailover = 10
	// A peer is silent once a beat and its first two repeats have gone unanswered.
	triesToSilence = 3
	// momentsPerFailover sets how long a node waits for another's turn, and may itself be late.
	momentsPerFailover = 5
)

// peerState is a node that this one asks for promises.
type peerState struct {
	// From its member record as last seen, which stands while the record is absent.
	address  netip.AddrPort
	life     record.Life
	revision int64

	promise    promise
	latency    time.Duration
	asked      clock.Instant // when the last beat left that was not a repeat
	lastSent   clock.Instant
	unanswered clock.Instant // when the first beat after the last answered one left
	urgent     bool          // it gets a beat now, not with the next round
	awaited    bool          // a handover waits for its answer

	silent    bool // it has missed triesToSilence beats
	promising bool // it has not, and its promise is good

	confirmation
}

// promise is a witness's newest acknowledgement.
type promise struct {
	life   record.Life
	sent   clock.Instant
	length time.Duration
	usual  time.Duration // what it would have been with no pause ahead
}

type beatSchedule struct {
	targets  []string
	last     clock.Instant
	shortest time.Duration // the least failover on our seats; zero if we have none
	lone     bool          // one of them has a single witness
}

// partOfFailover returns one in so many of the least failover that binds this node.
func (m *Machine) partOfFailover(parts time.Duration) time.Duration {
	failover := m.wants.Failover
	if m.beats.shortest > 0 {
		failover = min(failover, m.beats.shortest)
	}
	return failover / parts
}

func (m *Machine) beatInterval() time.Duration {
	if m.beats.lone || m.partOfFailover(1) < shortFailover {
		return m.partOfFailover(quickBeatsPerFailover)
	}
	return m.partOfFailover(beatsPerFailover)
}

// owes reports that the peer's last promise has yet to end.
func (l *peerState) owes(now clock.Instant) bool {
	return l.promise.life == l.life && now < l.promise.sent.Add(l.promise.length)
}

func (m *Machine) heardAck(p Packet) {
	for _, l := range m.peers {
		if l.life != p.From || p.Sent <= l.promise.sent || p.Sent > l.lastSent {
			continue
		}
		l.promise, l.latency = promise{p.From, p.Sent, p.Promise, min(p.Promise, m.wants.Failover)}, m.now.Sub(p.Sent)
		if l.unanswered = 0; p.Sent < l.asked {
			l.unanswered = min(l.asked, p.Sent.Add(m.beatInterval()))
		}
		if l.awaited {
			l.awaited = false
			m.replan()
		}
	}
}

// judgePeers notes which nodes are promising and which have gone silent.
func (m *Machine) judgePeers() {
	for _, l := range m.peers {
		silent := l.unanswered != 0 && m.passed(l.unanswered.Add(triesToSilence*m.partOfFailover(repeatsPerFailover)))
		promising := !silent && l.owes(m.now)
		if silent != l.silent || promising != l.promising {
			l.silent, l.promising = silent, promising
			m.replan()
		}
	}
}

// reach makes sure that a node gets beats, and returns its state. It returns nil
// for a node whose address has never been seen.
func (m *Machine) reach(node string, p *placement) *peerState {
	l, member := m.peers[node], m.view.Members[node]
	if member != nil && member.Address.IsValid() && m.wants.Address.IsValid() {
		if l == nil {
			l = &peerState{}
			m.peers[node] = l
		}
		if l.life != member.Life {
			l.unanswered, l.silent, l.promising, l.confirmation = 0, false, false, confirmation{}
		}
		if l.revision != member.Revision && !l.promising {
			l.urgent = true // it may have been waiting for us to echo this
		}
		l.address, l.life, l.revision = member.Address, member.Life, member.Revision
	}
	if l != nil {
		p.reached[node] = true
	}
	return l
}

// choosePeers settles who gets beats: every witness that we have, have proposed
// or would choose, and whoever must hear us before it resumes.
func (m *Machine) choosePeers(p *placement) {
	m.beats.shortest, m.beats.lone = 0, false
	for _, v := range m.order {
		if v.want != nil && !m.stopping {
			m.wouldChoose(v, p)
		}
		for _, q := range m.quorums(v) {
			if m.beats.shortest == 0 || q.Failover < m.beats.shortest {
				m.beats.shortest = q.Failover
			}
			m.beats.lone = m.beats.lone || len(q.Witnesses) == 1 || q.Referee != ""
			for _, node := range q.Witnesses {
				m.reach(node, p)
			}
		}
	}
	for node, member := range m.view.Members {
		// A node that is leaving is the first witness of whatever it hands us.
		if slices.Contains(member.Withdrawn, m.life) || member.Leaving && m.peers[node] != nil || m.unseen[member.Life] {
			m.reach(node, p)
		}
	}
	maps.DeleteFunc(m.peers, func(node string, _ *peerState) bool { return !p.reached[node] })
	m.beats.targets = slices.Sorted(maps.Keys(m.peers))
}

// wouldChoose returns the best witnesses for a VIP among the nodes that are
// promising. The order is the same for every VIP with the same `nodes`, so that
// beats do not grow with the number of VIPs.
func (m *Machine) wouldChoose(v *vip, p *placement) []string {
	nodes := v.want.Config.Nodes
	for _, c := range p.choices {
		if slices.Equal(c.nodes, nodes) {
			return c.witnesses
		}
	}
	var chosen []string
	asked := 0
	for _, listed := range []bool{true, false} {
		for _, node := range p.ring {
			if slices.Contains(nodes, node) != listed || len(chosen) == maxWitnesses {
				continue
			}
			// Beyond those that may yet answer, only a node that already does is worth a beat.
			if l := m.peers[node]; asked >= maxWitnesses && (l == nil || !l.promising) {
				continue
			}
			if l := m.reach(node, p); l != nil && !l.silent {
				if asked++; l.promising {
					chosen = append(chosen, node)
				}
			}
		}
	}
	slices.Sort(chosen)
	p.choices = append(p.choices, choice{nodes, chosen})
	return chosen
}

// Beat returns the packets that need no plan: answers, and the beats that are due.
// Sent before Decide is called, they do not wait for one.
func (m *Machine) Beat(now clock.Instant) (packets []Datagram) {
	m.now = now
	m.sendBeats()
	packets, m.out.Packets = m.out.Packets, nil
	return packets
}

func (m *Machine) sendBeats() {
	if len(m.beats.targets) == 0 {
		return
	}
	// A node that has been woken by a beat sends its own early. The nodes so fall
	// into step, and each wakes once a round and not once for each packet.
	elapsed := m.now.Sub(m.beats.last)
	round := elapsed >= m.beatInterval() || len(m.out.Packets) > 0 && elapsed >= m.beatInterval()/2
	if round {
		m.beats.last = m.now
	}
	m.wakeAt(m.beats.last.Add(m.beatInterval()))
	for _, node := range m.beats.targets {
		switch l := m.peers[node]; {
		case l == nil:
		case round || l.urgent:
			l.asked, l.urgent = m.now, false
			if m.sendBeat(l); l.lagging && l.queried < m.now {
				m.sendQuery(l)
			}
		case l.unanswered != 0 && (!l.silent || l.owes(m.now)) && m.passed(m.repeatDue(l)):
			m.sendBeat(l)
		}
	}
}

func (m *Machine) repeatDue(l *peerState) clock.Instant {
	return l.lastSent.Add(m.partOfFailover(repeatsPerFailover))
}

func (m *Machine) sendBeat(l *peerState) {
	if l.lastSent = m.now; l.unanswered == 0 {
		l.unanswered = m.now
	}
	m.wakeAt(m.repeatDue(l))
	m.out.Packets = append(m.out.Packets, Datagram{l.address, Packet{
		Kind: Beat, From: m.life, To: l.life, Revision: l.revision, Sent: m.now, Promise: max(m.wants.Failover, m.pause),
	}})
}
