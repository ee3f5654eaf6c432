package health

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/vipd-project/vipd/internal/config"
)

var patroniPaths = map[config.PatroniRole]string{
	config.RolePrimary: "/primary", config.RoleReplica: "/replica", config.RoleReadable: "/read-only",
}

var errPostgresStopped = verdict{text: "PostgreSQL has stopped", imminent: true}

// patroni asks one member's REST API.
type patroni struct {
	check  *config.Check // with the role's path in its URL
	target string
	roots  *rootCache
}

func newPatroni(spec Spec, roots *rootCache) patroni {
	check, u := *spec.Check, *spec.Check.URL
	if u.Path, check.URL = patroniPaths[check.Role], &u; check.MaxLag > 0 {
		u.RawQuery = fmt.Sprint("lag=", check.MaxLag)
	}
	return patroni{&check, spec.target(), roots}
}

// ask also reports whether the member is on this host.
func (p patroni) ask(ctx context.Context) (a patroniAnswer, local bool, err error) {
	err = get(ctx, p.check, p.target, p.roots, func(conn net.Conn) error {
		here, there := conn.LocalAddr().(*net.TCPAddr).IP, conn.RemoteAddr().(*net.TCPAddr).IP
		local = there.IsLoopback() || there.Equal(here)
		status, body, err := readResponse(conn, nil)
		if err == nil || errors.Is(err, io.ErrUnexpectedEOF) && len(body) > 0 { // TLS that ends without notice
			a, err = parsePatroni(status, body)
		}
		return err
	})
	if err == nil {
		err = judgePatroni(p.check, a)
	}
	return a, local, err
}

func (p patroni) probe(ctx context.Context) error {
	_, _, err := p.ask(ctx)
	return err
}

// vigilantProbe is probe, and also calls hurry and fails the moment that a PostgreSQL on this host
// exits. A primary cannot turn read-only without that, and Patroni restarts it faster than it is polled.
// What spawn starts ends with life.
func (p patroni) vigilantProbe(life context.Context, spawn func(func()), hurry func()) probe {
	var (
		started string // when the PostgreSQL that is watched did
		watch   = life // ends with errPostgresStopped if it exits
		unwatch = func(error) {}
	)
	return func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(watch, cancel)()
		a, local, err := p.ask(ctx)
		if errors.Is(context.Cause(watch), errPostgresStopped) {
			started, watch = "", life
			return errPostgresStopped
		}
		if local && a.Started != "" && a.Started != started {
			unwatch(nil)
			next, end := context.WithCancelCause(life)
			started, watch, unwatch = a.Started, next, end
			spawn(func() {
				if awaitExit(next, findPostmaster("/proc", a.Patroni.Scope)) {
					end(errPostgresStopped)
					hurry()
				}
			})
		}
		return err
	}
}
