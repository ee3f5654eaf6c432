package agent

import (
	"maps"
	"reflect"
	"time"

	"github.com/vipd-project/vipd/internal/agent/plan"
	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/registry"
	"github.com/vipd-project/vipd/internal/registry/dynaddr"
	"github.com/vipd-project/vipd/internal/status"
	"github.com/vipd-project/vipd/internal/sys/version"
)

// picture is the loop's state for other goroutines. Nothing changes it once it is stored.
type picture struct {
	cfg     *config.Config
	known   map[string]*elect.Want
	report  *record.Report
	moves   api.Counts
	died    map[string]time.Time
	snat    *netif.SourceNAT
	snatErr error
	// replaced is closed when there is a newer picture.
	replaced chan struct{}
}

// published is what the loop remembers of its publishing.
type published struct {
	moves    api.Counts
	cluster  *elect.Cluster
	tending  map[string]bool
	rendered bool
	role     string
}

func (p *published) count(cause record.Cause) {
	if cause == record.QuorumRegained {
		return // it did not move
	}
	if p.moves == nil {
		p.moves = api.Counts{}
	}
	p.moves[string(cause)]++
}

func (p *picture) cluster(s *elect.Snapshot) *elect.Cluster {
	return &elect.Cluster{Snapshot: s, Time: time.Now(), Own: p.report, Known: p.known, Died: p.died}
}

// look returns what is known now, and a channel that is closed when that may have changed.
func (a *Agent) look() (*elect.Cluster, <-chan struct{}) {
	p := a.picture.Load()
	return p.cluster(a.election.Snapshot()), p.replaced
}

// publish tells everything that follows the cluster's state, and is in no hurry.
func (a *Agent) publish() {
	snapshot := a.election.Snapshot()
	if snapshot.Listed {
		a.observeDrain(snapshot.Drains[snapshot.Node])
	}
	p := &picture{
		cfg: a.cfg, known: make(map[string]*elect.Want, len(a.vips)), report: a.report(snapshot),
		moves: maps.Clone(a.published.moves), snat: a.snat, snatErr: a.snatErr, replaced: make(chan struct{}),
	}
	for name, v := range a.vips {
		p.known[name] = v.Want
	}
	if before := a.published.cluster; before != nil {
		p.died = p.cluster(snapshot).Deaths(before)
	}
	old := a.picture.Swap(p)
	if old == nil || !reflect.DeepEqual(old.report, p.report) {
		a.election.SetReport(*p.report)
	}
	if old != nil {
		close(old.replaced)
	}

	c := p.cluster(snapshot)
	a.observeOwners(c)
	nodes := status.Nodes(c)
	a.published.cluster = c
	a.observeNodes(nodes, c.Listed)
	a.render(c, nodes)
	a.registry.Set(registry.Cluster{Working: c.Listed && a.store.Reachable(), Holdable: c.Holdable()})
	if tend := dynaddr.Tending(c); !maps.Equal(tend, a.published.tending) {
		a.published.tending = tend
		a.followSources()
	}
	var holders []string
	for _, n := range nodes {
		if len(n.VIPs) > 0 {
			holders = append(holders, n.Name)
		}
	}
	a.store.AvoidLeading(holders)
	a.showRole(p.report)
}

// report says what this node could hold, and what it answers for.
func (a *Agent) report(s *elect.Snapshot) *record.Report {
	r := &record.Report{Version: version.Version, Address: a.peerAddress, Digest: a.digest, Serving: map[string]uint64{}}
	reasons := make(map[string]*diag.Reason, len(a.vips))
	for name, v := range a.vips {
		reasons[name] = s.Standings[name].Unfit
		if v.Config.Anycast {
			reasons[name] = a.anycastUnfit(v)
		}
		if served := a.serving.vips[name]; served != nil && served.announced {
			r.Serving[name] = served.term
		}
	}
	r.Fit, r.Unfit = plan.Group(reasons)
	return r
}
