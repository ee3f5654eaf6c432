package elect

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// To the other nodes, a restart in place is a pause that was prepared for. The node
// lengthens its seats' timers, gets promises that long, and ceases to be a witness.
// The next process then goes on with the same life, from a Checkpoint.

// Checkpoint is what a life must remember besides the records. Later releases read it.
type Checkpoint struct {
	Life     record.Life
	Quiet    clock.Instant
	Floor    int64
	Promises []Promised
	Holds    []Hold
}

// Promised is what a witness owes one grantee.
type Promised struct {
	To     record.Life
	Until  clock.Instant
	Floor  int64
	Barred bool
}

// Pause prepares for a pause of about that length or, given zero, no longer does.
func (m *Machine) Pause(length time.Duration) {
	m.pause = length
	m.replan()
}

// leaving reports that this node is to get no VIP and witness none.
func (m *Machine) leaving() bool { return m.stopping || m.pause > 0 }

// restartPatience is how long a stop waits for a successor that is restarting in place.
const restartPatience = 5 * time.Second

// awaitsRestart reports that a stopping holder with no successor keeps a VIP, because one is about to be back.
func (m *Machine) awaitsRestart(v *vip) bool {
	returning := func(c *record.Campaign) bool {
		member := m.view.Members[c.Node]
		return c.Life != m.life && member != nil && member.Life == c.Life && m.view.Drains[c.Node] == nil &&
			(member.Restarting || m.awaiting != 0 && !member.Leaving) // its new program has yet to campaign
	}
	if !m.stopping || !v.open || v.giving || v.want == nil || m.obstacle != nil || v.want.Unfit != nil || !slices.ContainsFunc(m.view.Campaigns[v.name], returning) {
		return false
	}
	return !m.reached(m.since(&m.awaiting, true).Add(restartPatience))
}

// Checkpoint returns the state to go on from, or what the pause still waits for.
// It stays good only if the Machine is given nothing more.
func (m *Machine) Checkpoint(now clock.Instant) (Checkpoint, error) {
	switch own := m.member(); {
	case m.pause == 0 || m.stopping:
		return Checkpoint{}, errors.New("vipd is stopping")
	case own == nil || !own.Leaving || m.self.unsettled || m.planDue == 0:
		return Checkpoint{}, errors.New("etcd has yet to take this node's record")
	}
	if s := m.dependent(); s != nil {
		return Checkpoint{}, fmt.Errorf("%s still needs this node as a witness", s.Holder)
	}
	for _, v := range m.mine {
		if err := m.outlastsPause(v, now); err != nil {
			return Checkpoint{}, fmt.Errorf("%s %w", v.name, err)
		}
	}
	c := Checkpoint{Life: m.life, Quiet: m.quiet, Floor: m.self.floor, Holds: m.holds}
	for life, g := range m.grantees {
		c.Promises = append(c.Promises, Promised{life, g.promised, g.floor, g.barred})
	}
	return c, nil
}

func (m *Machine) outlastsPause(v *vip, now clock.Instant) error {
	switch {
	case v.muted || v.relay != nil:
		return errors.New("has connections that linger after a move")
	case !m.seated(v) && !v.open:
		return nil
	case v.forced.holding || v.link.taken != 0:
		return errors.New("is held without a seat")
	case v.unfit != nil && !m.staysUntilRelieved(v):
		return errors.New("has yet to be handed over")
	case v.unsettled || !v.open: // the next process could not know what may yet land
		return errors.New("is changing hands or witnesses")
	case v.until < now.Add(m.pause*4/5):
		return errors.New("has no promise that lasts long enough")
	}
	return nil
}

// dependent returns another node's seat that needs this one as a witness, if there is one.
func (m *Machine) dependent() *record.Seat {
	for name, s := range m.view.Seats {
		// A withdrawal goes with our record, so that must stay until somebody has made use of it.
		taker := func(c *record.Campaign) bool {
			return c.Life != s.Life && c.Life != m.life && m.view.standing(c) && !m.view.Members[c.Node].Leaving
		}
		if g := m.grantees[s.Life]; g != nil && s.Referee == "" && slices.Contains(s.Witnesses, m.id.Node) && (!g.barred || slices.ContainsFunc(m.view.Campaigns[name], taker)) {
			return s
		}
	}
	return nil
}

// Resume makes a new Machine go on from a Checkpoint. The updates, which begin
// with a snapshot, are those that the old one had seen by then.
func (m *Machine) Resume(now clock.Instant, c Checkpoint, updates []Update) {
	m.life, m.quiet, m.self.floor = c.Life, c.Quiet, c.Floor
	for _, u := range updates {
		m.Observe(now, u)
	}
	m.unseen = nil
	for _, p := range c.Promises {
		m.grantees[p.To] = &grantee{silentFrom: now, promised: p.Until, floor: p.Floor, barred: p.Barred, withdraw: p.Barred, barredAt: now}
		if now < p.Until && !p.Barred {
			m.grantees[p.To].lastBeat = now // it may list us on the strength of that promise, before it beats again
		}
	}
	m.sortVIPs()
	for _, h := range c.Holds {
		if v := m.vips[h.VIP]; v != nil {
			m.observeSeat(v)
			v.accepted, v.open, v.term, v.until, v.carried = true, true, h.Term, h.Until, h.Until
		}
	}
	m.holds = c.Holds
}

// cutsShort reports that proposing a seat would close a hold that was carried
// through a pause, because this process has no promises of its own yet.
func (m *Machine) cutsShort(v *vip, next *record.Seat) bool {
	return m.quorumUntil(next) <= m.now.Add(next.Failover/2) && !m.reached(v.carried)
}

// With a referee, a witness that boots without etcd knows nothing of a long promise, and bids after
// one failover. So such a promise is relied on only for the time in which this node has no daemon (rule 16).

// reliableFor returns how much of a promise counts. A long one does while a pause is ahead and it keeps being renewed.
func (m *Machine) reliableFor(p promise, s *record.Seat) time.Duration {
	if s.Referee != "" && (m.pause == 0 || m.passed(counted(p.sent, p.usual))) {
		return p.usual
	}
	return p.length
}

// carriedUntil returns the end of the hold that was carried through a pause. With
// a referee, that ends once this process has a hold of its own, or has had a failover to get one.
func (m *Machine) carriedUntil(v *vip) clock.Instant {
	if v.carried != 0 && v.seat.Referee != "" && (v.link.ended > roundsPerFailover || m.coveredUntil(v, v.seat) > m.now.Add(m.wants.Failover/2)) {
		v.carried = 0
	}
	return v.carried
}
