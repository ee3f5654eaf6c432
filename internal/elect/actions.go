package elect

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// Actions is what the Machine wants done.
type Actions struct {
	// Holds is everything that this node may answer for, in order of VIP. The fence
	// must allow no more than this before any of Writes is sent.
	Holds []Hold
	// Layout rises when Holds differs in more than its deadlines.
	Layout  uint64
	Changes []Change

	Packets   []Datagram
	Questions []Question // if any, they begin a round
	Read      *Read
	Writes    []Write
	Campaigns []Enqueue
	// Relist asks for a new list-then-watch.
	Relist bool
	// Ailing says that etcd is of no use to this node, whose lease must then not be
	// renewed: renewals can work when nothing else does, and make it pass for present.
	Ailing bool
	// Wake is when to call Decide again if nothing happens first.
	Wake clock.Instant
}

// Hold is leave to answer for a VIP's addresses until a deadline.
type Hold struct {
	VIP       string
	Term      uint64
	Addresses []netip.Addr
	Until     clock.Instant
	// Lingering says that the VIP has been given up. The addresses may carry
	// connections until the deadline, and must not be advertised.
	Lingering bool   `json:"-"`
	Relay     *Relay `json:"-"` // nil unless other nodes have connections to the VIP, or are about to
}

// Answers reports whether the hold lets this node advertise the VIP now.
func (h Hold) Answers(now clock.Instant) bool { return now < h.Until && !h.Lingering }

// Excess returns until when a fence that was given old allows something that next
// does not, or zero if it allows nothing more. Both are in order of VIP.
func Excess(old, next []Hold) (until clock.Instant) {
	for _, h := range old {
		if kept := FindHold(next, h.VIP); kept.Until < h.Until || kept.Lingering && !h.Lingering || !slices.Equal(kept.Addresses, h.Addresses) {
			until = max(until, h.Until)
		}
	}
	return until
}

// FindHold returns a VIP's hold from a list in order of VIP, or the zero Hold.
func FindHold(holds []Hold, vip string) Hold {
	if i, found := slices.BinarySearchFunc(holds, vip, func(h Hold, vip string) int { return cmp.Compare(h.VIP, vip) }); found {
		return holds[i]
	}
	return Hold{}
}

// Change says that this node has begun or ceased to answer for a VIP.
type Change struct {
	VIP    string
	Held   bool
	Term   uint64
	Cause  record.Cause
	Detail string
	Here   string // what only this node can tell of a loss: a freeze or a cut
}

// Read asks for a linearizable read of the seat that was written last.
type Read struct {
	Sent clock.Instant
	// What had been seen by then. An answer from before it shows a changed history.
	seen, seenSeat int64
}

// ReadResult answers a Read. Seat is empty if there are no seats.
type ReadResult struct {
	Cluster      uint64
	RaftTerm     uint64
	Revision     int64
	Seat         string
	SeatRevision int64
	SeatValue    string
}

// Ticket names one attempt at a write.
type Ticket struct {
	subject string
	serial  uint64
	sent    clock.Instant
}

// SameSubject reports that w is an attempt at the same key.
func (t Ticket) SameSubject(w Write) bool { return t.subject == w.subject }

// Write is a transaction: if every comparison holds, do all of Ops.
type Write struct {
	Ticket
	If  []Compare
	Ops []Op
}

// Compare holds if the key was last modified at Revision; zero means that it is absent.
type Compare struct {
	Key      string
	Revision int64
	Value    string // if not empty, it is compared in place of Revision
}

// alike holds while a record has the value that was seen.
func alike(key string, seen record.Stored) Compare {
	return Compare{Key: key, Revision: seen.Revision, Value: seen.Text}
}

// untouched holds until a record is written again. Its revision alone would not do:
// after a restore of etcd, another value can come to have the same.
func untouched(key string, seen record.Stored) []Compare {
	return []Compare{{Key: key, Revision: seen.Revision}, alike(key, seen)}
}

// Op puts a key, or deletes it if Value is nil.
type Op struct {
	Key   string
	Value []byte
	Lease int64
	// Prefix makes a deletion one of all keys that begin with Key.
	Prefix bool
}

// Enqueue asks for a campaign for a VIP on the session with that lease.
type Enqueue struct {
	Ticket
	VIP   string
	Value []byte
	Lease int64
}

// Outcome is how a write ended. It paces the next attempt and tells whether writes work: what was
// written is learned from the watch alone.
type Outcome int

// The outcomes.
const (
	Committed Outcome = iota
	Refused           // a comparison failed
	Unknown           // it may yet land
)

const (
	// A write that went to a dying etcd leader can hang for seconds. Each is a
	// compare-and-swap, so sending it again is harmless.
	resendAfter  = 500 * time.Millisecond
	retryRefused = 10 * time.Millisecond
	retryUnknown = 100 * time.Millisecond
)

// attempt is the latest write about one subject.
type attempt struct {
	serial uint64
	until  clock.Instant
}

// busy reports that the last write about subject should be given more time.
func (m *Machine) busy(subject string) bool {
	a, ok := m.attempts[subject]
	if ok && m.reached(a.until) {
		delete(m.attempts, subject)
		return false
	}
	return ok
}

func (m *Machine) ticket(subject string, patience time.Duration) Ticket {
	m.serial++
	m.attempts[subject] = attempt{m.serial, m.now.Add(patience)}
	m.replanAt(m.now.Add(patience))
	return Ticket{subject, m.serial, m.now}
}

// write sends a transaction. Its subject is the key whose change in the watch settles it.
func (m *Machine) write(subject string, compares []Compare, ops []Op) {
	m.noteWrite(subject, ops)
	m.out.Writes = append(m.out.Writes, Write{m.ticket(subject, resendAfter), compares, ops})
}

// WriteDone takes the outcome of a Write or an Enqueue.
func (m *Machine) WriteDone(now clock.Instant, t Ticket, outcome Outcome) {
	m.noteOutcome(now, t, outcome)
	if outcome == Committed || m.attempts[t.subject].serial != t.serial {
		return
	}
	retry := now.Add(retryUnknown)
	if outcome == Refused {
		retry = now.Add(retryRefused)
	}
	m.attempts[t.subject] = attempt{t.serial, retry}
	m.replanAt(retry)
}
