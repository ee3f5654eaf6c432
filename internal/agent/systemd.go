package agent

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/status"
	"github.com/vipd-project/vipd/internal/sys/paths"
	"github.com/vipd-project/vipd/internal/sys/printable"
)

// extendWatchdog covers a handover and its hooks, as the unit's TimeoutStopSec does for a stop.
const extendWatchdog = "EXTEND_TIMEOUT_USEC=30000000"

// notifySystemd does nothing outside systemd, and a failure has no remedy.
func notifySystemd(state string) { _, _ = daemon.SdNotify(false, state) }

// showRole keeps the line that `systemctl status` shows.
func (a *Agent) showRole(r *record.Report) {
	if role := status.Role(r, a.store.Reachable()); role != a.role {
		a.role = role
		notifySystemd("STATUS=" + printable.Text(role))
	}
}

// Healthy returns nil once both loops have turned.
func (a *Agent) Healthy(ctx context.Context) error {
	if err := a.election.Ping(ctx); err != nil {
		return err
	}
	return a.call(ctx, func() {})
}

// feedWatchdog lets systemd restart a daemon whose loops have stopped turning.
func (a *Agent) feedWatchdog(ctx context.Context) error {
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil || limit == 0 {
		return err
	}
	tick := time.NewTicker(limit / 3)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
			if a.Healthy(ctx) == nil {
				notifySystemd(daemon.SdNotifyWatchdog)
			}
		}
	}
}

// pointTo leaves a link to a control socket that is not in the usual place, so that the unit's
// ExecReload and the packages find it. systemd removes the link with its directory.
func pointTo(socket string) {
	if os.Getenv("RUNTIME_DIRECTORY") != filepath.Dir(paths.SocketLink) {
		return
	}
	_ = os.Remove(paths.SocketLink)
	if absolute, err := filepath.Abs(socket); err == nil && absolute != paths.DefaultSocket {
		_ = os.Symlink(absolute, paths.SocketLink) // without it, vipctl says that there is no socket
	}
}
