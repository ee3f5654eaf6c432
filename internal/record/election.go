package record

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"time"
)

// Life names one run of one node. It is random, and never zero.
type Life uint64

// String returns the life in hexadecimal.
func (l Life) String() string { return fmt.Sprintf("%016x", uint64(l)) }

// MarshalText writes a string, because not every JSON reader keeps 64 bits of a number.
func (l Life) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (l *Life) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	*l = Life(n)
	return err
}

// Member is a node that has a session.
type Member struct {
	Stored
	Name string `json:"name"`
	Life Life   `json:"life"`
	// Instance names one network namespace of one boot.
	Instance string         `json:"instance"`
	Address  netip.AddrPort `json:"address"`
	Failover time.Duration  `json:"failover_ns"`
	TTL      time.Duration  `json:"ttl_ns"`
	// Withdrawn lists the holders that have no promise from this node and will get none.
	Withdrawn []Life `json:"withdrawn,omitempty"`
	// Leaving says that the node is stopping or about to restart in place, and is to get no VIP and witness none.
	Leaving bool `json:"leaving,omitempty"`
	// Restarting says that it is the latter, so that it will be back.
	Restarting bool `json:"restarting,omitempty"`
	// Confirms says that the node answers a query on the peer port, which the first release does not.
	Confirms bool `json:"confirms,omitempty"`
	// Amends says that the node reads amendments to reports, which the first release does not.
	Amends bool `json:"amends,omitempty"`
}

// Campaign is a node's place in the queue for a VIP.
type Campaign struct {
	Stored
	Node string `json:"node"`
	Life Life   `json:"life"`
	Key  string `json:"-"` // where it is stored
}

// Seat says who may answer for a VIP, and under which quorum.
type Seat struct {
	Stored
	Holder    string        `json:"holder"` // empty: vacant
	Life      Life          `json:"life,omitempty"`
	Instance  string        `json:"instance,omitempty"`
	Term      uint64        `json:"term"`
	Witnesses []string      `json:"witnesses,omitempty"`
	Failover  time.Duration `json:"failover_ns"`
	TTL       time.Duration `json:"ttl_ns"`
	// Referee, if set, says that the holder may go on answering for as long as this host on the VIP's link does.
	Referee string `json:"referee,omitempty"`
	// Waiting says that an earlier holder may still be answering, for up to Wait.
	Waiting bool          `json:"waiting,omitempty"`
	Wait    time.Duration `json:"wait_ns,omitempty"`
	Why     Why           `json:"why"`
}

// Vacant reports that the last holder has stopped answering and there is no next one.
func (s *Seat) Vacant() bool { return !s.Foreign() && s.Holder == "" }

// Why is the story of a seat's last change of holder.
type Why struct {
	At     time.Time `json:"at"`
	From   string    `json:"from,omitempty"`
	Cause  Cause     `json:"cause"`
	Detail string    `json:"detail,omitempty"`
}

// Move is one entry in a VIP's history.
type Move struct {
	Stored
	Why
	VIP  string `json:"vip"`
	To   string `json:"to"`
	Term uint64 `json:"term"`
	// Restored is the move's place in the backup that it came from, counting from 1.
	Restored int `json:"restored,omitempty"`
}

// HistorySlots is how many moves of each VIP are kept.
const HistorySlots = 20

// HistoryKey returns where a term's move is kept.
func HistoryKey(vip string, term uint64) string {
	return fmt.Sprintf("%s%s/%02d", HistoryPrefix, vip, term%HistorySlots)
}

// CompareMoves orders moves by revision, because their times come from different
// nodes' clocks. Those from a backup were written late, and happened first.
func CompareMoves(a, b *Move) int {
	return cmp.Or(cmp.Compare(cmp.Or(a.Restored, math.MaxInt), cmp.Or(b.Restored, math.MaxInt)), cmp.Compare(a.Revision, b.Revision))
}

// Floor says that a VIP's terms up to Above have been used, though its seat may not show it.
type Floor struct {
	Stored
	Above uint64 `json:"above"`
}

// MaxTerm is more than any count of moves, and leaves room to count on.
const MaxTerm = 1 << 53

// Drain keeps a node out of service.
type Drain struct {
	Stored
	Since time.Time `json:"since"`
	// Force has the node give up even the VIPs that no other can take.
	Force bool `json:"force,omitempty"`
	// By says who asked, and on which node, for people: "alice (as root) on lb1".
	By string `json:"by,omitempty"`
}

// Request asks the holder of one term to hand over.
type Request struct {
	Stored
	To    string `json:"to"`
	Term  uint64 `json:"term"`
	Cause Cause  `json:"cause"`
}

// PeerKey is the secret that beats are signed with.
type PeerKey struct {
	Stored
	Key []byte `json:"key"`
}
