// Package admin carries out operators' commands. One that changes the election checks
// first, writes a request that any holder obeys, and waits for the result.
package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/api/server"
	"github.com/vipd-project/vipd/internal/backup"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/registry"
	"github.com/vipd-project/vipd/internal/service"
	"github.com/vipd-project/vipd/internal/store"
)

const (
	// etcdPatience is how long etcd may take before it counts as out of reach.
	etcdPatience = 5 * time.Second
	// settling is how long a command waits for a state that should pass by itself.
	settling = 3 * time.Second
	// secondThoughts is how long a no may take to turn into a yes: a node's news is on its way through etcd,
	// a busy node is silent for a moment, and a member that has just started is not yet connected to.
	secondThoughts = 1500 * time.Millisecond
)

// Admin runs commands against the cluster that one node sees.
type Admin struct {
	Store    *store.Store
	Registry *registry.Registry
	Servers  service.Commands

	// Look returns what is known now, and a channel that is closed when that may have changed.
	Look   func() (*elect.Cluster, <-chan struct{})
	Force  func(vip string) error // elect.Machine.Force
	Status func() *api.Status
	Config func() *config.Config          // as it is in force
	Load   func() (*config.Config, error) // as the file is now
	Reload func(context.Context, api.ReloadRequest) (api.Reloaded, error)

	Restart func(context.Context, api.RestartRequest) (api.Restarting, error)
	InPlace bool // the daemon has gone on where the last one stopped
}

// Commands has a line for each command of the control socket.
func (a *Admin) Commands() []server.Command {
	backups := backup.Commands{Store: a.Store, File: a.Registry.File}
	return []server.Command{
		server.Query(api.OpStatus, func(context.Context) (*api.Status, error) { return a.Status(), nil }),
		server.Handle(api.OpHistory, a.history),
		server.Handle(api.OpCanStop, a.CanStop),
		server.Query(api.OpDoctor, a.doctor),
		server.Handle(api.OpReload, a.Reload),
		server.Handle(api.OpRestart, a.Restart),
		server.Query(api.OpRestarted, a.restarted),
		server.Handle(api.OpMove, a.Move),
		server.Handle(api.OpDrain, a.drainAndWarn),
		server.Handle(api.OpResume, a.Resume),
		server.Query(api.OpRebalance, a.Rebalance),
		server.Handle(api.OpTakeover, a.Takeover),
		server.Handle(api.OpForgetNode, a.Forget),
		server.Query(api.OpEtcdMembers, a.etcdMembers),
		server.Action(api.OpAddEtcdMember, a.addEtcdMember),
		server.Action(api.OpRemoveEtcdMember, a.removeEtcdMember),
		server.Action(api.OpRecoverEtcd, a.recoverEtcd),
		server.Action(api.OpAddServer, a.Servers.AddServer),
		server.Action(api.OpRemoveServer, a.Servers.RemoveServer),
		server.Action(api.OpDrainServer, a.Servers.DrainServer),
		server.Action(api.OpResumeServer, a.Servers.ResumeServer),
		server.Handle(api.OpAddVIP, a.Registry.AddVIP),
		server.Action(api.OpRemoveVIP, a.Registry.RemoveVIP),
		server.Query(api.OpPools, a.Registry.Pools),
		server.Query(api.OpBackup, backups.Backup),
		server.Handle(api.OpRestore, backups.Restore),
	}
}

// await waits until pending returns nil. If ctx ends first, it returns pending's last error.
func (a *Admin) await(ctx context.Context, pending func(*elect.Cluster) error) (*elect.Cluster, error) {
	// Some of what is known changes with time alone.
	tick := time.NewTicker(200 * time.Millisecond)
	defer tick.Stop()
	for {
		c, changed := a.Look()
		err := pending(c)
		if final, ok := err.(failure); ok { //nolint:errorlint // never wrapped
			return c, final.error
		}
		if err == nil {
			return c, nil
		}
		select {
		case <-changed:
		case <-tick.C:
		case <-ctx.Done():
			return c, fmt.Errorf("gave up waiting: %w", err)
		}
	}
}

// hear returns the cluster as soon as it allows a command, or else after a moment. A node's own hooks and
// callers learn that it is fit before the others do, so what follows at once must not be refused on its last report.
func (a *Admin) hear(ctx context.Context, allows func(*elect.Cluster) bool) *elect.Cluster {
	moment, cancel := context.WithTimeout(ctx, secondThoughts)
	defer cancel()
	c, _ := a.await(moment, func(c *elect.Cluster) error {
		if !allows(c) {
			return errors.New("no news")
		}
		return nil
	})
	return c
}

// failure is an error that waiting will not mend.
type failure struct{ error }

// current returns the cluster once this node has seen every write made before the
// call, and has heard from every member.
func (a *Admin) current(ctx context.Context) (*elect.Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, etcdPatience)
	defer cancel()
	resp, err := a.Store.Client().Get(ctx, a.Store.Prefix(), append(clientv3.WithLastRev(), clientv3.WithKeysOnly())...)
	if errors.Is(err, context.DeadlineExceeded) && a.Store.Reachable() {
		err = errors.New("etcd gives no answer")
	}
	if err != nil {
		return nil, fmt.Errorf("nothing can change: %w", a.Store.Explain(err))
	}
	_, err = a.await(ctx, func(c *elect.Cluster) error {
		if !c.Listed || len(resp.Kvs) > 0 && c.Revision < resp.Kvs[0].ModRevision {
			return fmt.Errorf("%s has not caught up with etcd", c.Node)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// A node says what it can hold a moment after it joins. One that never does counts as unfit.
	c, _ := a.await(ctx, func(c *elect.Cluster) error {
		for node := range c.Members {
			if c.Report(node) == nil {
				return fmt.Errorf("%s has only just started", node)
			}
		}
		return nil
	})
	return c, nil
}

func knownNode(c *elect.Cluster, node string) error {
	if names := c.NodeNames(); !slices.Contains(names, node) {
		return fmt.Errorf("there is no node %q; the nodes are %s", node, api.Few(names))
	}
	return nil
}

// knownVIP returns an error that names the VIPs if this is not one of them.
func knownVIP(c *elect.Cluster, vip string) error {
	if names := c.VIPNames(); len(names) == 0 {
		return fmt.Errorf("there is no VIP %q, nor any other", vip)
	} else if !slices.Contains(names, vip) {
		return fmt.Errorf("there is no VIP %q; the VIPs are %s", vip, api.Few(names))
	}
	return nil
}

func electedVIP(c *elect.Cluster, vip string) error {
	if c.Rules(vip).Anycast {
		return fmt.Errorf("%s is anycast and has no holder; use vipctl drain to take a node out", vip)
	}
	return knownVIP(c, vip)
}
