package record

import "net/netip"

// Ranking is the part of a Report that says how good a holder the node would be.
type Ranking struct {
	// Ranked is false in the first release, which is then neither better nor worse than any node.
	Ranked     bool        `json:"ranked,omitempty"`
	Shortfalls []Shortfall `json:"shortfalls,omitempty"` // in order of Place
	// LinkAddresses are where the others can ask for this node on its VIPs' links.
	LinkAddresses []netip.Addr `json:"link_addresses,omitempty"`
	// Question, unless zero, asks every node for results that are newer than itself.
	Question int64             `json:"question,omitempty"`
	Answers  map[string]Answer `json:"answers,omitempty"` // by the node that asked
}

// Place is a want's weight: each counts for more than all later ones together.
type Place int

// The built-in wants come before those of the file.
const (
	WantAnybody    Place = iota // somebody answers on the VIP's links
	WantGateway                 // their gateways do
	WantAnnouncers              // its routers, or its provider, take its announcements
	FirstOwnWant
)

// Shortfall is a want that the node does not meet for some VIPs.
type Shortfall struct {
	Unfit
	Place Place `json:"place"`
	// Faults says by how much. Zero is "not known", which compares as equal to anything.
	Faults int `json:"faults"`
}

// Answer says that a node has seen a question, and has met its wants again since then.
type Answer struct {
	Question int64   `json:"question"`
	Pending  []Place `json:"pending,omitempty"` // except for these, so far
}

// Shortfall returns the node's shortfall for a VIP at one place, or nil.
func (r *Ranking) Shortfall(vip string, place Place) *Shortfall {
	for i := range r.Shortfalls {
		if s := &r.Shortfalls[i]; s.Place == place && s.Concerns(vip) {
			return s
		}
	}
	return nil
}

// Compare orders two nodes' reports for a VIP; less is better. Unless they are
// equal, it also returns the worse one's shortfall that decides. Either may be nil.
func Compare(a, b *Report, vip string) (order int, decides *Shortfall) {
	if a == nil || b == nil || !a.Ranked || !b.Ranked {
		return 0, nil
	}
	for i, pair := range [2][2]*Report{{b, a}, {a, b}} {
		for j := range pair[0].Shortfalls {
			s := &pair[0].Shortfalls[j]
			if decides != nil && decides.Place < s.Place || s.Faults == 0 || !s.Concerns(vip) {
				continue
			}
			if other := pair[1].Shortfall(vip, s.Place); other == nil || other.Faults != 0 && other.Faults < s.Faults {
				order, decides = 2*i-1, s
			}
		}
	}
	return order, decides
}
