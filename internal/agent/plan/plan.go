// Package plan decides all that a host does besides the election: which VIPs it
// could hold, what it plumbs and announces and in which order, and what it tells
// the other nodes. It is pure: facts and the time go in, the desired state comes out.
//
// There are three stages, so that a takeover does not assess every VIP again:
// Assess when the host has changed, then Serve, which also follows each change of
// the holds, and a little later Review, which follows the cluster.
package plan

import (
	"net/netip"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/record"
)

// State is what the stages remember. It belongs to one goroutine.
type State struct {
	started  time.Time
	stopping bool
	drain    *record.Drain
	resumed  Checkpoint // until the first Assess

	// Assess's.
	cfg         *config.Config
	vips        map[string]*vip
	ports       map[string][]announce.Port // by VIP
	wants       elect.Wants
	verdicts    map[announce.Address]announce.Verdict
	health      map[config.Method]announce.Health
	refusals    map[string]refusal // by VIP
	unconfirmed []string           // the VIPs that have such a warning
	assessed    time.Time
	stale       bool // a later stage has learnt something that Assess goes by

	// Serve's.
	served    map[string]*served
	causes    map[string]record.Cause        // why each hold began
	departing map[plumbing.Address]time.Time // released, and plumbed until then
	failures  map[string]plumbFailure
	waiting   map[string]*diag.Reason // by VIP: why an address that is held is not plumbed
	losses    map[string]string       // by VIP: elect.Change.Here of its last release
	routed    map[string]*served      // those whose routes and rules are asked for
	releases  []pendingRelease
	roles     map[string]role // by VIP, for those with a hook to tell
	epoch     uint64

	relayed      map[string]*relayed // by VIP
	relayFailure plumbFailure

	// Review's.
	cluster     *elect.Cluster
	owned       map[string]diag.Reason // by VIP: it has another node's own address
	leaderships map[string]leadership  // by VIP
	renewing    map[string]bool
	rendered    bool
	peers       []netip.Addr
	contest     contest
	outages     Outages
	told        map[string]diag.Code // the outages that have been logged
	moves       []Move
	logged      int64 // the revision up to which moves have been looked at
	// By VIP: when some node last served it, and which last did so in whole.
	servedUntil map[string]time.Time
	lastServer  map[string]string
}

// New returns the State of a daemon that has just started, drained or not.
func New(now time.Time, drain *record.Drain) *State {
	return &State{
		started: now, drain: drain, served: map[string]*served{}, causes: map[string]record.Cause{},
		departing: map[plumbing.Address]time.Time{}, failures: map[string]plumbFailure{}, refusals: map[string]refusal{},
		losses: map[string]string{}, servedUntil: map[string]time.Time{}, lastServer: map[string]string{},
		told: map[string]diag.Code{}, roles: map[string]role{}, routed: map[string]*served{},
	}
}

// Stop has the next Serve give up the anycast VIPs, which no election will, and tell on_stop.
func (s *State) Stop() { s.stopping = true }

// Serves reports whether a VIP's addresses are asked for.
func (s *State) Serves(vip string) bool { return s.served[vip] != nil || s.resumed.Served[vip] != nil }

// Renews reports whether this node looks after a VIP's DNS name or DHCP lease.
func (s *State) Renews(vip string) bool { return s.renewing[vip] }

// Releasing reports that an on_release still waits for its addresses to go.
func (s *State) Releasing() bool { return len(s.releases) > 0 }

// LastDeparture returns when the last anycast address that was released may go.
func (s *State) LastDeparture() (last time.Time) {
	for address, until := range s.departing {
		if address.Anycast && until.After(last) {
			last = until
		}
	}
	return last
}

// Due returns when the stages must run again although nothing has happened, or the zero time.
func (s *State) Due() (due time.Time) {
	if s.stale {
		return s.assessed
	}
	consider := func(t time.Time) {
		if t.After(s.assessed) && (due.IsZero() || t.Before(due)) {
			due = t
		}
	}
	for _, until := range s.departing {
		consider(until)
	}
	for _, f := range s.failures {
		consider(f.until)
	}
	s.relaysDue(consider)
	for _, r := range s.releases {
		consider(r.latest)
	}
	for _, r := range s.refusals {
		consider(r.last.Add(refusalLasts))
		consider(r.last.Add(refusalEnds))
	}
	for _, v := range s.verdicts {
		consider(v.Since.Add(rivalPatience))
	}
	if s.contest.waiting {
		consider(s.assessed.Add(contestPoll))
	}
	for name, until := range s.servedUntil {
		if !until.Equal(inService) && s.vips[name] != nil && asksFirst(s.vips[name].Config) {
			consider(until.Add(inheritance / 2))
		}
	}
	for _, v := range s.vips {
		if v.mute && v.undecided {
			consider(s.started.Add(s.cfg.Etcd.TTL))
		}
		if len(v.Addresses) == 0 && v.Config.Dynamic() {
			consider(v.Unfit.Since.Add(firstTurn))
		}
	}
	if !s.rendered && len(s.cfg.Templates) > 0 {
		consider(s.started.Add(s.cfg.Etcd.TTL))
	}
	return due
}
