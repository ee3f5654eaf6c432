package config

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"
)

var serviceKind = tableOf([]key[Service]{
	field("vip", nameKind, func(s *Service) *string { return &s.VIP },
		"The service listens on each of this VIP's addresses, with the servers of that address's family."),
	field("address", ipKind, func(s *Service) *netip.Addr { return &s.Address },
		"Instead of `vip`: one fixed address, balanced on every node.").with(perHost),
	field("port", setOf("port, or a list", portKind), func(s *Service) *[]uint16 { return &s.Ports },
		"The ports to listen on."),
	field("fwmark", integer[uint32](1, math.MaxUint32), func(s *Service) *uint32 { return &s.FWMark },
		"Instead of `port`: balances the packets that your firewall gives this mark."),
	field("protocol", oneOf(TCP, UDP, SCTP), func(s *Service) *Protocol { return &s.Protocol },
		"The ports' protocol.").or("tcp"),
	field("balancer", either("ipvs", "none"), func(s *Service) *bool { return &s.NoBalancer },
		"With `\"none\"`, the servers are only checked and given to templates.").or("ipvs"),
	field("forward", forwardKind, func(s *Service) *Forward { return &s.Forward },
		"How packets reach a server. `\"fullnat\"` works on any network but hides the client's address; the others keep it.").unset("required for IPVS"),
	field("tunnel_type", oneOf(TunnelIPIP, TunnelGUE, TunnelGRE), func(s *Service) *TunnelType { return &s.TunnelType },
		"The encapsulation, for `forward = \"tunnel\"`.").unset("`\"ipip\"`"),
	field("tunnel_port", portKind, func(s *Service) *uint16 { return &s.TunnelPort },
		"For `\"gue\"`, and required there: the servers' UDP port."),
	field("scheduler", oneOf(Schedulers...), func(s *Service) *string { return &s.Scheduler },
		"The kernel's way of choosing a server.").or("wlc"),
	field("scheduler_flags", setOf("list of "+flagKind.name, flagKind), func(s *Service) *[]string { return &s.SchedulerFlags },
		"For `sh` and `mh`: `-port` hashes the client's port too, and `-fallback` passes over a server that is unavailable."),
	field("persistence", seconds(0, 30*day), func(s *Service) *time.Duration { return &s.Persistence },
		"Keeps a client on one server for this long.").unset("none"),
	field("drain_timeout", duration(0, 30*day), func(s *Service) *time.Duration { return &s.DrainTimeout },
		"The longest wait for a removed server's connections to end.").or("30s"),
	field("check", serverChecksKind, func(s *Service) *[]*Check { return &s.Checks },
		"The keys of `[check.NAME]`; of a list, all must pass. An empty host stands for each server and an empty port for its port, as in `tcp = \":\"`. `exec` gets `VIPD_SERVER`.").
		unset("a TCP connection; required for UDP, SCTP and `fwmark`"),
	field("servers", listOf("list of addresses or tables", serverKind, true), func(s *Service) *[]Server { return &s.Servers },
		"The real servers. More can be added at run time."),
	field("min_healthy", integer(1, 65535), func(s *Service) *int { return &s.MinHealthy },
		"With fewer healthy servers than this, the backups are used and `\"service.NAME\"` fails.").or(1),
	field("node_port", portKind, func(s *Service) *uint16 { return &s.NodePort },
		"Makes every live, undrained node a server too, on this port."),
	field("labels", mapOf(labelKind, trim, validLabel).called("table of text"), func(s *Service) *map[string]string { return &s.Labels },
		"Free values for templates."),
	field("on_server_up", commandKind, func(s *Service) *Command { return &s.OnServerUp },
		"A hook run on every node when a server first passes its checks, and when it recovers.").with(runsProgram | private),
	field("on_server_down", commandKind, func(s *Service) *Command { return &s.OnServerDown },
		"A hook run on every node when a server fails a check, or is removed while up.").with(runsProgram | private),
	field("hook_timeout", timeoutKind, func(s *Service) *time.Duration { return &s.HookTimeout },
		"How long a hook may run.").or("10s").with(addedLater),
}, finishService)

// MaxIdleTimeout fits the 31 bits in which the kernel counts ticks, at 1000 a second.
const MaxIdleTimeout = 24 * day

// Schedulers are those that Linux has.
var Schedulers = []string{"rr", "wrr", "lc", "wlc", "lblc", "lblcr", "dh", "sh", "mh", "sed", "nq", "fo", "ovf", "twos"}

