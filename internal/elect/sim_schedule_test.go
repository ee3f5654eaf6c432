package elect_test

import (
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// The same three addresses, and a link-local one on two links, as they might be while VIPs are renamed and regrouped node by node.
var layouts = []layout{
	{"web": {1, 2, -1}, "db": {3, -2}},
	{"www": {1, 2, -1}, "db": {3, -2}},
	{"web": {1, -1}, "db": {2, 3, -2}},
	{"web": {1, 2, 3, -1, -2}},
}

var (
	failovers = []time.Duration{300 * time.Millisecond, 600 * time.Millisecond, 1500 * time.Millisecond}
	ttls      = []time.Duration{2 * time.Second, 3 * time.Second}
)

// recoveryBound is how soon after the last fault every address must be served:
// four ttl (a dead node's session, a witness's patience, the wait after a slow
// takeover, the quiet after a restore) and four failover, at the longest timers in use.
func recoveryBound(ttl, failover time.Duration) time.Duration { return 4*ttl + 4*failover }

// fault does something to a node, for about d where it lasts.
type fault func(n *node, d time.Duration)

// ofProcess makes a fault that spares a node whose vipd is not running.
func ofProcess(f func(*process, time.Duration)) fault {
	return func(n *node, d time.Duration) {
		if n.process != nil {
			f(n.process, d)
		}
	}
}

func ending(how string, end func(*node)) fault {
	return func(n *node, d time.Duration) {
		n.tell("%s %s", n.name, how)
		end(n)
		n.after(d, n.start)
	}
}

func (n *node) cut(to *node, d time.Duration) {
	n.tell("%s's packets to %s are lost for %v", n.name, to.name, d)
	n.cutFrom[to.index] = max(n.cutFrom[to.index], n.now+d)
}

func (n *node) cutFromPeers(d time.Duration) {
	for _, other := range n.nodes {
		if other != n {
			n.cut(other, d)
			other.cut(n, d)
		}
	}
}

func (n *node) cutFromEtcd(d time.Duration) {
	n.tell("%s is cut from etcd for %v", n.name, d)
	n.etcdCutUntil = max(n.etcdCutUntil, n.now+d)
}

func (n *node) deny(reads, writes time.Duration) {
	n.tell("etcd renews %s's lease, but refuses its reads for %v and its writes for %v", n.name, reads, writes)
	n.noReadsUntil, n.noWritesUntil = max(n.noReadsUntil, n.now+reads), max(n.noWritesUntil, n.now+writes)
}

func (e *etcd) stopFor(d time.Duration) {
	e.tell("etcd is down for %v", d)
	e.term++
	e.downUntil = max(e.downUntil, e.now+d)
}

func (p *process) stallWatch(d time.Duration) {
	p.tell("%s's watch stalls for %v", p.name, d)
	p.watchStalledUntil = max(p.watchStalledUntil, p.now+d)
}

func (p *process) revokeLease(time.Duration) {
	p.tell("%s's lease ends", p.name)
	p.etcd.revoke(p.lease)
}

// requestMove is `vipctl move`.
func (n *node) requestMove(vip string, term uint64) {
	n.tell("an operator moves %s to %s", vip, n.name)
	value := record.Encode(record.Request{To: n.name, Term: term, Cause: record.Moved})
	n.etcd.commit(elect.Write{Ops: []elect.Op{{Key: record.RequestPrefix + vip, Value: value}}})
}

var moveSomewhere = ofProcess(func(p *process, _ time.Duration) {
	vip := pick(p.world, p.vips...).Name
	if seat := p.snapshot().Seats[vip]; seat != nil {
		pick(p.world, p.nodes...).requestMove(vip, seat.Term)
	}
})

var faults = []fault{
	ending("is killed", (*node).kill),
	ending("loses power", (*node).powerOff),
	ending("gets SIGTERM", (*node).stop),
	func(n *node, _ time.Duration) { ending("is killed", (*node).kill)(n, n.upTo(50*time.Millisecond)) },
	ofProcess((*process).pause),
	ofProcess(func(p *process, d time.Duration) { p.restartInPlace(pick(p.world, d/20, d), d) }),
	// Just long enough to be given up on, so that the holder is back in mid-takeover.
	ofProcess(func(p *process, _ time.Duration) { p.pause(p.failover + p.upTo(p.failover/2)) }),
	ofProcess(func(p *process, d time.Duration) { p.pause(p.failover + p.upTo(p.failover/2)); p.stallWatch(p.upTo(d)) }),
	ofProcess((*process).stallWatch),
	ofProcess((*process).revokeLease),
	ofProcess(func(p *process, d time.Duration) {
		p.tell("%s's writes are held up for %v", p.name, d)
		p.writesLateUntil = p.now + d
	}),
	func(n *node, d time.Duration) { n.cut(pick(n.world, n.nodes...), d) },
	func(n *node, d time.Duration) { pick(n.world, n.nodes...).cut(n, d) },
	(*node).cutFromPeers,
	(*node).cutFromEtcd,
	func(n *node, d time.Duration) { n.fallShort(1 + n.rand.IntN(2)); n.after(d, func() { n.fallShort(0) }) },
	func(n *node, d time.Duration) { n.deny(d, d) },
	func(n *node, d time.Duration) { n.deny(0, d) },
	func(n *node, _ time.Duration) { n.etcd.revokeAll() },
	func(n *node, d time.Duration) { n.cutFromEtcd(2 * d); n.cutFromPeers(n.upTo(2 * d)) },
	func(n *node, d time.Duration) { n.etcd.stopFor(d) },
	func(n *node, _ time.Duration) {
		n.tell("etcd compacts its history")
		n.etcd.compacted = len(n.etcd.log)
	},
	func(n *node, d time.Duration) {
		e := n.etcd
		if n.chance(0.9) {
			n.tell("etcd is backed up at r%d", e.revision)
			e.save()
		}
		n.after(d, func() {
			e.restore(n.chance(0.3))
			n.tell("etcd is restored to r%d", e.revision)
		})
	},
	// The survivor's member has missed up to d, and the others are dead or only said to be.
	func(n *node, d time.Duration) {
		n.tell("%s's member of etcd stops at r%d", n.name, n.etcd.revision)
		n.etcd.save()
		n.after(pick(n.world, 0, d), func() {
			for _, other := range n.nodes {
				if other != n && n.chance(0.7) {
					ending("loses power", (*node).powerOff)(other, n.upTo(d))
				}
			}
			n.etcd.recover()
		})
	},
	func(n *node, d time.Duration) {
		n.tell("%s is unfit for %v", n.name, d)
		n.unfit = true
		n.reload()
		n.after(d, func() { n.unfit = false; n.reload() })
	},
	moveSomewhere,
	func(n *node, d time.Duration) {
		n.put(record.DrainPrefix+n.name, record.Encode(record.Drain{Force: n.chance(0.5)}))
		n.after(d, func() { n.put(record.DrainPrefix+n.name, nil) })
	},
	func(n *node, d time.Duration) {
		n.tell("etcd is out of space for %v", d)
		n.etcd.fill(true)
		n.after(d, func() { n.etcd.fill(false) })
	},
}

// rollouts make the nodes' files differ.
var rollouts = []fault{
	func(n *node, _ time.Duration) {
		l := pick(n.world, layouts...)
		n.tell("%s reloads with %v", n.name, l)
		n.vips = l.vips()
		n.reload()
	},
	func(n *node, _ time.Duration) {
		n.failover = pick(n.world, failovers...)
		n.tell("%s reloads with failover %v", n.name, n.failover)
		n.reload()
	},
}

// runSchedule plays one seed. Each has its own few kinds of fault, which finds
// more than all kinds at once do, and some strike just as a write is sent.
func runSchedule(seed uint64, told bool) *world {
	nodes, refereed, possible := 2+int(seed%4), seed%7 < 2 || *refereeOnly, slices.Concat(faults, rollouts)
	if refereed {
		nodes, possible = 2+int(seed%4/3), slices.Concat(faults, linkFaults, linkFaults)
		if seed%5 == 0 { // in few, because it excuses much
			possible = append(possible, splitLink, splitLink)
		}
	}
	w := newWorld(seed, nodes, told)
	w.refereed, w.link.pair = refereed, refereed && nodes == 2 && w.chance(0.5)
	mixed := w.chance(0.5) && !refereed
	for i, n := range w.nodes {
		if n.ttl, n.failover = w.nodes[0].ttl, w.nodes[0].failover; i == 0 || mixed {
			n.ttl, n.failover = pick(w, ttls...), pick(w, failovers...)
		}
		if n.vips = layouts[0].vips(); refereed {
			withReferee(n.vips)
		}
		if seed%3 == 0 && (i > 0 || seed%5 > 0) { // the first may be of a release that cannot linger
			n.linger = 2 * time.Second
		}
		w.after(w.upTo(100*time.Millisecond), n.start)
	}
	w.run(pick(w, time.Second, 3500*time.Millisecond, 3500*time.Millisecond))

	var kinds []fault
	for range 2 + w.rand.IntN(7) {
		kinds = append(kinds, pick(w, possible...))
	}
	longest := pick(w, time.Second, 2*time.Second, 5*time.Second)
	strike := func(n *node) { pick(w, kinds...)(n, time.Millisecond+w.upTo(longest)) }
	sometimes := func(most float64) float64 { return pick(w, 0, 0, most/5, most) }
	w.noise = noise{
		loss: sometimes(0.2), late: sometimes(0.05), duplicate: sometimes(0.2),
		latePut: pick(w, 0, 0.1, 0.5, 0.9), lateKeys: pick(w, "", record.SeatPrefix, record.MemberPrefix),
		stumble: sometimes(0.004), longest: min(longest, 3*time.Second),
	}
	ambush, ambushes := pick(w, 0, 0.1, 0.3), 25
	w.onWrite = func(n *node, write elect.Write) {
		if (changes(write, record.SeatPrefix) || changes(write, record.MemberPrefix)) && ambushes > 0 && w.chance(ambush) {
			ambushes--
			w.after(w.upTo(pick(w, time.Microsecond, 3*time.Millisecond)), func() { strike(pick(w, n, w.victim())) })
		}
	}
	const stormy = 8 * time.Second
	for range 2 + w.rand.IntN(20) {
		w.after(w.upTo(stormy), func() { strike(w.victim()) })
	}
	for range 12 {
		if w.nodes[1].linger > 0 { // so that faults fall into lingering moves, and moves into each other
			w.after(w.upTo(stormy), func() { moveSomewhere(w.victim(), 0) })
		}
	}
	w.run(stormy)
	if *safetyOnly {
		return w
	}
	w.onWrite, w.noise = nil, noise{}
	w.run(longest) // what is still to end, restart or land
	w.heal()
	return w
}

// victim picks a node, and a holder more often than not.
func (w *world) victim() *node {
	return pick(w, slices.Concat(w.holders(address(1)), w.holders(address(3)), []*node{pick(w, w.nodes...), pick(w, w.nodes...)})...)
}

// heal ends every fault, and checks that service returns in time and stays.
func (w *world) heal() {
	w.tell("the faults end")
	final := pick(w, layouts...)
	var ttl, failover time.Duration
	for _, n := range w.nodes {
		if n.cutFrom, n.etcdCutUntil = [maxNodes]time.Duration{}, 0; !w.refereed {
			n.vips = final.vips()
		}
		n.reload()
		n.put(record.DrainPrefix+n.name, nil) // a restore may have brought it back
		ttl, failover = max(ttl, n.ttl), max(failover, n.failover)
	}
	const step = 250 * time.Millisecond
	deadline, servedSince := w.now+recoveryBound(ttl, failover), w.now
	for w.failure == "" && w.now < servedSince+2*failover {
		for _, n := range w.nodes {
			n.start()
		}
		w.run(step)
		// A referee keeps a VIP served before the records have caught up.
		if low := w.lowTerm(); low != "" {
			if servedSince = w.now; w.now > deadline {
				w.fail("%s", low)
			}
		}
		for _, a := range []int{1, 2, 3, -1, -2} {
			if len(w.holders(address(a))) == 1 {
				continue
			}
			if servedSince = w.now; w.now > deadline {
				w.fail("nobody answers for %v, %v after the last fault", address(a), recoveryBound(ttl, failover))
			}
		}
	}
}
