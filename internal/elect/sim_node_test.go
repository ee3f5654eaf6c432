package elect_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// node is a host: its clock, its configuration and its kernel's fence, which outlives the process.
type node struct {
	*world
	index   int
	name    string
	address netip.AddrPort
	rate    float64 // of its clock; any two differ by under 1%
	boots   int

	ttl, failover time.Duration
	vips          []*config.VIP
	faults        int  // of a want, such as a dead port
	untried       bool // it has no result for that want
	laterFaults   int  // of a want that counts for less
	firstRelease  bool // it reports no ranking, and yields to nobody
	unfit         bool

	process *process
	fence   map[netip.Addr]opening
	lingerer
	port
	memory

	cutFrom      [maxNodes]time.Duration // until when its packets to each node are lost
	etcdCutUntil time.Duration
	// Until then etcd renews its lease, and refuses its reads or its writes.
	noReadsUntil, noWritesUntil time.Duration
	noticed                     map[int]time.Duration // when it saw that each of etcd's epochs had ended
}

const maxNodes = 30

type opening struct {
	until time.Duration
	vip   string
	epoch int
}

// process is one run of vipd. It does what package driver does, and can pause between any two steps.
type process struct {
	*node
	machine  *elect.Machine
	view     elect.View // as the driver mirrors it
	started  time.Duration
	life     record.Life
	lease    int64
	epoch    int   // of the history that it has listed
	checked  int64 // the revision whose terms have been noted
	stopping bool
	ailing   bool
	report   record.Report
	heard    map[string]elect.Answer // on the link
	updates  []elect.Update          // since the last snapshot
	restart  func(elect.Checkpoint)  // set while it prepares for a restart in place

	inbox       []func()
	steps       []func()
	scheduled   bool
	wakeAt      time.Duration
	pausedUntil time.Duration

	watched, watchEpoch int
	watchArrives        time.Duration
	watchStalledUntil   time.Duration
	writesLateUntil     time.Duration
}

func newNode(w *world, i int) *node {
	return &node{
		world: w, index: i, name: fmt.Sprint("lb", i+1),
		address: netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)}), 9475),
		rate:    pick(w, 0.9951, 1, 1.0049), ttl: 5 * time.Second, failover: 500 * time.Millisecond,
		fence: map[netip.Addr]opening{}, noticed: map[int]time.Duration{}, memory: newMemory(),
	}
}

func (n *node) clock() clock.Instant {
	return clock.Instant(float64(n.now+time.Duration(n.index+1)*time.Hour) * n.rate)
}

func (n *node) trueTime(t clock.Instant) time.Duration {
	return time.Duration(float64(t)/n.rate) - time.Duration(n.index+1)*time.Hour
}

func (n *node) linksOfLinkLocal() map[string]int {
	links := map[string]int{}
	for _, v := range n.vips {
		for _, a := range v.Addresses {
			links[v.Name] += min(1, len(a.Interface))
		}
	}
	return links
}

func (n *node) wants() elect.Wants {
	wants := elect.Wants{Failover: n.failover, Address: n.address, EtcdFull: n.etcd.full, VIPs: map[string]*elect.Want{}}
	for _, v := range n.vips {
		want := &elect.Want{Config: v}
		if n.linger > 0 {
			want.Config = new(*v)
			want.Config.Linger = n.linger
		}
		for _, a := range v.Addresses {
			want.Addresses = append(want.Addresses, a.Prefix.Addr().WithZone(a.Interface))
			if a.Interface != "" {
				want.Beside = map[netip.Addr]map[string]int{a.Prefix.Addr(): n.linksOfLinkLocal()}
			}
		}
		if v.Referee != nil {
			want.Link, want.Contenders = "eth0", n.contenders()
		}
		if n.unfit {
			want.Unfit = &diag.Reason{Code: "check-failing", Text: "a check fails"}
		}
		// The plan's part, but with results that are fresh at once.
		for _, other := range n.nodes {
			if (other.faults < n.faults || other.laterFaults < n.laterFaults) && !n.firstRelease {
				want.Yield = maps.Collect(maps.All(want.Yield))
				want.Yield[other.name] = "its port is dead"
			}
		}
		wants.VIPs[v.Name] = want
	}
	return wants
}