var (
	forwardKind = oneOf(FullNAT, NAT, Direct, Tunnel)
	flagKind    = oneOf("sh-port", "sh-fallback", "mh-port", "mh-fallback")

	labelKind = verbatim("text", func(s string) (string, error) {
		if s == "" {
			return s, nil
		}
		return oneLine(s)
	}).showing(func(s string) string { return fmt.Sprintf("%q", s) })

	serverAddressKind = word("IP address and port", func(s string) (netip.AddrPort, error) { return parseAddrPort(s, 0) })

	serverKind = shorthand("address", inline(tableOf([]key[Server]{
		field("address", serverAddressKind, func(s *Server) *netip.AddrPort { return &s.Address },
			"Without a port, the one that the client asked for. `\"direct\"` and `\"tunnel\"` allow no other.").unset("required"),
		field("weight", integer[uint32](0, math.MaxUint16), func(s *Server) *uint32 { return &s.Weight },
			"The server's share. With 0 it gets no new connections.").or(1),
		field("backup", boolKind, func(s *Server) *bool { return &s.Backup },
			"Used only while fewer than `min_healthy` others are up.").or(false),
		field("max_connections", integer[uint32](0, math.MaxInt32), func(s *Server) *uint32 { return &s.MaxConnections },
			"A server with this many gets no more. 0 is no limit.").or(0),
		field("node", nameKind, func(s *Server) *string { return &s.Node },
			"Only this node checks and uses the server. List it again for each other node that should.").unset("every node"),
		field("check", ownChecksKind, func(s *Server) **[]*Check { return &s.Checks },
			"This server's checks, in place of the service's. With `false` it always counts as healthy.").unset("the service's").with(runsProgram),
	}, func(v *value, _ *Server) { v.need("address") })))

	checkListKind    = listOf("table, list of tables, or false", serverCheckKind, false)
	serverChecksKind = kind[[]*Check]{
		name: checkListKind.name,
		show: checkListKind.show,
		read: func(v *value) ([]*Check, bool) {
			if v.shape != scalar {
				return checkListKind.read(v)
			}
			on, ok := truth(v.data)
			if !ok {
				v.errorf(`must be a table such as { http = "http://:8080/health" }, a list of tables, or false`)
			} else if on {
				delete(v.parent.fields, v.key) // the same as not saying
			}
			return nil, ok
		},
	}

	ownChecksKind = kind[*[]*Check]{
		name: serverChecksKind.name,
		read: func(v *value) (*[]*Check, bool) {
			checks, ok := serverChecksKind.read(v)
			if on, _ := truth(v.data); on {
				return nil, ok
			}
			if ok && v.shape != scalar && len(checks) == 0 {
				v.errorf("is empty; write false for a server that always counts as healthy, or leave the key out")
				return nil, false
			}
			return &checks, ok
		},
		show: func(checks *[]*Check) setting {
			switch {
			case checks == nil:
				return setting{}
			case len(*checks) == 0:
				return boolKind.show(false)
			}
			return serverChecksKind.show(*checks)
		},
	}

	ipvsKind = tableOf([]key[IPVS]{
		field("sync", syncKind, func(i *IPVS) **Sync { return &i.Sync },
			"Copies the kernel's connection table between nodes, so that connections can follow a VIP.").unset("off"),
		field("timeouts", optional(inline(idleTimeoutsKind)), func(i *IPVS) *Timeouts { return &i.Timeouts },
			"How long the kernel remembers an idle connection, in other programs' services too.").unset("the kernel's"),
	}, nil)

	idleKind         = optional(seconds(time.Second, MaxIdleTimeout))
	idleTimeoutsKind = tableOf([]key[Timeouts]{
		field("tcp", idleKind, func(t *Timeouts) *time.Duration { return &t.TCP },
			"For an open TCP connection.").unset("the kernel's, at first 15m"),
		field("tcp_fin", idleKind, func(t *Timeouts) *time.Duration { return &t.TCPFin },
			"For a TCP connection after a FIN.").unset("the kernel's, at first 2m"),
		field("udp", idleKind, func(t *Timeouts) *time.Duration { return &t.UDP },
			"For a UDP flow.").unset("the kernel's, at first 5m"),
	}, nil)

	syncKind = tableOf([]key[Sync]{
		field("interface", linkKind, func(s *Sync) *string { return &s.Interface },
			"The link for the multicast messages.").unset("required").with(perHost),
		field("id", integer[uint8](0, math.MaxUint8), func(s *Sync) *uint8 { return &s.ID },
			"Tells this cluster's messages from others on the link.").or(0),
	}, func(v *value, _ *Sync) { v.need("interface") })
)

func validLabel(key string) error { return ValidName(strings.ToLower(key)) }

