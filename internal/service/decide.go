package service

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/health"
)

// Service is a service with its servers' health.
type Service struct {
	Config    *config.Service
	Addresses []netip.Addr
	Servers   []Server // in order of address
	Usable    int      // servers that new connections can go to
	OnBackups bool     // some of those are backups
	Checking  bool     // some server's first check has yet to end
}

// Up reports whether the service has its min_healthy servers.
func (s Service) Up() bool { return s.Usable >= s.Config.MinHealthy }

// UsableWithout counts the servers, backups among them, that are fit for new connections and have none of these addresses.
func (s Service) UsableWithout(addresses []netip.Addr) (n int) {
	for _, server := range s.Servers {
		if server.Health.Passing && !server.Drained && server.Weight > 0 && !slices.Contains(addresses, server.Address.Addr()) {
			n++
		}
	}
	return n
}

// Result is the service as a check that a VIP wants. A server's fall or rise takes
// some runs, so it is only as new as the slowest check allows.
func (s Service) Result(now time.Time) health.Result {
	var lag time.Duration
	allowFor := func(checks []*config.Check) {
		for _, c := range checks {
			step := max(c.Interval, c.RetryInterval+c.Timeout)
			lag = max(lag, time.Duration(max(c.Rise, c.Fall))*step+c.Timeout)
		}
	}
	allowFor(s.Config.Checks)
	for _, server := range s.Servers {
		if server.Checks != nil {
			allowFor(*server.Checks)
		}
	}
	reason := fmt.Sprintf("%d of %d servers usable", s.Usable, len(s.Servers))
	return health.Result{Passing: s.Up(), Known: s.Up() || !s.Checking, AsOf: now.Add(-lag), Reason: reason}
}

// Server is a real server. Its weight, health and drain are separate facts.
type Server struct {
	config.Server // as declared; the port is zero only where the service has several, or none
	Origin        api.Origin
	Drained       bool
	Health        health.Result
	use           use
}

// use is what follows from those facts.
type use uint8

const (
	unused    use = iota // drained, or a backup that is not needed: its connections may finish
	serving              // at its configured weight, which may be 0
	dead                 // its connections are cut
	undecided            // first checks are still running
)

// results is where checks' verdicts come from.
type results func(checkKey) health.Result

// health combines a member's checks: it passes when all do, and fails as soon as one does.
func (l serverList) health(m member, result results) health.Result {
	var (
		failure health.Result
		unknown bool
		since   time.Time
	)
	l.eachCheck(m, func(key checkKey, _ *config.Check) {
		switch res := result(key); {
		case !res.Known:
			unknown = true
		case !res.Passing && !failure.Known:
			failure = res
		case res.Since.After(since):
			since = res.Since
		}
	})
	switch {
	case failure.Known:
		return failure
	case unknown:
		return health.Result{Reason: "not checked yet"}
	}
	return health.Result{Known: true, Passing: true, Since: since}
}

// decide works out what becomes of each of a service's servers.
func (l serverList) decide(result results) Service {
	s := Service{Config: l.config, Addresses: l.addresses, Servers: make([]Server, len(l.members))}
	// A client can use only servers of its own family, so each family has its own need for backups.
	type tally struct{ up, unknown int }
	var v4, v6 tally
	primaries := func(server *Server) *tally {
		if server.Address.Addr().Is6() && !l.config.NoBalancer {
			return &v6
		}
		return &v4
	}
	for i, m := range l.members {
		server := &s.Servers[i]
		*server = Server{Server: m.Server, Origin: m.Origin, Drained: m.Drained, Health: l.health(m, result)}
		s.Checking = s.Checking || !server.Health.Known
		switch {
		case server.Backup || server.Drained || server.Weight == 0:
		case server.Health.Passing:
			primaries(server).up++
		case !server.Health.Known:
			primaries(server).unknown++
		}
	}
	for i := range s.Servers {
		server := &s.Servers[i]
		others := primaries(server)
		switch {
		case server.Health.Known && !server.Health.Passing:
			server.use = dead
		case server.Drained, server.Backup && others.up >= l.config.MinHealthy:
			server.use = unused
		case !server.Health.Known, server.Backup && others.up+others.unknown >= l.config.MinHealthy:
			server.use = undecided
		default:
			server.use = serving
			if server.Weight > 0 {
				s.Usable++
				s.OnBackups = s.OnBackups || server.Backup
			}
		}
	}
	return s
}
