package elect

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect/peer"
)

// Key prefixes below the cluster's own. docs/formats.md describes each record.
const (
	MemberPrefix   = "member/"
	CampaignPrefix = "campaign/"
	SeatPrefix     = "seat/"
	ClaimPrefix    = "claim/"
	ReportPrefix   = "node/"
	DrainPrefix    = "drain/"
	RequestPrefix  = "move/"
	HistoryPrefix  = "history/"
	keyKey         = "key"
)

const (
	formatVersion = 1
	// historySlots is how many moves of each VIP are kept.
	historySlots = 20
)

// Stored is what every record has: its format, and where etcd keeps it.
type Stored struct {
	V        int   `json:"v"`
	Created  int64 `json:"-"`
	Revision int64 `json:"-"`
	Lease    int64 `json:"-"`
}

// Foreign reports a record that this release cannot read. Its other fields are empty.
func (s Stored) Foreign() bool { return s.V != formatVersion }

func (s *Stored) stored() *Stored { return s }

type record interface{ stored() *Stored }

// Encode returns a record's value in the current format.
func Encode[T any, P interface {
	*T
	record
}](r T) []byte {
	P(&r).stored().V = formatVersion
	data, err := json.Marshal(r)
	if err != nil {
		panic(fmt.Sprintf("encoding a %T: %v", r, err)) // no record has a field that can fail
	}
	return data
}

func decode[T any, P interface {
	*T
	record
}](r Record) *T {
	v := new(T)
	if err := json.Unmarshal(r.Value, v); err != nil || P(v).stored().Foreign() {
		v = new(T)
	}
	s := P(v).stored()
	s.Created, s.Revision, s.Lease = r.Created, r.Modified, r.Lease
	return v
}

// Member is a node that has a session.
type Member struct {
	Stored
	Name string    `json:"name"`
	Life peer.Life `json:"life"`
	// Instance names one network namespace of one boot.
	Instance string         `json:"instance"`
	Address  netip.AddrPort `json:"address"`
	Failover time.Duration  `json:"failover_ns"`
	TTL      time.Duration  `json:"ttl_ns"`
	// Withdrawn lists the holders that have no promise from this node and will get none.
	Withdrawn []peer.Life `json:"withdrawn,omitempty"`
	// Leaving says that the node is stopping, and is to get no VIP and witness none.
	Leaving bool `json:"leaving,omitempty"`
}

// Campaign is a node's place in the queue for a VIP.
type Campaign struct {
	Stored
	Node string    `json:"node"`
	Life peer.Life `json:"life"`
	key  string
}

// Seat says who may answer for a VIP, and under which quorum.
type Seat struct {
	Stored
	Holder    string        `json:"holder"` // empty: vacant
	Life      peer.Life     `json:"life,omitempty"`
	Instance  string        `json:"instance,omitempty"`
	Term      uint64        `json:"term"`
	Witnesses []string      `json:"witnesses,omitempty"`
	Failover  time.Duration `json:"failover_ns"`
	TTL       time.Duration `json:"ttl_ns"`
	// Waiting says that an earlier holder may still be answering, for up to Wait.
	Waiting bool          `json:"waiting,omitempty"`
	Wait    time.Duration `json:"wait_ns,omitempty"`
	Why     Why           `json:"why"`
}

// Vacant reports that the last holder has stopped answering and there is no next one.
func (s *Seat) Vacant() bool { return !s.Foreign() && s.Holder == "" }

// boundTimers keeps a seat that was written by hand from making a node spin, or wait for ever.
func (s *Seat) boundTimers() {
	const shortest, longest = 2 * time.Second, 10 * time.Minute // the limits of ttl
	if s.Holder != "" {
		s.Failover = min(max(s.Failover, config.MinFailover), config.MaxFailover)
		s.TTL = min(max(s.TTL, shortest), longest)
		s.Wait = min(max(s.Wait, 0), longest)
	}
}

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
}

// Claim ties an address to one VIP.
type Claim struct {
	Stored
	VIP string `json:"vip"`
}

// Drain keeps a node out of service.
type Drain struct {
	Stored
	Since time.Time `json:"since"`
	// Force has the node give up even the VIPs that no other can take.
	Force bool `json:"force,omitempty"`
}

// Request asks the holder of one term to hand over.
type Request struct {
	Stored
	To    string `json:"to"`
	Term  uint64 `json:"term"`
	Cause Cause  `json:"cause"`
}

// peerKey is the secret that beats are signed with.
type peerKey struct {
	Stored
	Key []byte `json:"key"`
}

// Report is what a node tells the others about itself, for status. Nothing
// that keeps a VIP safe depends on it. It outlives the node's session.
type Report struct {
	Stored
	Life    peer.Life         `json:"life"`
	Version string            `json:"version"`
	Address netip.AddrPort    `json:"address"`
	Digest  map[string]string `json:"digest,omitempty"`
	Fit     []string          `json:"fit,omitempty"` // sorted
	Unfit   []Unfit           `json:"unfit,omitempty"`
	// Serving has the term of each VIP that is plumbed and announced; zero for anycast.
	Serving map[string]uint64 `json:"serving,omitempty"`
	raw     []byte
}

// Unfit is one reason, with the VIPs that it keeps a node from.
type Unfit struct {
	diag.Reason
	VIPs []string `json:"vips"` // sorted
}

// Fitness returns what keeps the node from a VIP, if anything, and whether it has that VIP at all.
func (r *Report) Fitness(vip string) (unfit *diag.Reason, known bool) {
	for i, u := range r.Unfit {
		if _, found := slices.BinarySearch(u.VIPs, vip); found {
			return &r.Unfit[i].Reason, true
		}
	}
	_, known = slices.BinarySearch(r.Fit, vip)
	return nil, known
}

// VIPs lists every VIP that the node has. A nil Report has none.
func (r *Report) VIPs() []string {
	if r == nil {
		return nil
	}
	vips := slices.Clone(r.Fit)
	for _, u := range r.Unfit {
		vips = append(vips, u.VIPs...)
	}
	return vips
}
