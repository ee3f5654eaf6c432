package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/registry"
)

// Commands carries out `vipctl server`. It only writes to etcd: every node's
// farm, this one's too, learns of the change from there.
type Commands struct {
	Farm     *Farm
	Registry *registry.Registry
}

// target is the server that a command names.
type target struct {
	id       registry.ServerID
	servers  serverList
	member   member // zero if the service has no such server
	recorded bool   // etcd has a record of it
	drained  bool   // by a command
}

func (t target) String() string { return registry.ServerName(t.id.Address) }

func (t target) missing() error {
	return fmt.Errorf("service %s has no server %s; see: vipctl server list %[1]s", t.id.Service, t)
}

// declared says why a server that no command added cannot be changed by one.
func (t target) declared() error {
	switch t.member.Origin {
	case api.FromFile:
		return fmt.Errorf("%s is in the file: change it there and run vipctl reload, or drain it", t)
	case api.FromNode:
		return fmt.Errorf("%s is a node, and a server through node_port; it can only be drained", t)
	default:
		return nil
	}
}

func (c Commands) find(ctx context.Context, req api.ServerRequest) (t target, err error) {
	c.Farm.mu.Lock()
	in := c.Farm.input
	c.Farm.mu.Unlock()
	if in.Config == nil {
		return t, errors.New("vipd is still starting")
	}
	s := in.Config.Services[req.Service]
	if s == nil {
		return t, fmt.Errorf("there is no service %q; this node has: %s", req.Service,
			cmp.Or(strings.Join(slices.Sorted(maps.Keys(in.Config.Services)), ", "), "none"))
	}
	if in.Runtime, err = c.Registry.ReadServers(ctx, s.Name); err != nil {
		return t, err
	}
	addr := withPort(s, netip.AddrPortFrom(req.Address.Addr().Unmap(), req.Address.Port()))
	same := func(a netip.AddrPort) bool { return withPort(s, a) == addr }
	t.id = registry.ServerID{Service: s.Name, Address: addr, PortImplied: slices.Equal(s.Ports, []uint16{addr.Port()})}
	t.servers, _ = newServerList(in, s)
	t.member, _ = t.servers.find(addr)
	t.recorded = slices.ContainsFunc(in.Runtime.Added[s.Name], func(r registry.Server) bool { return same(r.Address) })
	t.drained = slices.ContainsFunc(in.Runtime.Drained[s.Name], same)
	return t, nil
}

// Admit returns why a server cannot be added to a service under that file, if it cannot.
func Admit(cfg *config.Config, service string, addr netip.AddrPort) error {
	s := cfg.Services[service]
	if s == nil {
		return fmt.Errorf("the configuration has no service %s", service)
	}
	t := target{id: registry.ServerID{Address: withPort(s, addr)}}
	t.servers, _ = newServerList(Input{Config: cfg, Runtime: new(registry.Servers)}, s)
	t.member, _ = t.servers.find(t.id.Address)
	return cmp.Or(t.declared(), t.servers.admit(t.id.Address))
}

// AddServer adds a server, or changes one that was so added.
func (c Commands) AddServer(ctx context.Context, req api.AddServerRequest) error {
	t, err := c.find(ctx, req.ServerRequest)
	if err != nil {
		return err
	}
	if err := cmp.Or(t.declared(), t.servers.admit(t.id.Address)); err != nil {
		return err
	}
	if t.member.Origin == api.FromLease {
		return fmt.Errorf("%s registered itself; remove it first to replace it with a lasting record", t)
	}
	if m := t.member; t.recorded && m.Weight == req.Weight && m.Backup == req.Backup && m.MaxConnections == req.MaxConnections {
		return api.ErrUnchanged
	}
	return c.Registry.PutServer(ctx, t.id, config.Server{Weight: req.Weight, Backup: req.Backup, MaxConnections: req.MaxConnections})
}

// RemoveServer removes a server that was added or that registered itself.
func (c Commands) RemoveServer(ctx context.Context, req api.ServerRequest) error {
	t, err := c.find(ctx, req)
	if err != nil {
		return err
	}
	if !t.recorded && req.IfExists {
		return cmp.Or(t.declared(), api.ErrUnchanged)
	} else if !t.recorded {
		return cmp.Or(t.declared(), t.missing())
	}
	return c.Registry.DeleteServer(ctx, t.id)
}

// DrainServer keeps new connections from a server of any origin.
func (c Commands) DrainServer(ctx context.Context, req api.ServerRequest) error {
	t, err := c.find(ctx, req)
	if err != nil {
		return err
	}
	if t.member.Origin == "" {
		return t.missing()
	}
	if t.drained {
		return api.ErrUnchanged
	}
	return c.Registry.SetServerDrained(ctx, t.id, true)
}

// ResumeServer ends a drain, even that of a server which has since left.
func (c Commands) ResumeServer(ctx context.Context, req api.ServerRequest) error {
	t, err := c.find(ctx, req)
	switch {
	case err != nil:
		return err
	case t.drained:
		return c.Registry.SetServerDrained(ctx, t.id, false)
	case t.member.Origin == "":
		return t.missing()
	case t.member.Drained:
		return fmt.Errorf("%s is out because its node is drained; see: vipctl resume", t)
	}
	return api.ErrUnchanged
}
