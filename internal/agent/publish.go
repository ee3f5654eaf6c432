package agent

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/registry"
	"github.com/vipd-project/vipd/internal/service"
	"github.com/vipd-project/vipd/internal/status"
	"github.com/vipd-project/vipd/internal/sys/version"
)

// snapshot is the loop's state for other goroutines. Nothing changes it once it is stored.
type snapshot struct {
	cfg     *config.Config
	cluster *elect.Cluster
	moves   api.Counts
	nat     error
	relay   error
	// undecided are the VIPs that await a first result here.
	undecided   []string
	unconfirmed []diag.Warning
	// replaced is closed when there is a newer one.
	replaced chan struct{}
}

// look returns what is known now, and a channel that is closed when that may have changed.
func (a *Agent) look() (*elect.Cluster, <-chan struct{}) {
	s := a.snapshot.Load()
	c := *s.cluster
	c.Snapshot, c.Time = a.election.Snapshot(), time.Now()
	return &c, s.replaced
}

// publish has the plan review the cluster, and tells everything that follows it. None of that is in a hurry.
func (a *Agent) publish() {
	drain := a.plan.Drain()
	a.shared = a.sharedWarnings()
	report := record.Report{Version: version.Version, Address: a.host.PeerAddress, Digest: a.digest, Warnings: a.shared, Passing: a.passing()}
	for _, link := range slices.Sorted(maps.Keys(a.host.Reach)) {
		report.LinkAddresses = append(report.LinkAddresses, a.host.Reach[link].Own...)
	}
	c := a.plan.Review(time.Now(), a.election.Snapshot(), report)
	a.terms.note(c.Standings)
	a.logMoves()
	a.logOutages()
	old := a.snapshot.Swap(&snapshot{a.host.Config, c, maps.Clone(a.moves), a.nat.snapshot().Err, a.plan.RelayFailure(), a.plan.Undecided(), a.plan.Unconfirmed(), make(chan struct{})})
	if old == nil || !reflect.DeepEqual(old.cluster.Own, c.Own) {
		a.election.SetReport(*c.Own)
	}
	if old != nil {
		close(old.replaced)
	}

	nodes := status.Nodes(c)
	var holders []string
	a.balanced.Nodes, a.balanced.NodesKnown = make([]service.Node, len(nodes)), c.Listed
	for i, n := range nodes {
		a.balanced.Nodes[i] = service.Node{Name: n.Name, Address: n.PeerAddress.Addr(), Alive: c.Alive(n.Name), Drained: n.Drained}
		if n.Name == c.Node && !n.PeerAddress.IsValid() && !a.file.PeerAddress.IsUnspecified() {
			a.balanced.Nodes[i].Address = a.file.PeerAddress // a node that stands alone has no peer socket
		}
		if len(n.VIPs) > 0 {
			holders = append(holders, n.Name)
		}
	}
	a.balance()
	a.render(c, nodes)
	a.registry.Set(registry.Cluster{Working: c.Listed && a.store.Reachable(), Holdable: c.Holdable()})
	a.store.AvoidLeading(holders)
	a.showRole(c.Own)
	if a.plan.Drain() != drain {
		a.turn(serving) // before the disk, which may be slow
		a.saveDrain(a.plan.Drain())
	}
}

// sharedWarnings are those that only a holder can have, and that every node should show.
func (a *Agent) sharedWarnings() []diag.Warning {
	const most = 16 // they travel in the node's record
	warnings := append(a.plan.Unconfirmed(), a.warnings(a.nat.snapshot().Err)...)
	return warnings[:min(most, len(warnings))]
}

func (a *Agent) logMoves() {
	for _, m := range a.plan.Moves() {
		level, args := slog.LevelWarn, []any{"vip", m.VIP, "from", cmp.Or(m.From, "nobody"), "to", cmp.Or(m.To, "nobody"), "why", m.Cause, "detail", status.Why(m.Why)}
		if m.Here != "" {
			args = append(args, "here", m.Here)
		}
		if m.Cause == record.FirstHolder || m.Cause == record.Spread {
			level = slog.LevelInfo // nobody had answered yet
		}
		a.log.Log(context.Background(), level, "moved", args...)
	}
}

func (a *Agent) logOutages() {
	outages := a.plan.Outages()
	for _, u := range outages.Began {
		a.log.Warn("not served", "vip", api.Few(u.VIPs), "why", u.Code, "detail", u.Text)
	}
	if len(outages.Ended) > 0 {
		a.log.Info("served again", "vip", api.Few(outages.Ended))
	}
}
