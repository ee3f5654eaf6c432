package bgp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/diag"
)

// State is a session's state (RFC 4271, 8.2.2).
type State string

// The states. A session that keeps failing stays Active between its tries.
const (
	Active      State = "active"
	OpenSent    State = "opensent"
	OpenConfirm State = "openconfirm"
	Established State = "established"
)

// Peer is a snapshot of one session.
type Peer struct {
	Name        string
	Address     string // the link's name until an unnumbered peer is found
	State       State
	Established bool
	Since       time.Time // when it last came up or went down
	LastError   string    // kept after the session is back
	BFD         string    // "down", "init" or "up"; empty without BFD
}

// status is all that a session shows of itself.
type status struct {
	Peer
	multihop bool
	bfdError string
	unsent   string // why some routes do not go to this peer
}

// Peers returns the sessions, by name.
func (s *Speaker) Peers() []Peer {
	var peers []Peer
	for _, st := range s.statuses() {
		peers = append(peers, st.Peer)
	}
	return peers
}

// Unfit is nil while any session is up.
func (s *Speaker) Unfit() *diag.Reason {
	if slices.ContainsFunc(s.Peers(), func(p Peer) bool { return p.Established }) {
		return nil
	}
	return diag.NoBGPSession.Because("no BGP session is up")
}

// Health counts the sessions that are down. A dead one passes for up until its hold time ends.
func (s *Speaker) Health() (h announce.Health) {
	var down []string
	for _, p := range s.Peers() {
		if !p.Established {
			down = append(down, p.Name)
		}
	}
	if c := s.config.Get(); c != nil {
		h.Lag = c.HoldTime
	}
	h.Faults, h.Why = len(down), *diag.BGPSessionDown.Because("its BGP session with %s is down", strings.Join(down, " and "))
	return h
}

// Warnings lists the sessions that are down, lack their BFD or cannot carry a route.
func (s *Speaker) Warnings() []diag.Warning {
	var problems []diag.Warning
	for _, st := range s.statuses() {
		add := func(code diag.Code, what string) {
			problems = append(problems, diag.Warning{Code: code, Message: fmt.Sprintf("BGP peer %s (%s) %s", st.Name, st.Address, what)})
		}
		if !st.Established {
			add(diag.BGPSessionDown, "is down: "+cmp.Or(st.LastError, "connecting"))
			continue
		}
		if st.BFD != "" && st.BFD != "up" {
			add(diag.BFDDown, "has no BFD: "+cmp.Or(st.bfdError, whyNoBFD(st.multihop)))
		}
		if st.unsent != "" {
			add(diag.BGPRouteUnsent, st.unsent)
		}
	}
	return problems
}

func whyNoBFD(multihop bool) string {
	if multihop {
		return "the router does not answer; BFD works over a single hop only, so remove bfd unless this multihop peer is directly connected"
	}
	return "the router does not answer; turn BFD on for this neighbour there"
}

func (p *session) markUp() {
	p.status.Update(func(s *status) { s.State, s.Established, s.Since = Established, true, time.Now() })
	p.log.Info("BGP session up")
	p.speaker.changed()
}

// markDown records why a try ended. It logs a repeated cause only once.
func (p *session) markDown(cause error) {
	before := p.status.Update(func(s *status) {
		if s.Established {
			s.Since = time.Now()
		}
		s.State, s.Established, s.LastError = Active, false, cause.Error()
	})
	if before.Established {
		p.speaker.changed()
	}
	if before.Established || before.LastError != cause.Error() {
		p.log.Warn("BGP session down", "why", cause)
	}
}