func (n *node) snapshot() *elect.Snapshot {
	return n.process.machine.State().Snapshot(n.process.view.Clone(), n.clock())
}

func (n *node) start() {
	if n.process != nil {
		return
	}
	n.tell("%s starts, with failover %v and ttl %v", n.name, n.failover, n.ttl)
	clear(n.fence)
	n.muted, n.relays = nil, nil
	n.launch(nil)
}

// launch starts a process, which setUp may change before it first runs.
func (n *node) launch(setUp func(*process)) {
	id := elect.Identity{Node: n.name, Instance: fmt.Sprint(n.name, "/", n.boots), TTL: n.ttl, Terms: n.disk}
	binary.BigEndian.PutUint64(id.Seed[:], n.rand.Uint64())
	p := &process{node: n, machine: elect.New(id, n.wants(), n.clock()), started: n.now, watchEpoch: -1}
	if setUp != nil {
		setUp(p)
	}
	_, p.life = p.machine.Credentials()
	n.process = p
	n.etcd.keepAlive(p)
	n.etcd.stream(p)
	p.post(func() {})
}

// reload gives the process the node's present configuration and health.
func (n *node) reload() {
	if p := n.process; p != nil {
		wants := n.wants()
		p.post(func() { p.machine.Configure(wants) })
	}
}

// fallShort sets by how much the node fails a want of all its VIPs.
func (n *node) fallShort(faults int) {
	n.tell("%s has %d faults", n.name, faults)
	n.faults = faults
	for _, other := range n.nodes {
		report := record.Report{Ranking: record.Ranking{Ranked: !other.firstRelease}}
		all := record.Unfit{VIPs: slices.Sorted(maps.Keys(other.wants().VIPs))}
		if other.faults > 0 || other.untried {
			report.Shortfalls = []record.Shortfall{{Unfit: all, Faults: other.faults}}
		}
		if other.laterFaults > 0 {
			report.Shortfalls = append(report.Shortfalls, record.Shortfall{Unfit: all, Place: record.FirstOwnWant, Faults: other.laterFaults})
		}
		if p := other.process; p != nil {
			p.report.Ranking = report.Ranking
			p.post(func() { p.machine.SetReport(p.report) })
		}
		other.reload()
	}
}

func (n *node) kill() {
	n.process = nil
	n.loseUnsaved()
}

func (n *node) powerOff() {
	n.kill()
	clear(n.fence)
	n.muted, n.relays = nil, nil
	n.boots++
}

// stop is SIGTERM.
func (n *node) stop() {
	if p := n.process; p != nil && !p.stopping {
		p.stopping = true
		p.post(p.machine.Stop)
		n.after(time.Second, func() { p.post(p.exit) })
		if n.linger > 0 {
			n.after(2*time.Second+n.linger, func() { p.post(p.exit) })
		}
	}
}

func (p *process) exit() {
	if p.process != p || p.stillLingers() {
		return
	}
	p.tell("%s exits", p.name)
	clear(p.fence)
	p.muted, p.relays = nil, nil
	p.kill()
	if p.etcd.serves(p.node) {
		p.etcd.revoke(p.lease)
	}
}

func (p *process) noteHistory() {
	if _, life := p.machine.Credentials(); life != p.life {
		p.life = life
		p.tell("%s sees that etcd's history has changed", p.name)
		p.noticed[p.epoch] = p.now
	}
}

func (p *process) post(e func()) {
	p.inbox = append(p.inbox, e)
	p.resume()
}

func (p *process) resume() {
	if !p.scheduled {
		p.scheduled = true
		p.after(max(0, p.pausedUntil-p.now), p.turn)
	}
}

func (p *process) pause(d time.Duration) {
	p.tell("%s is frozen for %v", p.name, d)
	p.pausedUntil = max(p.pausedUntil, p.now+d)
}

func (p *process) turn() {
	p.scheduled = false
	if len(p.steps) == 0 && p.process == p && p.pausedUntil <= p.now {
		inbox := p.inbox
		p.inbox = nil
		for _, e := range inbox {
			e()
		}
		p.decide()
	}
	for len(p.steps) > 0 && p.process == p && p.pausedUntil <= p.now {
		if p.chance(p.noise.stumble) {
			p.pause(p.upTo(p.noise.longest))
			break
		}
		step := p.steps[0]
		p.steps = p.steps[1:]
		step()
	}
	if p.process == p && (len(p.steps) > 0 || len(p.inbox) > 0 || p.pausedUntil > p.now) {
		p.resume()
	}
}

