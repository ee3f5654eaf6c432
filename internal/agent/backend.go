package agent

import (
	"context"
	"errors"
	"strconv"

	"github.com/vipd-project/vipd/internal/agent/admin"
	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/api/server"
	"github.com/vipd-project/vipd/internal/service"
	"github.com/vipd-project/vipd/internal/status"
	"github.com/vipd-project/vipd/internal/status/doctor"
)

// backend is the daemon as the control socket and HTTP see it.
type backend struct {
	*admin.Steerer
	server.VIPs
	server.Servers
	agent *Agent
}

func (a *Agent) backend() *backend {
	return &backend{
		Steerer: &admin.Steerer{Store: a.store, Look: a.look, Force: a.election.Force},
		VIPs:    a.registry, Servers: service.Commands{Farm: a.farm, Registry: a.registry}, agent: a,
	}
}

func (b *backend) Status(context.Context) (*api.Status, error) { return b.agent.status(), nil }

func (b *backend) Healthy(ctx context.Context) error { return b.agent.healthy(ctx) }

func (b *backend) Answering(vip string) (open, known bool) {
	p := b.agent.picture.Load()
	want, known := p.known[vip]
	_, serving := p.report.Serving[vip]
	return known && serving && (want.Config.Anycast || b.agent.guard.isOpen(vip)), known
}

func (b *backend) History(_ context.Context, req api.HistoryRequest) (api.History, error) {
	c, _ := b.Look()
	if !c.Listed {
		return api.History{}, errors.New("the history is in etcd, which this node has not reached since it started")
	}
	events := status.Events(c, req.VIP)
	if req.VIP != "" && len(events) == 0 {
		return api.History{}, admin.KnownVIP(c, req.VIP)
	}
	return api.History{Events: events}, nil
}

func (b *backend) Reload(ctx context.Context, req api.ReloadRequest) (api.Reloaded, error) {
	return b.agent.reload(ctx, req.DryRun)
}

func (b *backend) Doctor(ctx context.Context) (api.Diagnosis, error) {
	return doctor.Examine(ctx, b.agent.picture.Load().cfg, b.agent.status()), nil
}

func (b *backend) ForgetNode(ctx context.Context, req api.NodeRequest) (forgotten api.Forgotten, err error) {
	err = b.Forget(ctx, req.Node, func(node string, vips []string) (err error) {
		forgotten, err = b.agent.registry.Forget(ctx, node, vips)
		return err
	})
	return forgotten, err
}

func (b *backend) EtcdMembers(ctx context.Context) (list api.EtcdMembers, err error) {
	members, err := b.Store.Members(ctx)
	for _, m := range members {
		list.Members = append(list.Members, api.EtcdMember{
			Name: m.Name, ID: strconv.FormatUint(m.ID, 16), Address: m.PeerURL, Started: m.Started, Up: m.Working, Leader: m.Leader,
		})
	}
	return list, err
}

func (b *backend) AddEtcdMember(ctx context.Context, req api.NodeRequest) error {
	// The file as it is now: with one member dead, restarting another to learn
	// the new one's address would stop etcd.
	file, err := load(b.agent.picture.Load().cfg.Path)
	if err != nil {
		return err
	}
	return b.Store.AddMember(ctx, req.Node, file.Etcd.Members[req.Node])
}

func (b *backend) RemoveEtcdMember(ctx context.Context, req api.NodeRequest) error {
	return b.Store.RemoveMember(ctx, req.Node)
}
