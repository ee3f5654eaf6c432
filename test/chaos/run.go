package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

// incident is a fault as it happened.
type incident struct {
	name, node string
	start, end time.Time
}

func (i incident) String() string { return i.start.Format("15:04:05.000 ") + i.name + " " + i.node }

// run plays rounds. In each, up to four faults begin within a second of each
// other and end together, and then service must return.
func run(t lab.TB, o options) *result {
	c := newCluster(t, o.shape)
	r := &result{options: o, cluster: c, start: time.Now()}
	for round := uint64(0); len(r.incidents) < o.faults && time.Since(r.start) < o.limit && len(r.findings) == 0; round++ {
		from := len(r.incidents)
		asked := r.askStatus()
		r.playRound(rand.New(rand.NewPCG(o.seed, round)))
		r.awaitService(r.incidents[from:])
		r.judgeOverlaps(r.incidents[from:])
		r.judgeStatus(asked(), r.incidents[from:])
		if round%5 == 0 && c.elder != nil {
			r.samples = append(r.samples, c.sample())
		}
	}
	r.end = time.Now()
	r.judgeGrowth()
	r.collectTracks()
	return r
}

func (r *result) playRound(random *rand.Rand) {
	ends := map[target][]func(){}
	struck, etcdStruck, from := map[*lab.Node]bool{}, false, len(r.incidents)
	for range 1 + random.IntN(4) {
		f, node := pick(random, r.menu()), r.victim(random)
		if f.target == theEtcd && etcdStruck || f.target <= aMortal && struck[node] || f.target == aMortal && node == r.elder {
			continue
		}
		struck[node] = struck[node] || f.target <= aMortal
		r.incidents = append(r.incidents, incident{name: f.name, node: node.Name, start: time.Now()})
		etcdStruck = etcdStruck || f.target == theEtcd
		if end := f.start(strike{r.cluster, random, node, r.noFence}); end != nil {
			ends[f.target] = append(ends[f.target], end)
		}
		time.Sleep(time.Duration(random.Int64N(int64(pick(random, []time.Duration{10 * time.Millisecond, failover + failover/4})))))
	}
	// Mostly around the time of a fast takeover, and now and then past every timer.
	time.Sleep(time.Duration(random.Int64N(int64(pick(random, []time.Duration{2 * failover, 4 * failover, 4 * failover, 3 * ttl})))))
	// The network and etcd come back first, because resuming a drained node needs them.
	for _, end := range slices.Concat(ends[anywhere], ends[theEtcd], ends[aMortal], ends[aNode]) {
		end()
	}
	for i := range r.incidents[from:] {
		r.incidents[from+i].end = time.Now()
	}
}

// victim picks a node, and a holder more often than not.
func (r *result) victim(random *rand.Rand) *lab.Node {
	node, v, wantHolder := pick(random, r.Nodes), pick(random, r.vips), random.IntN(5) < 3
	if turns := v.watches[0].Turns(); wantHolder && len(turns) > 0 {
		return r.Node(turns[len(turns)-1].Host)
	}
	return node
}

// awaitService checks that every address is answered again within the bound.
func (r *result) awaitService(round []incident) {
	healed := time.Now()
	for _, n := range r.Nodes {
		if !n.Running() {
			r.findf("%s's vipd has ended by itself after %v", n, round)
			return
		}
	}
	for _, v := range r.vips {
		for i, w := range v.watches {
			for w.Holder() == "" {
				if time.Since(healed) > bound {
					r.findf("nobody answers for %v, %v after the end of %v\n%s", v.addresses[i], bound, round, r.Nodes[len(r.Nodes)-1].Ctl("why", v.name).Stdout)
					return
				}
			}
		}
	}
	r.recoveries = append(r.recoveries, time.Since(healed))
}

// judgeOverlaps reports two holders. The one excuse is the documented moment
// between a ruleset's being flushed or loaded and vipd's putting the fence back.
func (r *result) judgeOverlaps(round []incident) {
	const rebuild = 250 * time.Millisecond
	r.excused = 0
	for _, v := range r.vips {
		for i, w := range v.watches {
			for _, o := range w.Overlaps() {
				if slices.ContainsFunc(r.incidents, func(f incident) bool {
					return (f.name == flushFault || f.name == loadFault) && slices.Contains(o.Hosts[:], f.node) && o.Start.After(f.start) && o.End.Sub(f.start) < rebuild
				}) {
					r.excused++
					continue
				}
				r.findf("two holders of %v: %v, after %v", v.addresses[i], o, round)
			}
		}
	}
}

func (r *result) findf(format string, args ...any) {
	r.findings = append(r.findings, fmt.Sprintf(format, args...))
}
