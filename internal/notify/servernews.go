package notify

import (
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/config"
)

// Verdicts is what a service's checks say of all its servers.
type Verdicts struct {
	Service *config.Service
	Servers []Verdict
}

// Verdict is one server's health.
type Verdict struct {
	Server         netip.AddrPort
	Known, Passing bool
}

// The values of VIPD_REASON.
const (
	serverStarted = "started"
	serverPassing = "check-passing"
	serverFailing = "check-failing"
	serverRemoved = "removed"
)

// A serverEvent is one run of a hook.
type serverEvent struct {
	service *config.Service
	server  netip.AddrPort
	hook    config.Hook
	reason  string
}

type serverKey struct {
	service string
	server  netip.AddrPort
}

func (e serverEvent) key() serverKey { return serverKey{e.service.Name, e.server} }

// serverNews decides which hooks are due. It keeps each server's state and not its
// history, so it does not grow however far the hooks fall behind.
type serverNews struct {
	servers map[serverKey]*serverState
	waiting []*serverState // those whose hook is due, the longest waiting first
	running map[serverKey]bool
}

type serverState struct {
	latest serverEvent
	told   config.Hook // the last that was started
}

func (s *serverState) due() bool { return s.latest.hook != s.told }

func (n *serverNews) update(all []Verdicts) {
	old, services := n.servers, map[string]*config.Service{}
	n.servers = make(map[serverKey]*serverState, len(old))
	for _, v := range all {
		services[v.Service.Name] = v.Service
		for _, verdict := range v.Servers {
			key := serverKey{v.Service.Name, verdict.Server}
			s := old[key]
			if delete(old, key); s == nil {
				s = &serverState{}
			}
			e := serverEvent{v.Service, verdict.Server, config.OnServerDown, serverFailing}
			if !verdict.Known {
				e.hook = s.latest.hook
			} else if verdict.Passing {
				e.hook, e.reason = config.OnServerUp, serverPassing
			}
			n.record(s, e)
		}
	}
	for key, s := range old {
		if service := services[key.service]; service != nil && s.told == config.OnServerUp {
			n.record(s, serverEvent{service, key.server, config.OnServerDown, serverRemoved})
		}
	}
	n.waiting = slices.DeleteFunc(n.waiting, func(s *serverState) bool { return !s.due() || n.servers[s.latest.key()] != s })
}

func (n *serverNews) record(s *serverState, e serverEvent) {
	switch s.latest.hook {
	case "":
		e.reason = serverStarted
	case e.hook:
		e.reason = s.latest.reason
	}
	wasDue := s.due()
	if s.latest, n.servers[e.key()] = e, s; s.due() && !wasDue {
		n.waiting = append(n.waiting, s)
	}
}

// take returns the hooks to start now, so that at most limit are running. Each needs a call of done.
func (n *serverNews) take(limit int) (events []serverEvent) {
	if n.running == nil {
		n.running = map[serverKey]bool{}
	}
	n.waiting = slices.DeleteFunc(n.waiting, func(s *serverState) bool {
		if len(n.running) >= limit || n.running[s.latest.key()] {
			return false
		}
		s.told, n.running[s.latest.key()], events = s.latest.hook, true, append(events, s.latest)
		return true
	})
	return events
}

func (n *serverNews) done(e serverEvent) { delete(n.running, e.key()) }