func (p *process) decide() {
	packets := p.machine.Beat(p.clock())
	if p.machine.RoundDue(p.clock()) {
		p.machine.EndRound(p.clock(), p.heard)
		p.heard = nil
	}
	a := p.machine.Decide(p.clock(), time.Unix(0, int64(p.now)))
	p.ailing = a.Ailing
	p.checkTerms(a)
	if len(a.Questions) > 0 {
		questions := a.Questions
		p.steps = append(p.steps, func() { p.ask(questions) })
	}
	for _, d := range append(packets, a.Packets...) {
		p.steps = append(p.steps, func() { p.send(p.node, d) })
	}
	epoch, changes, holds := p.epoch, a.Changes, a.Holds // a step that kept all of a would be slow to make
	p.steps = append(p.steps, func() { p.moveFence(changes, holds, epoch) })
	for _, w := range a.Writes {
		p.steps = append(p.steps, func() {
			if p.onWrite != nil {
				p.onWrite(p.node, w)
			}
			p.etcd.write(p, w)
		})
	}
	if read := a.Read; read != nil {
		p.steps = append(p.steps, func() { p.etcd.read(p, *read) })
	}
	for _, c := range a.Campaigns {
		op := elect.Op{Key: fmt.Sprintf("%s%s/%x", record.CampaignPrefix, c.VIP, c.Lease), Value: c.Value, Lease: c.Lease}
		p.steps = append(p.steps, func() { p.etcd.write(p, elect.Write{Ticket: c.Ticket, Ops: []elect.Op{op}}) })
	}
	if a.Relist {
		p.watchEpoch = -1
	}
	if p.machine.Stopped() {
		p.steps = append(p.steps, p.exit)
	}
	if p.restart != nil {
		p.steps = append(p.steps, p.tryHalt)
	}
	if p.machine.Usurper() != nil {
		p.fail("%s believes that another host has its name, and would exit", p.name)
	}
	if a.Wake <= p.clock() {
		p.fail("%s asks to be woken in the past, and would spin", p.name)
	}
	if at := p.trueTime(min(a.Wake, p.clock().Add(time.Minute))) + time.Microsecond; at < p.wakeAt || p.wakeAt <= p.now {
		p.wakeAt = at
		p.after(at-p.now, func() {
			if p.wakeAt == at {
				p.post(func() {})
			}
		})
	}
}

func (p *process) moveFence(changes []elect.Change, holds []elect.Hold, epoch int) {
	for _, c := range changes {
		p.tell("%s %s %s in term %d: %s", p.name, map[bool]string{true: "ACQUIRES", false: "RELEASES"}[c.Held], c.VIP, c.Term, c.Cause)
	}
	clear(p.fence)
	for _, h := range p.moveRelays(holds) {
		if until := p.trueTime(h.Until); until > p.now+p.failover*11/10 && p.refereed {
			p.longHold = max(p.longHold, until)
		}
		for _, addr := range h.Addresses {
			if p.fence[addr] = (opening{p.trueTime(h.Until), h.VIP, epoch}); p.trueTime(h.Until) > p.now {
				p.judge(p.node, addr)
			}
		}
	}
}

// layout is a configuration: the last bytes of each VIP's addresses, by its name.
// A negative number is fe80::1 on that link.
type layout map[string][]int

func address(n int) netip.Addr {
	if n < 0 {
		return netip.MustParseAddr(fmt.Sprint("fe80::1%link", -n))
	}
	return netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 14: byte(n >> 8), 15: byte(n)})
}

func (l layout) vips() (vips []*config.VIP) {
	for _, name := range slices.Sorted(maps.Keys(l)) {
		v := &config.VIP{Name: name}
		for _, n := range l[name] {
			v.Addresses = append(v.Addresses, config.Address{Prefix: netip.PrefixFrom(address(n), 128), Interface: address(n).Zone()})
		}
		vips = append(vips, v)
	}
	return vips
}
