package elect

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/elect/peer"
)

// Update is one step of the ordered list-then-watch.
type Update struct {
	Snapshot bool // Records are everything that there is
	Cluster  uint64
	Revision int64
	Records  []Record
}

// Record is one key, without the cluster's prefix.
type Record struct {
	Key               string
	Value             []byte
	Created, Modified int64
	Lease             int64
	Deleted           bool
}

// View is the cluster's records as this node has seen them. Records and
// slices are replaced, never changed, so a shallow copy can be read elsewhere.
type View struct {
	Cluster  uint64
	Revision int64

	Members   map[string]*Member
	Campaigns map[string][]*Campaign // by VIP, the leader first
	Seats     map[string]*Seat
	Claims    map[netip.Addr]*Claim
	Reports   map[string]*Report
	Drains    map[string]*Drain
	Requests  map[string]*Request
	History   map[string][]*Move // by VIP, the oldest first

	key *peerKey
}

func newView() View {
	return View{
		Members: map[string]*Member{}, Campaigns: map[string][]*Campaign{}, Seats: map[string]*Seat{},
		Claims: map[netip.Addr]*Claim{}, Reports: map[string]*Report{}, Drains: map[string]*Drain{},
		Requests: map[string]*Request{}, History: map[string][]*Move{},
	}
}

func (v *View) clone() View {
	return View{
		Cluster: v.Cluster, Revision: v.Revision,
		Members: maps.Clone(v.Members), Campaigns: maps.Clone(v.Campaigns), Seats: maps.Clone(v.Seats),
		Claims: maps.Clone(v.Claims), Reports: maps.Clone(v.Reports), Drains: maps.Clone(v.Drains),
		Requests: maps.Clone(v.Requests), History: maps.Clone(v.History),
	}
}

func (v *View) apply(r Record) {
	kind, name, _ := strings.Cut(r.Key, "/")
	switch kind + "/" {
	case MemberPrefix:
		if name != "" { // which stands for nobody
			set(v.Members, name, r)
		}
	case SeatPrefix:
		if set(v.Seats, name, r); !r.Deleted {
			v.Seats[name].boundTimers()
		}
	case DrainPrefix:
		set(v.Drains, name, r)
	case RequestPrefix:
		set(v.Requests, name, r)
	case ReportPrefix:
		if set(v.Reports, name, r); !r.Deleted {
			v.Reports[name].raw = r.Value
		}
	case ClaimPrefix:
		if addr, err := netip.ParseAddr(name); err == nil && claimKey(addr) == r.Key {
			set(v.Claims, addr, r)
		}
	case CampaignPrefix:
		v.applyCampaign(name, r)
	case HistoryPrefix:
		v.applyMove(r)
	case keyKey + "/":
		if v.key = nil; !r.Deleted {
			v.key = decode[peerKey](r)
		}
	}
}

func set[K comparable, T any, P interface {
	*T
	record
}](records map[K]*T, key K, r Record) {
	if r.Deleted {
		delete(records, key)
	} else {
		records[key] = decode[T, P](r)
	}
}

func (v *View) applyCampaign(name string, r Record) {
	vip, _, _ := strings.Cut(name, "/")
	queue := slices.DeleteFunc(slices.Clone(v.Campaigns[vip]), func(c *Campaign) bool { return c.key == r.Key })
	if !r.Deleted {
		c := decode[Campaign](r)
		c.key = r.Key
		queue = append(queue, c)
		slices.SortStableFunc(queue, func(a, b *Campaign) int { return cmp.Compare(a.Created, b.Created) })
	}
	if v.Campaigns[vip] = queue; len(queue) == 0 {
		delete(v.Campaigns, vip)
	}
}

func (v *View) applyMove(r Record) {
	move := decode[Move](r)
	if move.Foreign() {
		return
	}
	moves := append(slices.Clone(v.History[move.VIP]), move)
	slices.SortStableFunc(moves, func(a, b *Move) int { return cmp.Compare(a.Revision, b.Revision) })
	v.History[move.VIP] = moves[max(0, len(moves)-historySlots):]
}

// continues reports whether a fresh list can have grown out of the old view.
func (v *View) continues(old *View) bool {
	if v.Cluster != old.Cluster || v.Revision < old.Revision {
		return false
	}
	for name, was := range old.Seats {
		is := v.Seats[name]
		switch {
		case was.Vacant() && (is == nil || is.Created > old.Revision): // it may be deleted by hand
		case is == nil || is.Revision < was.Revision || is.Created != was.Created:
			return false
		case is.Foreign() || was.Foreign():
		case is.Revision != was.Revision && is.Revision <= old.Revision:
			return false // we would have seen that write
		case is.Term < was.Term || is.Term == was.Term && is.Life != was.Life:
			return false
		}
	}
	for name, is := range v.Members {
		if was := old.Members[name]; is.Revision <= old.Revision && (was == nil || was.Revision != is.Revision) {
			return false
		}
	}
	return true
}

// HasSession reports whether that life of a node has a member record. One that
// cannot be read gets the benefit of the doubt.
func (v *View) HasSession(node string, life peer.Life) bool {
	m := v.Members[node]
	return m != nil && (m.Foreign() || m.Life == life)
}

// withdrawals returns the records of the seat's witnesses that have withdrawn
// from its holder. An absent record is not a withdrawal.
func (v *View) withdrawals(s *Seat) []*Member {
	var withdrawn []*Member
	for _, name := range s.Witnesses {
		if m := v.Members[name]; m != nil && slices.Contains(m.Withdrawn, s.Life) {
			withdrawn = append(withdrawn, m)
		}
	}
	return withdrawn
}

// Deserted reports that the seat has witnesses and every one has withdrawn.
func (v *View) Deserted(s *Seat) bool {
	return len(s.Witnesses) > 0 && len(v.withdrawals(s)) == len(s.Witnesses)
}

// liveWitnesses counts the seat's witnesses that have a session.
func (v *View) liveWitnesses(s *Seat) int {
	n := 0
	for _, name := range s.Witnesses {
		if v.Members[name] != nil {
			n++
		}
	}
	return n
}

// shunned reports that some member has withdrawn from that life.
func (v *View) shunned() map[peer.Life]bool {
	lives := map[peer.Life]bool{}
	for _, m := range v.Members {
		for _, life := range m.Withdrawn {
			lives[life] = true
		}
	}
	return lives
}
