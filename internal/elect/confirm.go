package elect

import (
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// A node that answers beats may have lost etcd, and would never see the seat that
// it was handed. So a holder first has its successor confirm that it reads etcd.

const (
	// confirmPatience is how much longer than ours a successor's read may take. The
	// holder goes on answering meanwhile.
	confirmPatience = 300 * time.Millisecond
	// queryEvery paces queries, and is how long a confirmation is good for.
	queryEvery = 100 * time.Millisecond
)

// confirmation is what a peer has said of its way to etcd.
type confirmation struct {
	queried   clock.Instant
	confirmed clock.Instant // when its last confirmation arrived
	lagging   bool          // it has not confirmed in time, and is passed over until it does
}

// query is one that this node has yet to confirm.
type query struct {
	Datagram // the answer
	at       clock.Instant
}

// confirms reports whether a successor has shown, during this handover, that it reads etcd.
func (m *Machine) confirms(v *vip, successor *record.Member, ready bool) bool {
	l := m.peers[successor.Name]
	if !successor.Confirms || l == nil || l.silent {
		return true // it cannot be asked
	}
	if v.intent == 0 || l.confirmed != 0 && l.confirmed >= v.intent.Add(-queryEvery) {
		return true
	}
	if ready && m.reached(m.since(&v.readied, true).Add(confirmPatience)) {
		l.lagging, v.readied = true, 0
		m.replanAt(m.now.Add(time.Microsecond))
	} else if l.queried < v.intent || ready && m.reached(l.queried.Add(queryEvery)) {
		m.sendQuery(l)
		m.replanAt(m.now.Add(queryEvery))
	}
	return false
}

func (m *Machine) sendQuery(l *peerState) {
	l.queried = m.now
	m.out.Packets = append(m.out.Packets, Datagram{l.address, Packet{Kind: Query, From: m.life, To: l.life, Sent: m.now, Promise: m.wants.Failover}})
}

func (m *Machine) heardQuery(p Packet, from netip.AddrPort) {
	q := query{Datagram{from, p}, m.now}
	q.Packet.Kind, q.Packet.From, q.Packet.To = Confirm, m.life, p.From
	if i := slices.IndexFunc(m.queries, func(old query) bool { return old.Packet.To == p.From }); i >= 0 {
		m.queries[i].Datagram = q.Datagram // a read that is under way still counts
	} else {
		m.queries = append(m.queries, q)
	}
}

func (m *Machine) confirmQueries() {
	m.queries = slices.DeleteFunc(m.queries, func(q query) bool {
		if m.fresh(q.at) && m.joined() && !m.ailing() {
			m.out.Packets = append(m.out.Packets, q.Datagram)
			return true
		}
		return m.now.Sub(q.at) > m.id.TTL
	})
}

func (m *Machine) heardConfirm(p Packet) {
	for _, l := range m.peers {
		if l.life == p.From {
			l.confirmed, l.lagging = m.now, false
			m.replan()
		}
	}
}
