// Package electtest has a healthy cluster for tests to spoil.
package electtest

import (
	"net/netip"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// Address is that of the VIP web.
var Address = netip.MustParseAddr("192.0.2.100")

// Cluster can be changed in the ways that faults change a real one.
type Cluster struct{ *elect.Cluster }

// New returns the nodes a, b and c, seen from one of them. All are fit for web,
// which a holds in term 1 with the others as witnesses.
func New(self string) Cluster {
	stored := record.Stored{V: 1}
	c := Cluster{&elect.Cluster{
		Snapshot: &elect.Snapshot{
			View: elect.View{
				Members: map[string]*record.Member{}, Reports: map[string]*record.Report{}, Drains: map[string]*record.Drain{},
				Campaigns: map[string][]*record.Campaign{}, Seats: map[string]*record.Seat{},
				Claims: map[netip.Addr]*record.Claim{Address: {Stored: stored, VIP: "web"}},
			},
			Listed: true, Reachable: true, Confirmed: true, Node: self,
			Standings: map[string]elect.Standing{}, Peers: map[string]elect.Peer{},
		},
		Time:  time.Date(2026, 1, 5, 7, 0, 0, 0, time.UTC),
		Known: map[string]*elect.Want{"web": {Config: &config.VIP{Name: "web"}, Addresses: []netip.Addr{Address}}},
	}}
	for i, node := range []string{"a", "b", "c"} {
		life := record.Life(i + 1)
		c.Members[node] = &record.Member{Stored: stored, Name: node, Life: life}
		c.Reports[node] = &record.Report{Stored: stored, Life: life, Fit: []string{"web"}}
		c.Campaigns["web"] = append(c.Campaigns["web"], &record.Campaign{Stored: stored, Node: node, Life: life})
	}
	c.Own, c.Life = c.Reports[self], c.Members[self].Life
	c.Seat("a", record.FirstHolder)
	c.Seats["web"].Witnesses = []string{"b", "c"}
	if self != "a" {
		c.Peers["a"] = elect.Peer{Heard: true}
	}
	return c
}

// Seat starts web's next term with that node answering, or with "" nobody.
func (c Cluster) Seat(node string, cause record.Cause) {
	seat := &record.Seat{Stored: record.Stored{V: 1}, Holder: node, Term: 1, Why: record.Why{At: c.Time, Cause: cause}}
	if old := c.Seats["web"]; old != nil {
		seat.Term += old.Term
	}
	for name, r := range c.Reports {
		if r.Serving = nil; name == node {
			seat.Life, r.Serving = r.Life, map[string]uint64{"web": seat.Term}
		}
	}
	c.Seats["web"], c.Standings["web"] = seat, elect.Standing{Open: node == c.Node}
}

// Fail makes the nodes fail a check that web requires.
func (c Cluster) Fail(nodes ...string) {
	for _, node := range nodes {
		reason := diag.Reason{Code: diag.CheckFailing, Text: "check app failing", Since: c.Time}
		c.Reports[node].Fit, c.Reports[node].Unfit = nil, []record.Unfit{{Reason: reason, VIPs: []string{"web"}}}
	}
}

// Kill ends the nodes' sessions.
func (c Cluster) Kill(nodes ...string) {
	for _, node := range nodes {
		delete(c.Members, node)
		delete(c.Peers, node)
	}
}
