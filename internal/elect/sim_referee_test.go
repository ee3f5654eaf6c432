package elect_test

import (
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/elect"
)

// link is the VIPs' network, with the referee on it.
type link struct {
	// pair says that etcd's only members are in the two nodes' daemons.
	pair bool
	// Until then the referee is dead, and the nodes reach it but not each other.
	deadUntil, splitUntil time.Duration
}

// port is a node's place on the link.
type port struct {
	unpluggedUntil time.Duration
	longHold       time.Duration // the end of the last hold that was lengthened for a restart
	wentOn         time.Duration // when the new program of the last restart in place began
}

func (n *node) plugged() bool { return n.unpluggedUntil <= n.now }

func (w *world) contenders() (names []string) {
	for _, n := range w.nodes {
		names = append(names, n.name)
	}
	return names
}

func (e *etcd) lacksAMember() bool {
	return e.link.pair && slices.ContainsFunc(e.nodes, func(n *node) bool {
		return n.process == nil || n.process.pausedUntil > e.now+leaseTick || n.etcdCutUntil > e.now
	})
}

func (p *process) hear(vip string, change func(*elect.Answer)) {
	p.after(100*time.Microsecond+p.upTo(time.Millisecond), func() {
		if p.heard == nil {
			p.heard = map[string]elect.Answer{}
		}
		a := p.heard[vip]
		change(&a)
		p.heard[vip] = a
	})
}

// ask sends a round's packets. A frozen process finds what has come in when it wakes.
func (p *process) ask(questions []elect.Question) {
	if !p.plugged() {
		return
	}
	for _, q := range questions {
		if p.link.deadUntil <= p.now {
			p.hear(q.VIP, func(a *elect.Answer) { a.Referee = true })
		}
		for _, other := range p.nodes {
			if q.Stance == elect.Listening || other == p.node || !other.plugged() || p.link.splitUntil > p.now {
				continue
			}
			if other.process != nil {
				other.process.hear(q.VIP, func(a *elect.Answer) { a.Voices = append(a.Voices, q.Voice) })
			}
			// Only a hold that outlasts its daemon is sure to have its address on the link.
			if other.fence[q.Addr].until > p.now+other.failover {
				p.hear(q.VIP, func(a *elect.Answer) { a.InUse = true })
			}
		}
	}
}

// excuses has the stated limits: nodes that reach the referee and not each other, for as long as they
// have not heard each other for a failover; and a holder that is off the link during a restart in place, while
// no daemon runs there and for the first rounds after that.
func (l *link) excuses(a, b *node) bool {
	paused := func(n *node) bool {
		away := n.process == nil || n.now < max(n.process.pausedUntil, n.wentOn)+n.failover*6/5
		return away && n.longHold > n.now && n.unpluggedUntil > n.longHold-2*restartPause
	}
	return l.splitUntil != 0 && a.now < max(l.splitUntil, a.unpluggedUntil, b.unpluggedUntil)+a.failover || paused(a) || paused(b)
}

func (n *node) unplug(d time.Duration) {
	n.tell("%s is off the VIPs' link for %v", n.name, d)
	n.unpluggedUntil = max(n.unpluggedUntil, n.now+d)
}

// isolate pulls all of a node's cables.
func (n *node) isolate(d time.Duration) {
	n.unplug(d)
	n.cutFromPeers(d)
	n.cutFromEtcd(d)
}

func (w *world) silenceReferee(d time.Duration) {
	w.tell("the referee is dead for %v", d)
	w.link.deadUntil = max(w.link.deadUntil, w.now+d)
}

func (w *world) split(d time.Duration) {
	w.tell("the nodes reach the referee and not each other for %v", d)
	w.link.splitUntil = max(w.link.splitUntil, w.now+d)
	w.nodes[0].cutFromPeers(d)
	w.nodes[0].cutFromEtcd(d)
}

var linkFaults = []fault{
	(*node).unplug,
	(*node).isolate,
	func(n *node, _ time.Duration) { n.isolate(n.failover/2 + n.upTo(n.failover)) },
	func(n *node, d time.Duration) { n.silenceReferee(d) },
}

func splitLink(n *node, d time.Duration) { n.split(d / 2) }

func withReferee(vips []*config.VIP) []*config.VIP {
	for _, v := range vips {
		v.Referee = &config.Referee{}
	}
	return vips
}