func finishService(v *value, s *Service) {
	s.Name = v.key
	v.exactlyOne("vip", "address")
	switch v.exactlyOne("port", "fwmark") {
	case "port":
		if len(s.Ports) == 0 && v.sound("port") {
			v.refuse("port", "port is empty; give at least one")
		}
	case "fwmark":
		v.forbid("has no effect with fwmark, where your firewall's rule chooses the packets", "protocol")
	}
	if s.NoBalancer {
		v.forbid(`is for IPVS, and has no effect with balancer = "none"`,
			"fwmark", "forward", "tunnel_type", "tunnel_port", "scheduler", "scheduler_flags", "persistence")
	} else if v.sound("balancer") {
		finishForwarding(v, s)
	}
	finishServerChecks(v, s)
	checkServers(v, s)
}

func finishForwarding(v *value, s *Service) {
	if !v.has("forward") {
		v.errorf(`forward is required: "fullnat" works on any network but hides the client's address; "nat", "direct" and "tunnel" keep it`)
	}
	for item, flag := range each[string](v, "scheduler_flags") {
		if owner, _, _ := strings.Cut(flag, "-"); owner != s.Scheduler && v.sound("scheduler") {
			item.errorf("%q is a flag of the scheduler %q, not of %q", flag, owner, s.Scheduler)
		}
	}
	switch {
	case s.Forward == "" || !v.sound("tunnel_type"):
	case s.Forward != Tunnel:
		v.forbid(`is only for forward = "tunnel"`, "tunnel_type", "tunnel_port")
	case s.TunnelType != TunnelGUE:
		s.TunnelType = cmp.Or(s.TunnelType, TunnelIPIP)
		v.forbid(`is only for tunnel_type = "gue"`, "tunnel_port")
	case !v.has("tunnel_port"):
		v.refuse("tunnel_type", `"gue" needs tunnel_port, the UDP port on which the servers unwrap it`)
	}
}

func finishServerChecks(v *value, s *Service) {
	if !v.has("check") && v.sound("protocol") {
		if s.Protocol != TCP || v.has("fwmark") {
			v.errorf("only a TCP port has a default check; give check = { ... }, or check = false to count every server as healthy")
			return
		}
		tcp := v.child("check", nil)
		tcp.shape, tcp.items = table, []*value{tcp.child("tcp", ":")}
		s.Checks, _ = checkListKind.read(tcp)
	}
	for _, c := range s.checksWhere(func(Server) bool { return true }) {
		c.Name = s.Name
	}
}

func checkServers(v *value, s *Service) {
	if s.NodePort != 0 && !s.allowsPort(s.NodePort) {
		v.refuse("node_port", "%q forwarding cannot change the port, so node_port must be the service's only port", s.Forward)
	}
	lacksPort := func(c *Check) bool { return c.Kind.HasTarget() && c.Target.Port == 0 }
	seen := make(map[netip.AddrPort][]string, len(s.Servers)) // with the nodes
	for item, server := range each[Server](v, "servers") {
		addr, port := server.Address.Addr(), server.Address.Port()
		if port == 0 && len(s.Ports) == 1 {
			port = s.Ports[0]
		}
		at := netip.AddrPortFrom(addr, port)
		switch {
		case item.tainted:
			continue
		case slices.ContainsFunc(seen[at], func(node string) bool { return node == "" || server.IsFor(node) }):
			item.errorf("%s is listed twice", addr)
		case port != 0 && !s.allowsPort(port):
			item.errorf(`%q forwarding cannot change the port; write %q without one, or use "nat" or "fullnat"`, s.Forward, addr)
		case port == 0 && s.FWMark != 0 && slices.ContainsFunc(s.ChecksOf(server), lacksPort):
			item.errorf("with fwmark, neither %s nor the check has a port to try; give the check one", addr)
		case s.NoBalancer && server.MaxConnections != 0:
			item.errorf(`max_connections is for IPVS, and has no effect with balancer = "none"`)
		}
		seen[at] = append(seen[at], server.Node)
	}
}

// IsFor reports whether a node has the server.
func (s Server) IsFor(node string) bool { return s.Node == "" || s.Node == node }

// ChecksOf returns the checks that a server must pass.
func (s *Service) ChecksOf(server Server) []*Check {
	if server.Checks != nil {
		return *server.Checks
	}
	return s.Checks
}

// ChecksOn returns the service's checks, and those of their own that a node's servers have.
func (s *Service) ChecksOn(node string) []*Check {
	return s.checksWhere(func(server Server) bool { return server.IsFor(node) })
}

func (s *Service) checksWhere(counts func(Server) bool) []*Check {
	all := slices.Clone(s.Checks)
	for _, server := range s.Servers {
		if server.Checks != nil && counts(server) {
			all = append(all, *server.Checks...)
		}
	}
	return all
}

// allowsPort reports whether the service can send to a server's port.
func (s *Service) allowsPort(port uint16) bool {
	if s.Forward != Direct && s.Forward != Tunnel || len(s.Ports) == 0 && s.FWMark == 0 {
		return true
	}
	return len(s.Ports) == 1 && s.Ports[0] == port
}
