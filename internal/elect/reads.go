package elect

import (
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/sys/clock"
)

// etcdPromise is what linearizable reads have shown. One read covers every VIP:
// once the watch has delivered the newest seat that the read saw, the view
// lacks no seat written before the read was sent.
type etcdPromise struct {
	asOf     clock.Instant // the view is at least this new; zero if never shown
	steady   clock.Instant // reads have succeeded with no long gap, under one leader, since then
	raftTerm uint64
	answered clock.Instant
	lastSent clock.Instant
	wanted   clock.Instant // a plan waits for a read sent at or after this

	waiting []answer // until the watch catches up
}

type answer struct {
	sent clock.Instant
	ReadResult
}

const (
	readsPerTTL = 5
	// rereadAfter paces reads that a plan waits for while etcd does not answer.
	rereadAfter = 100 * time.Millisecond
)

// fresh reports whether a read begun at or after t has succeeded, and asks for one if not.
func (m *Machine) fresh(t clock.Instant) bool {
	if m.etcd.asOf < t {
		m.etcd.wanted = max(m.etcd.wanted, t)
	}
	return m.etcd.asOf >= t
}

// reachable reports that etcd has answered one of the last two reads.
func (e etcdPromise) reachable(now clock.Instant, ttl time.Duration) bool {
	return e.asOf != 0 && now.Sub(e.answered) < ttl/2
}

func (m *Machine) reachable() bool { return m.etcd.reachable(m.now, m.id.TTL) }

// steadyFor reports that etcd has worked for d, counting from no earlier than t.
func (m *Machine) steadyFor(t clock.Instant, d time.Duration) bool {
	due := max(t, m.etcd.steady).Add(d)
	return m.reachable() && m.passed(due) && m.fresh(due)
}

func (m *Machine) sendRead() {
	if !m.listed {
		return
	}
	e := &m.etcd
	pace := m.id.TTL / readsPerTTL
	if e.wanted > e.asOf {
		pace = min(pace, rereadAfter)
	}
	if e.lastSent == 0 || e.wanted > e.lastSent || m.now.Sub(e.lastSent) >= pace {
		e.lastSent = m.now
		m.out.Read = &Read{Sent: m.now, seen: m.view.Revision}
		for _, s := range m.view.Seats {
			if !s.Vacant() { // a vacant one may be deleted by hand
				m.out.Read.seenSeat = max(m.out.Read.seenSeat, s.Revision)
			}
		}
	}
	m.wakeAt(e.lastSent.Add(pace))
}

// ReadDone takes the result of a Read that succeeded. A failure needs no report.
func (m *Machine) ReadDone(now clock.Instant, r Read, result ReadResult) {
	m.now = now
	if !m.listed || r.Sent < m.born {
		return
	}
	if result.Cluster != m.view.Cluster || result.Revision < r.seen || result.SeatRevision < r.seenSeat {
		m.discardView()
		return
	}
	e := &m.etcd
	// A new leader restarts every lease, however quick its election.
	if now.Sub(e.answered) >= m.id.TTL/2 || e.answered == 0 || result.RaftTerm != e.raftTerm {
		e.steady, e.raftTerm = now, result.RaftTerm
		clear(m.unwritten) // one that was sent into an outage says nothing of the present, however late it times out
	}
	e.answered = now
	e.waiting = append(e.waiting, answer{r.Sent, result})
	m.settleReads()
	if len(e.waiting) > 0 && now.Sub(e.waiting[0].sent) > m.id.TTL {
		// Reads work and the watch does not.
		e.waiting, m.out.Relist = nil, true
	}
}

func (m *Machine) discardView() {
	m.startOver()
	m.view, m.listed, m.order, m.out.Relist = View{}, false, nil, true
}

// settleReads turns each read that the watch has caught up with into etcd's promise.
func (m *Machine) settleReads() {
	e := &m.etcd
	diverged := false
	e.waiting = slices.DeleteFunc(e.waiting, func(a answer) bool {
		if a.SeatRevision > m.view.Revision {
			return false
		}
		if s := m.view.Seats[a.Seat]; s != nil && s.Revision <= a.Revision && (s.Revision != a.SeatRevision || s.Text != a.SeatValue) {
			diverged = true // within one history, the read would have shown what we have
		} else if s != nil || a.Seat == "" {
			e.asOf = max(e.asOf, a.sent)
			m.replan()
		}
		return true
	})
	if diverged {
		m.discardView()
	}
}
