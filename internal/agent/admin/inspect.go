package admin

import (
	"context"
	"errors"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/status"
	"github.com/vipd-project/vipd/internal/status/doctor"
)

func (a *Admin) history(_ context.Context, req api.HistoryRequest) (api.History, error) {
	c, _ := a.Look()
	if !c.Listed {
		return api.History{}, errors.New("the history is in etcd, which this node has not reached since it started")
	}
	events := status.Events(c, req.VIP)
	if req.VIP != "" && len(events) == 0 {
		return api.History{}, knownVIP(c, req.VIP)
	}
	return api.History{Events: events}, nil
}

func (a *Admin) doctor(ctx context.Context) (api.Diagnosis, error) {
	c, _ := a.Look()
	p := doctor.Patient{Config: a.Config(), Status: a.Status(), VIPs: map[string]*config.VIP{}}
	for name, want := range c.Known {
		p.VIPs[name] = want.Config
	}
	if c.Reachable { // else nothing could be moved
		p.Rebalance = c.Rebalance(c.AllRules())
	}
	p.Commits = a.Store.TimeCommits(ctx, doctor.SlowCommit(p.Config))
	return doctor.Examine(ctx, p), nil
}
