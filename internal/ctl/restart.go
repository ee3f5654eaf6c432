package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/ctl/show"
	"github.com/vipd-project/vipd/internal/sys/paths"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

const (
	unit        = "vipd.service"
	restartPoll = 10 * time.Millisecond
)

func (c *cli) restart() *cobra.Command {
	var req api.RestartRequest
	cmd := c.takes(&cobra.Command{
		Use:   "restart",
		Short: "Run the vipd that is now on disk, without moving a VIP",
		Long: `Have this node's daemon become the program that is now on disk, and apply the
whole file. The VIPs go on answering and no hook runs. It returns when the new
daemon is ready. A program or a file that would fail is refused beforehand.

A VIP with one holder that BGP announces is handed over first. So are all VIPs
if node, cluster, state_dir or the kind of etcd has changed, or if the running
daemon is of the first release, which systemd then restarts.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), cmp.Or(c.timeout, commandTimeout))
			defer cancel()
			old, err := api.OpRestart.Call(ctx, c.client(), req)
			if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Unknown {
				old, err = c.restartUnit(ctx)
			}
			if err != nil {
				return failure{err}
			}
			result, err := awaitRestart(ctx, old)
			if err != nil {
				return failure{err}
			}
			return c.print(cmd, result, func(p *show.Page) { p.Restarted(result) })
		},
	})
	cmd.Flags().BoolVar(&req.Force, "force", false, "apply the file even if its checks leave a VIP unserved")
	return cmd
}

// restartUnit is for a daemon that does not know the command.
func (c *cli) restartUnit(ctx context.Context) (api.Restarting, error) {
	s, err := api.OpStatus.Call(ctx, c.client(), api.None{})
	if err != nil {
		return api.Restarting{}, err
	}
	old := api.Restarting{From: s.Version, Started: s.Started, Socket: c.socketPath(), Handover: "vipd " + s.Version + " cannot restart in place"}
	if old.Socket != paths.DefaultSocket || runProgram(ctx, "systemctl", "is-active", unit) != nil {
		return old, fmt.Errorf("%s; stop it, which hands its VIPs over, and start it again", old.Handover)
	}
	if err := runProgram(ctx, "vipd", "check"); err != nil {
		return old, fmt.Errorf("not restarted: %w", err)
	}
	return old, runProgram(ctx, "systemctl", "restart", unit)
}

func runProgram(ctx context.Context, name string, args ...string) error {
	if out, err := exec.CommandContext(ctx, name, args...).CombinedOutput(); err != nil { //nolint:gosec // constants
		return fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, out)
	}
	return nil
}

func awaitRestart(ctx context.Context, old api.Restarting) (api.Restarted, error) {
	result := api.Restarted{Done: api.Done{Changed: true}, From: old.From, Handover: old.Handover, Changes: old.Changes, Trial: old.Trial}
	for client := api.NewClient(old.Socket); wake.Sleep(ctx, restartPoll); {
		s, err := api.OpStatus.Call(ctx, client, api.None{})
		if err != nil || s.Started.Equal(old.Started) {
			continue
		}
		now, err := api.OpRestarted.Call(ctx, client, api.None{})
		switch _, gone := errors.AsType[*api.UnreachableError](err); {
		case gone:
			continue
		case err != nil:
			return result, fmt.Errorf("vipd %s runs, but is not ready: %w", s.Version, err)
		case !now.InPlace && old.Handover == "":
			return result, fmt.Errorf("vipd %s runs, but had to start afresh, so its VIPs were interrupted; see its log", s.Version)
		}
		result.To, result.InPlace = now.Version, now.InPlace
		return result, nil
	}
	return result, errors.New("the old daemon has gone, and the new one does not answer; see its log")
}
