package elect

import (
	"cmp"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// Snapshot is what a Machine knows at one moment. It can be read on any goroutine.
type Snapshot struct {
	View
	Listed bool // the View has been read from etcd
	Node   string
	Life   record.Life
	// NameTaken says that another host's session has this node's name.
	NameTaken bool

	Reachable bool          // etcd answers linearizable reads
	Confirmed bool          // it has at some time, and so Age means something
	Age       time.Duration // since the View was last shown to be current
	Latency   time.Duration // of the last read

	Standings map[string]Standing // by VIP
	Peers     map[string]Peer     // the nodes that we exchange beats with
}

// Standing is this node's own state towards one VIP.
type Standing struct {
	Open   bool          // it may answer
	Left   time.Duration // of its quorum if Open, else of the wait before it may answer
	Forced bool          // it answers without a seat
	Giving bool          // it has stopped answering and is handing over
	Unfit  *diag.Reason  // nil if it campaigns, or is about to
}

// Peer is how beats go between this node and another.
type Peer struct {
	Latency time.Duration // of our last beat that it answered
	Silent  bool          // it does not answer our beats
	Blocked bool          // and that is not because it has just died
	Heard   bool          // its own beats arrive
}

// Snapshot returns what the Machine knows.
func (m *Machine) Snapshot(now clock.Instant) *Snapshot {
	m.now = now
	s := &Snapshot{
		View: m.view.clone(), Listed: m.listed, Node: m.id.Node, Life: m.life, NameTaken: m.self.usurped != 0,
		Reachable: m.reachable(), Confirmed: m.etcd.asOf != 0, Age: now.Sub(m.etcd.asOf), Latency: m.etcd.latency,
		Standings: make(map[string]Standing, len(m.vips)), Peers: map[string]Peer{},
	}
	for name, v := range m.vips {
		st := Standing{Open: v.open && now < v.until, Forced: v.forced.holding, Giving: v.giving, Unfit: cmp.Or(m.fitness(v), v.heldBack)}
		if st.Open {
			st.Left = v.until.Sub(now)
		} else if m.seated(v) {
			st.Left = max(0, m.quiet.Sub(now), v.seatedAt.Add(v.seat.Wait).Sub(now))
		}
		s.Standings[name] = st
	}
	for node, l := range m.peers {
		member := m.view.Members[node]
		long := member != nil && (l.promise.life != member.Life || now.Sub(l.unanswered) > 2*member.TTL)
		s.Peers[node] = Peer{Latency: l.latency, Silent: l.silent, Blocked: l.silent && long && s.Reachable}
	}
	for _, g := range m.grantees {
		if g.node != "" && g.lastBeat != 0 && now.Sub(g.lastBeat) < g.failover {
			p := s.Peers[g.node]
			p.Heard = true
			s.Peers[g.node] = p
		}
	}
	return s
}

// Holder returns the node that a VIP's seat names, unless that node is known to be gone.
func (s *Snapshot) Holder(vip string) string {
	seat := s.Seats[vip]
	switch {
	case s.Standings[vip].Open:
		return s.Node
	case seat == nil || seat.Foreign() || s.Deserted(seat):
		return ""
	case s.HasSession(seat.Holder, seat.Life) || seat.Life == s.Life || s.Peers[seat.Holder].Heard:
		return seat.Holder
	}
	return ""
}

// Successors returns for each VIP the nodes that would take it, in order.
func (v *View) Successors(vips []*config.VIP) map[string][]string {
	p := v.placement()
	successors := make(map[string][]string, len(vips))
	for _, vip := range vips {
		successors[vip.Name] = slices.DeleteFunc(p.rank(vip), func(node string) bool { return node == p.holder[vip.Name] })
	}
	return successors
}

// Rebalance returns the moves that put each VIP where its rules say, and
// otherwise even out the nodes' shares.
func (v *View) Rebalance(vips []*config.VIP) map[string]string {
	p := v.placement()
	// A move can make room for one that was passed over. Rules that contradict
	// each other could go round for ever, hence the bound.
	for pass, moved := 0, true; moved && pass < len(v.Members)+2; pass++ {
		moved = false
		for _, vip := range vips {
			from, ranked := p.holder[vip.Name], p.rank(vip)
			if from == "" || len(ranked) == 0 {
				continue
			}
			to := ranked[0]
			order := p.compareRules(vip, to, from)
			if order < 0 || order == 0 && p.load[to]+1 < p.load[from] && (pass > 0 || p.overloaded(from, to, ranked)) {
				p.assign(vip.Name, to)
				moved = true
			}
		}
		moved = moved || pass == 0
	}
	moves := map[string]string{}
	for name, to := range p.holder {
		if to != v.Seats[name].Holder {
			moves[name] = to
		}
	}
	return moves
}
