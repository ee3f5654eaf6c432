package service

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/health"
	"github.com/vipd-project/vipd/internal/registry"
)

// member is a real server as it was declared, before any check.
type member struct {
	config.Server
	Origin  api.Origin
	Drained bool
}

// serverList is a service and its members, in order of address.
type serverList struct {
	config    *config.Service
	addresses []netip.Addr
	role      role
	members   []member
	partial   bool // etcd has yet to say whether there are more
	lacksSelf bool // this node should be a member, and has no address
}

// maxSkipped keeps a faulty registering script from burying the other warnings.
const maxSkipped = 10

// serverLists gathers each service's members, in order of name, and lists what it left out.
func serverLists(in Input) (all []serverList, skipped []string) {
	for _, name := range slices.Sorted(maps.Keys(in.Config.Services)) {
		l, s := newServerList(in, in.Config.Services[name])
		all, skipped = append(all, l), append(skipped, s...)
	}
	if in.Runtime == nil {
		return all, skipped
	}
	for name, servers := range in.Runtime.Added {
		if in.Config.Services[name] == nil {
			skipped = append(skipped, fmt.Sprintf("server %s is registered for service %q, which this node does not have",
				registry.ServerName(servers[0].Address), name))
		}
	}
	slices.Sort(skipped)
	if skipped = append(skipped, in.Runtime.Malformed...); len(skipped) > maxSkipped {
		skipped = append(skipped[:maxSkipped], fmt.Sprintf("%d more server records are skipped", len(skipped)-maxSkipped))
	}
	return all, skipped
}

// newServerList lets the file outrank a node, and a node a run-time record, where
// they name the same address.
func newServerList(in Input, s *config.Service) (l serverList, skipped []string) {
	l = serverList{config: s, partial: in.Runtime == nil || s.NodePort != 0 && !in.NodesKnown}
	l.addresses, l.role = in.place(s)
	drained := map[netip.AddrPort]bool{}
	var added []registry.Server
	if in.Runtime != nil {
		added = in.Runtime.Added[s.Name]
		for _, addr := range in.Runtime.Drained[s.Name] {
			drained[withPort(s, addr)] = true
		}
	}
	l.members = make([]member, 0, len(s.Servers)+len(added))
	add := func(m member) {
		m.Address = withPort(s, m.Address)
		m.Drained = m.Drained || drained[m.Address]
		l.members = append(l.members, m)
	}
	for _, server := range s.Servers {
		if server.IsFor(in.Config.Node) {
			add(member{Server: server, Origin: api.FromFile})
		}
	}
	for _, n := range in.Nodes {
		switch self := n.Name == in.Config.Node; {
		case s.NodePort == 0:
		case !n.Address.IsValid():
			l.lacksSelf = l.lacksSelf || self && in.NodesKnown
		case n.Alive || self: // this node needs no session to know that it is alive
			server := config.Server{Address: netip.AddrPortFrom(n.Address.Unmap(), s.NodePort), Weight: 1}
			add(member{Server: server, Origin: api.FromNode, Drained: n.Drained})
		}
	}
	for _, server := range added {
		if err := l.admit(server.Address); err != nil {
			skipped = append(skipped, fmt.Sprintf("server %s is skipped: %v", registry.ServerName(server.Address), err))
			continue
		}
		origin := api.FromRuntime
		if server.Leased {
			origin = api.FromLease
		}
		add(member{Server: server.Server, Origin: origin})
	}
	slices.SortStableFunc(l.members, func(a, b member) int { return a.Address.Compare(b.Address) })
	l.members = slices.CompactFunc(l.members, func(a, b member) bool { return a.Address == b.Address })
	return l, skipped
}

// withPort gives a server without a port its service's, if that has just one,
// so that the two ways of writing it name the same server.
func withPort(s *config.Service, addr netip.AddrPort) netip.AddrPort {
	if addr.Port() == 0 && len(s.Ports) == 1 {
		return netip.AddrPortFrom(addr.Addr(), s.Ports[0])
	}
	return addr
}

// keepsPacket reports whether servers get packets still addressed to the VIP.
func keepsPacket(s *config.Service) bool {
	return !s.NoBalancer && (s.Forward == config.Direct || s.Forward == config.Tunnel)
}

// admit says why a server that comes from etcd cannot work in this service.
func (l serverList) admit(addr netip.AddrPort) error {
	s := l.config
	sameFamily := func(a netip.Addr) bool { return a.Is6() == addr.Addr().Is6() }
	switch {
	case slices.Contains(l.addresses, addr.Addr()):
		return fmt.Errorf("%s is the address of service %s itself", addr.Addr(), s.Name)
	case !s.NoBalancer && addr.Addr().IsLoopback():
		return fmt.Errorf("IPVS cannot forward to the loopback address %s", addr.Addr())
	case !s.NoBalancer && len(l.addresses) > 0 && !slices.ContainsFunc(l.addresses, sameFamily):
		return fmt.Errorf("service %s has no address of the same family as %s", s.Name, addr.Addr())
	case keepsPacket(s) && addr.Port() != 0 && !slices.Equal(s.Ports, []uint16{addr.Port()}):
		return fmt.Errorf("service %s has forward = %q, which cannot change the port; leave it out", s.Name, s.Forward)
	case addr.Port() == 0 && len(s.Ports) == 0 && slices.ContainsFunc(s.Checks, needsPort):
		return fmt.Errorf("service %s has no port for its check to use; give the server one", s.Name)
	}
	return nil
}

// needsPort reports whether a check connects to each server's own port.
func needsPort(c *config.Check) bool {
	if c.URL != nil {
		return c.URL.Host == "" || c.URL.Host == ":"
	}
	return c.Kind.HasTarget() && c.Target.Port == 0
}

// find returns the member at an address.
func (l serverList) find(addr netip.AddrPort) (member, bool) {
	i, found := slices.BinarySearchFunc(l.members, withPort(l.config, addr),
		func(m member, a netip.AddrPort) int { return m.Address.Compare(a) })
	if !found {
		return member{}, false
	}
	return l.members[i], true
}

// checkKey names one check of one server.
type checkKey struct {
	service string
	check   int
	server  netip.AddrPort
}

// eachCheck visits a member's checks. One that serves a list of ports must pass on each.
func (l serverList) eachCheck(m member, visit func(checkKey, *config.Check)) {
	s := l.config
	for i, check := range s.ChecksOf(m.Server) {
		ports := []uint16{m.Address.Port()}
		if ports[0] == 0 && len(s.Ports) > 0 {
			if ports = s.Ports; !needsPort(check) {
				ports = ports[:1]
			}
		}
		for _, port := range ports {
			visit(checkKey{s.Name, i, netip.AddrPortFrom(m.Address.Addr(), port)}, check)
		}
	}
}

// checks returns every check that should be running.
func checks(all []serverList) map[checkKey]health.Spec {
	specs := map[checkKey]health.Spec{}
	for _, l := range all {
		for _, m := range l.members {
			l.eachCheck(m, func(key checkKey, check *config.Check) { specs[key] = health.Spec{Check: check, Server: key.server} })
		}
	}
	return specs
}
