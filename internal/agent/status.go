package agent

import (
	"maps"
	"slices"

	"github.com/vipd-project/vipd/internal/announce/bgp"
	"github.com/vipd-project/vipd/internal/config"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/status"
	"github.com/vipd-project/vipd/internal/status/doctor"
	"github.com/vipd-project/vipd/internal/store"
	"github.com/vipd-project/vipd/internal/sys/version"
)

// Status needs neither etcd nor the loop.
func (a *Agent) Status() *api.Status {
	c, _ := a.look()
	p, etcd := a.snapshot.Load(), a.store.Status()
	s := &api.Status{
		Schema: api.Schema, Cluster: p.cfg.Cluster, Node: c.Node, Version: version.Version, Time: c.Time, Started: a.started,
		Etcd: etcdStatus(c, etcd), VIPs: status.VIPs(c), Nodes: status.Nodes(c), Services: a.farm.Status(),
		Counters: api.Counters{Moves: p.moves, DroppedLogLines: a.log.Dropped()},
	}
	s.Joining = status.Joining(c, p.undecided, slices.ContainsFunc(etcd.Endpoints, func(e store.EndpointStatus) bool { return e.Name == c.Node && !e.Working }))
	for i := range s.VIPs {
		s.VIPs[i].Runtime = a.registry.Added(s.VIPs[i].Name)
	}
	results := a.checks.Results()
	for _, name := range slices.Sorted(maps.Keys(p.cfg.Checks)) {
		r := results[name]
		s.Checks = append(s.Checks, api.Check{Name: name, Kind: string(p.cfg.Checks[name].Kind), Passing: r.Passing, Since: r.Since, Reason: r.Reason})
	}
	for _, peer := range a.announcers[config.AnnounceBGP].(*bgp.Speaker).Peers() {
		s.BGP = append(s.BGP, api.BGPPeer{
			Name: peer.Name, Address: peer.Address, Established: peer.Established, State: string(peer.State),
			Since: peer.Since, BFD: peer.BFD, LastError: peer.LastError,
		})
	}
	if a.peers != nil {
		r := a.peers.Rejected()
		s.Counters.RejectedPackets = api.Counts{"foreign": r.Foreign, "forged": r.Forged, "replayed": r.Replayed, "invalid": r.Invalid}
	}
	access := status.Access{Starting: c.Time.Sub(a.started) < p.cfg.Etcd.TTL, Forming: etcd.Forming, LockedOut: etcd.LockedOut()}
	s.Warnings = slices.Concat(status.EtcdWarnings(s.Etcd, access), etcd.Warnings, status.Warnings(c, s.VIPs), a.farm.Warnings(), a.registry.Warnings(), p.unconfirmed, a.warnings(p.nat))
	s.Warnings = status.AllowForReferees(s.Warnings, s.VIPs)
	if keys := a.pendingRestart.Load(); keys != nil && len(*keys) > 0 {
		s.Warnings = append(s.Warnings, diag.Warning{Code: diag.RestartPending, Message: "the file's " + api.Few(*keys) + " will apply only after a restart", Fix: diag.RestartPending.Fix()})
	}
	if p.relay != nil {
		s.Warnings = append(s.Warnings, diag.Warning{Code: diag.LingerFailed, Message: "moves to and from this node reset connections: " + p.relay.Error()})
	}
	s.Warnings = append(s.Warnings, doctor.ClusterWarnings(p.cfg, s)...)
	return s
}

func etcdStatus(c *elect.Cluster, etcd store.Status) api.Etcd {
	e := api.Etcd{
		Reachable: etcd.Reachable && c.Reachable, Mode: api.EtcdMode(etcd.Mode), MembersUp: etcd.Working,
		Members: etcd.Members, Latency: api.Duration(etcd.Latency), Error: etcd.Error,
	}
	if c.Confirmed {
		e.LastContact = c.Time.Add(-c.Age)
	}
	return e
}

func (a *Agent) warnings(nat error) []diag.Warning {
	warnings := slices.Concat(a.hooks.Warnings(), a.templates.Warnings(), a.sources.Warnings(), a.routing.Warnings())
	for _, method := range slices.Sorted(maps.Keys(a.announcers)) {
		warnings = append(warnings, a.announcers[method].Warnings()...)
	}
	if nat != nil {
		warnings = append(warnings, diag.Warning{Code: diag.SNATFailed, Message: "source NAT is not in place: " + nat.Error()})
	}
	return warnings
}

// Answering is server.Observed's.
func (a *Agent) Answering(vip string) (open, known bool) {
	c := a.snapshot.Load().cluster
	want, known := c.Known[vip]
	_, serving := c.Own.Serving[vip]
	return known && serving && a.isOpen(want.Config), known
}

// logState answers SIGUSR1.
func (a *Agent) logState() {
	s := a.Status()
	a.log.Info("state", "node", s.Node, "etcd_reachable", s.Etcd.Reachable)
	for _, v := range s.VIPs {
		a.log.Info("state", "vip", v.Name, "state", v.State, "holder", v.Holder, "term", v.Term, "witnesses", []string(v.Witnesses), "why", v.Reason)
	}
	for _, w := range s.Warnings {
		a.log.Info("state", "warning", w.Code, "detail", w.Message)
	}
}
