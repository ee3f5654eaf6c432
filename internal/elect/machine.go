// Package elect decides who may hold which VIP, and until when.
//
// Machine is pure: events and the time go in, Actions come out. It reads no
// clock and does no I/O, so a simulation can drive the very code that ships.
// docs/holding.md explains the protocol and numbers the rules cited here.
package elect

import (
	"maps"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

const never = clock.Instant(math.MaxInt64)

// Identity is what stays the same while the process runs.
type Identity struct {
	Node string
	// Instance names this network namespace and boot. The caller holds the
	// namespace's lock and has cleared up, so no other vipd answers in it.
	Instance string
	TTL      time.Duration
	// Seed is the secret source of lives and of the cluster's key.
	Seed [32]byte
	// Terms has the highest term of each VIP that earlier runs knew of.
	Terms map[string]uint64
}

// Wants is everything that the node's configuration and health decide.
type Wants struct {
	Failover time.Duration
	Address  netip.AddrPort // the peer port; not valid if there is none
	// EtcdFull says that etcd refuses writes, so nobody could succeed a holder.
	EtcdFull bool
	// Drained is what the node remembers of that, for when etcd cannot tell.
	Drained bool
	VIPs    map[string]*Want
}

// Want is one VIP that this node knows of.
type Want struct {
	Config    *config.VIP
	Addresses []netip.Addr // a link-local one has its link as its zone
	Unfit     *diag.Reason // nil if the host could hold it
	// Yield has the nodes that fresh results show to be better, each with what this one lacks.
	Yield map[string]string
	// HostOwned are those of Addresses that the host has as its own, or may have: a link-local one whose
	// link is missing stands for every link. No Hold has them: the fence would silence them.
	HostOwned []netip.Addr
	// Beside has, by link-local address with no zone, the other VIPs that this node knows to have it on other links, and on how many.
	Beside map[netip.Addr]map[string]int
	// Only with a referee: the link of the first address, and the nodes that may hold the VIP, in order.
	Link       string
	Contenders []string
}

// Machine is one node's part in the election. Give it events in any order, each
// with a time read after the event arrived, and then call Decide.
type Machine struct {
	id    Identity
	rand  *rand.ChaCha8
	wants Wants
	now   clock.Instant
	wall  time.Time

	life     record.Life
	born     clock.Instant
	quiet    clock.Instant // nothing is answered before this
	lease    int64
	stopping bool
	pause    time.Duration // that is being prepared for
	awaiting clock.Instant // since when a stop has waited for another node's restart
	obstacle *diag.Reason
	paused   time.Duration // how long the process last failed to run,
	resumed  clock.Instant // and until when

	view          View
	listed        bool
	firstRevision int64
	etcd          etcdPromise
	self          membership
	report        reporter

	peers    map[string]*peerState    // nodes that we send beats to
	grantees map[record.Life]*grantee // lives that we promise to
	notices  map[record.Life]notice   // by witness, this node among them
	queries  []query
	// unseen are the lives that were in the first list, and have given no sign since.
	unseen map[record.Life]bool
	beats  beatSchedule
	rounds rounds

	vips   map[string]*vip
	order  []*vip // by name; nil when it must be made again
	mine   []*vip // those that we answer for, or might
	layout uint64
	terms  map[string]uint64 // the highest known, by VIP, in this history or any other

	// For State, which shares them: they are replaced, never changed.
	standings []standing
	holds     []Hold

	attempts  map[string]attempt
	unwritten map[string]*unwritten // by key
	serial    uint64

	// Planning reads every VIP, so beats alone do not cause it.
	planDue clock.Instant
	wake    clock.Instant
	out     Actions
}

// vip is this node's own state for one VIP.
type vip struct {
	name string
	want *Want        // nil if it is not configured here
	seat *record.Seat // nil if there is none
	candidacy
	holderState
	succession
	link linkState
}

// New returns a Machine that has seen nothing yet.
func New(id Identity, wants Wants, now clock.Instant) *Machine {
	m := &Machine{id: id, rand: rand.NewChaCha8(id.Seed), now: now, wake: never, vips: map[string]*vip{}}
	m.terms = maps.Collect(maps.All(id.Terms))
	m.beginLife()
	m.Configure(wants)
	return m
}

func (m *Machine) beginLife() {
	m.life, m.born = record.Life(m.rand.Uint64()|1), m.now
	m.etcd, m.self, m.queries, m.notices = etcdPromise{}, membership{}, nil, map[record.Life]notice{}
	m.peers, m.grantees = map[string]*peerState{}, map[record.Life]*grantee{}
	m.attempts, m.unwritten = map[string]attempt{}, map[string]*unwritten{}
	m.replan()
}

// startOver is the answer to a changed history: no promise made or seat read
// under the old one means anything now. Nodes that have not noticed yet may
// answer for as long as their quorums last, so this one keeps quiet that long.
func (m *Machine) startOver() {
	longest := m.id.TTL + m.wants.Failover
	for _, s := range m.view.Seats {
		longest = max(longest, s.TTL+s.Failover, s.Wait)
	}
	m.quiet = max(m.quiet, m.now.Add(longest))
	for _, v := range m.vips {
		kept := holderState{open: v.open, term: v.term, lingerState: lingerState{muted: v.muted}}
		if !m.leansOnLink(v) {
			kept.ended.Cause = record.HistoryChanged
		}
		v.holderState = kept
		v.succession, v.seat, v.link.base = succession{}, nil, 0
	}
	m.beginLife()
}

// Configure replaces what the node wants.
func (m *Machine) Configure(wants Wants) {
	m.wants, m.order = wants, nil
	m.replan()
}

// Obstruct keeps the node from every VIP for that reason, or with nil no longer.
func (m *Machine) Obstruct(r *diag.Reason) {
	if r != m.obstacle {
		m.obstacle = r
		m.replan()
	}
}

// Leased says that the node's session now has this lease.
func (m *Machine) Leased(lease int64) {
	m.lease = lease
	clear(m.attempts)
	m.replan()
}

// Stop begins handing everything over. Stopped reports the end of that.
func (m *Machine) Stop() {
	m.stopping = true
	m.replan()
}

// Stopped reports that no seat needs this node any more.
func (m *Machine) Stopped() bool {
	if !m.stopping || m.joined() && !m.member().Leaving {
		return false
	}
	for _, s := range m.view.Seats {
		if s.Life == m.life && !s.Waiting {
			return false
		}
	}
	return m.dependent() == nil
}

// Credentials returns what the peer port needs. The key is nil until it has been seen.
func (m *Machine) Credentials() ([]byte, record.Life) {
	if m.view.key == nil {
		return nil, m.life
	}
	return m.view.key.Key, m.life
}

// Observe applies the next step of the list-then-watch.
func (m *Machine) Observe(now clock.Instant, u Update) {
	m.now = now
	switch {
	case u.Snapshot:
		m.relist(u)
	case m.listed:
		for i, e := range u.Entries {
			m.observeEntry(e)
			u.changes[i](&m.view)
		}
		m.view.Revision = u.Revision
	}
	m.observeSelf()
	m.settleReads()
	m.replan()
}

func (m *Machine) relist(u Update) {
	var fresh View
	fresh.Apply(u)
	if m.listed && !fresh.continues(&m.view) {
		m.startOver()
	}
	if !m.listed {
		m.firstList(&fresh)
	}
	for _, e := range u.Entries {
		if e.Modified > m.view.Revision {
			delete(m.unwritten, e.Key)
		}
	}
	m.view, m.listed, m.order, m.self.relisted = fresh, true, nil, true
	clear(m.attempts)
}

func (m *Machine) observeEntry(r record.Entry) {
	if name, ok := strings.CutPrefix(r.Key, record.SeatPrefix); ok {
		old := m.view.Seats[name]
		if r.Deleted && old != nil && !old.Vacant() {
			m.startOver()
		}
		if r.Deleted || old == nil {
			m.order = nil
		}
	}
	if name, ok := strings.CutPrefix(r.Key, record.MemberPrefix); ok && name != m.id.Node {
		m.observeOther(m.view.Members[name], r.Deleted)
	}
	delete(m.attempts, r.Key)
	delete(m.unwritten, r.Key)
}

// Decide returns what to do now. The wall clock only dates records and judges
// flapping. The caller may keep what is returned.
func (m *Machine) Decide(now clock.Instant, wall time.Time) Actions {
	m.now, m.wall = now, wall
	if now.Sub(m.wake) > m.partOfFailover(momentsPerFailover) {
		m.excuseSilence()
	}
	m.wake = never

	m.judgePeers()
	m.judgeGrantees()
	if now >= m.planDue {
		m.plan()
	}
	m.sendBeats()
	m.confirmQueries()
	m.sendRead()
	m.listHolds()
	m.beginRound()

	m.wakeAt(m.planDue)
	out := m.out
	m.holds, out.Ailing = out.Holds, m.ailing()
	out.Wake, m.out = m.wake, Actions{}
	return out
}

// plan works out every write that the records and the wants call for.
func (m *Machine) plan() {
	if m.order == nil {
		m.sortVIPs()
	}
	for _, v := range m.order {
		m.observeSeat(v)
	}
	m.findGrantees()
	m.judgeGrantees()
	m.reviewUnseen()
	m.planDue = never
	if m.listed {
		m.clearLeaseless()
		m.forgetNotices()
		m.planMember()
		m.judgeRevocation()
		p := m.newPlacement()
		for _, v := range m.order {
			if v.overtaken {
				p.assign(v.name, v.seat.Holder)
			}
			m.planFloor(v)
			m.reviewTaken(v)
			m.planCampaign(v, p)
			if m.seated(v) {
				m.planHolder(v, p)
			} else {
				m.planTakeover(v, p)
			}
			m.planLinger(v, p)
		}
		m.choosePeers(p)
		m.planReport()
	}
	m.findMine()
	m.noteStandings()
}

// sortVIPs makes a state for each VIP that is wanted or has a seat.
func (m *Machine) sortVIPs() {
	names := slices.AppendSeq(slices.Collect(maps.Keys(m.wants.VIPs)), maps.Keys(m.view.Seats))
	for name, v := range m.vips {
		if v.open || v.muted {
			names = append(names, name) // its release is still to be told
		}
	}
	slices.Sort(names)
	old := m.vips
	m.vips, m.order, m.rounds.vips = map[string]*vip{}, []*vip{}, nil
	for _, name := range slices.Compact(names) {
		v := old[name]
		if v == nil {
			v = &vip{name: name}
		}
		was := v.want
		if v.want = m.wants.VIPs[name]; v.refereed() {
			m.rounds.vips = append(m.rounds.vips, v)
		}
		if !v.refereed() || was == nil || len(was.Contenders) == 0 || was.Link != v.want.Link || was.Addresses[0] != v.want.Addresses[0] {
			v.link = linkState{}
		}
		m.vips[name], m.order = v, append(m.order, v)
	}
}

func (m *Machine) replan()                  { m.planDue = 0 }
func (m *Machine) replanAt(t clock.Instant) { m.planDue = min(m.planDue, t) }
func (m *Machine) wakeAt(t clock.Instant)   { m.wake = min(m.wake, t) }

// reached reports whether t has come, and if not, plans again then.
func (m *Machine) reached(t clock.Instant) bool {
	if m.now < t {
		m.replanAt(t)
	}
	return m.now >= t
}

// since returns how a condition stands: when it began to hold, or zero while it does not.
func (m *Machine) since(began *clock.Instant, holds bool) clock.Instant {
	if !holds {
		*began = 0
	} else if *began == 0 {
		*began = m.now
	}
	return *began
}
