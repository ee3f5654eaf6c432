package elect

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/record"
)

// View is the cluster's records as this node has seen them. Records and
// slices are replaced, never changed, so a shallow copy can be read elsewhere.
type View struct {
	Cluster  uint64
	Revision int64

	Members   map[string]*record.Member
	Campaigns map[string][]*record.Campaign // by VIP, the leader first
	Seats     map[string]*record.Seat
	Floors    map[string]*record.Floor
	Claims    map[netip.Addr]*record.Claim
	Reports   map[string]*record.Report
	Drains    map[string]*record.Drain
	Requests  map[string]*record.Request
	History   map[string][]*record.Move // by VIP, the oldest first

	key     *record.PeerKey
	claimed map[string][]netip.Addr // Claims by VIP; nil when it must be made again
}

// Clone returns a copy that later updates leave alone.
func (v *View) Clone() View {
	return View{
		Cluster: v.Cluster, Revision: v.Revision,
		Members: maps.Clone(v.Members), Campaigns: maps.Clone(v.Campaigns), Seats: maps.Clone(v.Seats),
		Claims: maps.Clone(v.Claims), Reports: maps.Clone(v.Reports), Drains: maps.Clone(v.Drains),
		Requests: maps.Clone(v.Requests), History: maps.Clone(v.History), Floors: maps.Clone(v.Floors),
	}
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
		case is.Revision == was.Revision && is.Text != was.Text:
			return false
		case is.Foreign() || was.Foreign():
		case is.Revision != was.Revision && is.Revision <= old.Revision:
			return false // we would have seen that write
		case is.Term < was.Term || is.Term == was.Term && is.Life != was.Life:
			return false
		}
	}
	for name, is := range v.Members {
		if was := old.Members[name]; is.Revision <= old.Revision && (was == nil || was.Revision != is.Revision || was.Text != is.Text) {
			return false
		}
	}
	return true
}

// HasSession reports whether that life of a node has a member record. One that
// cannot be read gets the benefit of the doubt.
func (v *View) HasSession(node string, life record.Life) bool {
	m := v.Members[node]
	return m != nil && (m.Foreign() || m.Life == life)
}

// Deserted reports that the seat has witnesses and the record of every one says that it has withdrawn.
func (v *View) Deserted(s *record.Seat) bool {
	return len(s.Witnesses) > 0 && !slices.ContainsFunc(s.Witnesses, func(name string) bool {
		return v.Members[name] == nil || !slices.Contains(v.Members[name].Withdrawn, s.Life)
	})
}

// liveWitnesses counts the seat's witnesses that have a session.
func (v *View) liveWitnesses(s *record.Seat) int {
	n := 0
	for _, name := range s.Witnesses {
		if v.Members[name] != nil {
			n++
		}
	}
	return n
}

// suspected reports that some member has withdrawn from that life.
func (v *View) suspected() map[record.Life]bool {
	lives := map[record.Life]bool{}
	for _, m := range v.Members {
		for _, life := range m.Withdrawn {
			lives[life] = true
		}
	}
	return lives
}
