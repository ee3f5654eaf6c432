package elect

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// A planned move of a VIP with linger adds two steps to a handover:
//
//	holding ──▶ offering ──────────────▶ lingering ──▶ released
//	            the kernel learns its    no ARP, before the seat is written;
//	            connections, and our     those connections go on
//	            report says so
//
// The successor finds that report when it gets the seat, and so knows to pass the
// connections back. Who answers ARP is still settled by the seat alone.

// offerPatience is how long a handover waits for the offer, before it goes ahead as a plain one.
const offerPatience = 3 * time.Second

// Relay is how a node shares a VIP's traffic with the others that have connections to it.
type Relay struct {
	// Peers are those nodes, in order. Each gets a client's segments of connections that are
	// not ours. What comes from one of them is never passed on, so nothing loops.
	Peers []Party
	// Front is the peer that takes what is new, from when it announces. With none, this node does.
	Front string
	// Passing says that Front is known to have announced.
	Passing bool
}

// Party is a node, and where to send it each address's frames.
type Party struct {
	Node string
	MACs map[netip.Addr]record.MAC
}

func (r *Relay) equal(other *Relay) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.Front == other.Front && r.Passing == other.Passing &&
		slices.EqualFunc(r.Peers, other.Peers, func(a, b Party) bool { return a.Node == b.Node && maps.Equal(a.MACs, b.MACs) })
}

// lingerState is this node's part in a VIP's lingering moves.
type lingerState struct {
	offered clock.Instant // since when a handover has waited for our offer; zero if none does
	left    *lingering    // nil unless we keep the connections of a hold that we gave up
	relay   *Relay
	muted   bool // as last listed in Holds
}

type lingering struct {
	term      uint64
	addresses []netip.Addr
	ends      clock.Instant
	holder    string        // whose promises we depend on
	promised  clock.Instant // by it, or by one before it
	front     string
	passing   bool
}

// relayOf returns a live node's part in a VIP's lingering moves.
func (v *View) relayOf(node, vip string) (record.Relay, bool) { return v.report(node).RelayOf(vip) }

// mayLinger reports that nothing here is against keeping a VIP's connections. Being drained or stopped is not.
func (m *Machine) mayLinger(v *vip) bool {
	_, able := m.report.want.RelayOf(v.name)
	return able && v.want != nil && v.want.Config.Linger > 0 && v.want.Unfit == nil && m.obstacle == nil && m.joined()
}

// offer reports whether a handover is to linger, and whether it must wait for that.
func (m *Machine) offer(v *vip, h handover) (lingers, waiting bool) {
	if v.giving {
		return false, false // it was settled at the first write
	}
	_, able := m.view.relayOf(h.successor, v.name)
	l := m.peers[h.successor]
	if m.since(&v.offered, able && h.cause.Planned() && v.open && m.mayLinger(v) && l != nil && !l.silent) == 0 {
		return false, false
	}
	told, _ := m.view.relayOf(m.id.Node, v.name)
	own, _ := m.report.want.RelayOf(v.name)
	lingers = told.Term == v.seat.Term && own.Term == v.seat.Term && !m.retractions()[v.name]
	return lingers, !lingers && !m.reached(v.offered.Add(offerPatience))
}

func (m *Machine) beginLingering(v *vip, successor string) {
	v.left = &lingering{
		term: v.seat.Term, addresses: v.addresses, ends: m.now.Add(v.want.Config.Linger),
		holder: successor, promised: v.until, front: successor,
	}
}

// planLinger follows the seat while we linger, and works out the VIP's Relay.
func (m *Machine) planLinger(v *vip, p *placement) {
	if !m.seated(v) || v.giving {
		v.offered = 0
	}
	if v.left != nil && !m.keepsLingering(v) {
		v.left = nil
	}
	if l := v.left; l != nil {
		if !m.seated(v) {
			l.holder = v.seat.Holder
			// An earlier front goes on taking what is new until the holder is ready for it.
			if r := m.view.report(l.holder); r != nil && r.Serving[v.name] == v.seat.Term {
				l.front, l.passing = l.holder, true
			} else if !l.passing {
				l.front = l.holder
			}
		}
		m.reach(l.holder, p)
	}
	m.noteRelay(v)
}

func (m *Machine) keepsLingering(v *vip) bool {
	l, s := v.left, v.seat
	own, _ := m.report.want.RelayOf(v.name)
	if !m.mayLinger(v) || own.Term != l.term || own.Done || s == nil || !slices.Equal(m.usable(v), l.addresses) {
		return false
	}
	if s.Term == l.term {
		return v.giving
	}
	_, able := m.view.relayOf(s.Holder, v.name)
	return able && s.Why.Cause.Planned() && m.view.HasSession(s.Holder, s.Life)
}

func (m *Machine) noteRelay(v *vip) {
	if relay := m.relayFor(v); !relay.equal(v.relay) {
		v.relay = relay
		m.layout++
	}
}

func (m *Machine) relayFor(v *vip) *Relay {
	if v.want == nil || v.want.Config.Linger == 0 || v.left == nil && !m.seated(v) {
		return nil
	}
	var r Relay
	if l := v.left; l != nil {
		r.Front, r.Passing = l.front, l.passing
	} else if v.offered != 0 {
		r.Front = v.successor
	}
	for _, node := range slices.Sorted(maps.Keys(m.view.Members)) {
		theirs, able := m.view.relayOf(node, v.name)
		// Without etcd we would never hear that it has done. Its clock may be 1% slower.
		lingers := theirs.Term != 0 && (!m.seated(v) || v.seat.Why.Cause.Planned() && !m.reached(v.seatedAt.Add(theirs.Linger+theirs.Linger/100)))
		if able && node != m.id.Node && (lingers || node == r.Front || node == v.seat.Holder) {
			r.Peers = append(r.Peers, Party{node, theirs.MACs})
		}
	}
	if r.Front == "" && len(r.Peers) == 0 {
		return nil
	}
	return &r
}

// listLingering lists the hold of a VIP that we linger for. Like a holder's it rests on promises,
// the new holder's and etcd's, but once it has lapsed it is over.
func (m *Machine) listLingering(v *vip, open bool) {
	var until clock.Instant
	if l := v.left; l != nil && !open {
		if peer := m.peers[l.holder]; peer != nil {
			l.promised = max(l.promised, counted(peer.promise.sent, peer.promise.length))
		}
		until = min(l.ends, l.promised, counted(m.etcd.asOf, m.id.TTL))
	}
	muted := !m.passed(until)
	if muted {
		m.out.Holds = append(m.out.Holds, Hold{VIP: v.name, Term: v.left.term, Addresses: v.left.addresses, Until: until, Lingering: true, Relay: v.relay})
	} else if v.left != nil {
		v.left = nil
		m.noteRelay(v)
	}
	if muted != v.muted {
		v.muted = muted
		m.layout++
	}
}

// Lingering returns how each node stands that keeps connections of a VIP which it no longer holds.
func (c *Cluster) Lingering(vip string) map[string]record.Relay {
	var nodes map[string]record.Relay
	for node := range c.Members {
		if r, _ := c.Report(node).RelayOf(vip); r.Term != 0 && c.Seats[vip] != nil && c.Seats[vip].Holder != node {
			put(&nodes, node, r)
		}
	}
	return nodes
}
