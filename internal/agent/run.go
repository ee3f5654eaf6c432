package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/vipd-project/vipd/internal/agent/admin"
	"github.com/vipd-project/vipd/internal/announce/route"
	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/api/server"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/fence"
	"github.com/vipd-project/vipd/internal/service"
	"github.com/vipd-project/vipd/internal/sys/logging"
	"github.com/vipd-project/vipd/internal/sys/reexec"
	"github.com/vipd-project/vipd/internal/sys/version"
)

const (
	// handoverLimit bounds how long a stopping node waits for its VIPs and its
	// duties as a witness to pass on; with etcd out of reach, nothing can.
	handoverLimit       = 10 * time.Second
	handoverWithoutEtcd = time.Second
)

// Signals are the requests that a process can get besides the one to stop.
type Signals struct {
	Reload, LogState <-chan os.Signal
}

// Run is the daemon. When ctx ends, it hands over and leaves the host as it found it.
// After `vipctl restart` it does not return: the process becomes the program on disk.
func Run(ctx context.Context, cfg *config.Config, signals Signals, log *logging.Log) error {
	program, err := reexec.Find()
	if err != nil {
		return err
	}
	last, err := inherit(cfg)
	if err != nil {
		log.Error("cannot go on where the last program stopped; starting afresh", "err", err)
	}
	end, err := live(ctx, cfg, program, last, signals, log)
	if err != nil || !end.restart || end.checkpoint == nil && ctx.Err() != nil {
		return err
	}
	log.Close() // first, because it can wait, and a signal that comes after the next step is lost
	if end.checkpoint != nil {
		end.checkpoint.Stop = ctx.Err() != nil
	}
	return fmt.Errorf("restarting: %w", become(program, end.checkpoint))
}

// ending says what follows a daemon. With a checkpoint, its VIPs are still answering.
type ending struct {
	restart    bool
	checkpoint *checkpoint
}

func live(ctx context.Context, cfg *config.Config, program reexec.Program, last *checkpoint, signals Signals, log *logging.Log) (end ending, err error) {
	if err := netif.Check(); err != nil {
		return end, err
	}
	lock, err := netif.Lock()
	if err != nil {
		return end, err
	}
	defer lock.Close()
	fence, err := openFence(last, log)
	if err != nil {
		return end, err
	}
	defer func() {
		if end.checkpoint != nil {
			end.checkpoint.Fence = fence.Leave()
		} else {
			err = errors.Join(err, fence.Close())
		}
	}()
	a, err := open(cfg, fence, last, log)
	if err != nil {
		return end, err
	}
	a.program = program
	listeners, err := a.listen()
	if err != nil {
		return end, err
	}
	if last != nil {
		log.Info("restarted in place", "version", version.Version)
		if last.Stop {
			_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
		}
	} else {
		log.Info("started", "version", version.Version, "node", cfg.Node, "cluster", cfg.Cluster)
		if cfg.StandsAlone() {
			log.Warn("standing alone: nothing fails over", "why", "[etcd] has neither endpoints nor members")
		}
	}
	return a.run(ctx, last, signals, append(listeners, fence.Run))
}

// openFence clears up after a dead daemon, unless the last one left its VIPs to this.
func openFence(last *checkpoint, log *logging.Log) (*fence.Fence, error) {
	if last != nil {
		return fence.Resume(log.Logger, last.Fence)
	}
	if err := route.Cleanup(); err != nil {
		return nil, err
	}
	return fence.Open(log.Logger)
}

func (a *Agent) listen() ([]func(context.Context) error, error) {
	commands := &admin.Admin{
		Store: a.store, Registry: a.registry, Servers: service.Commands{Farm: a.farm, Registry: a.registry},
		Look: a.look, Force: a.election.Force, Status: a.Status, Reload: a.reload, Load: a.load,
		Restart: a.restart, InPlace: a.inPlace,
		Config: func() *config.Config { return a.snapshot.Load().cfg },
	}
	control, err := server.ListenControl(a.file.ControlSocket, commands.Commands(), a.log.Logger)
	if err != nil {
		return nil, err
	}
	pointTo(a.file.ControlSocket)
	if a.file.HTTP == "" {
		return []func(context.Context) error{control.Run}, nil
	}
	web, err := server.ListenHTTP(a.file.HTTP, a, a.log.Logger)
	if err != nil {
		return nil, errors.Join(err, control.Close())
	}
	return []func(context.Context) error{control.Run, web.Run}, nil
}

func (a *Agent) run(ctx context.Context, last *checkpoint, signals Signals, services []func(context.Context) error) (ending, error) {
	failures := make(chan error, 1)
	failed := func(err error) {
		select {
		case failures <- err:
		default:
			a.log.Error("failed", "err", err)
		}
	}
	a.network = newRunGroup(failed)
	if last != nil {
		a.resume(last)
	} else {
		a.turn(assessing)
	}
	a.publish()

	etcd := newRunGroup(failed).start(a.store.Run)
	kernel := newRunGroup(failed).start(a.addresses.Run, a.links.Run, a.routing.Run, a.relays.Run)
	a.network.start(a.farm.Run, a.farmHooks.Run, a.checks.Run, a.registry.Run, a.sources.Run, a.templates.Run, a.prober.Run, a.reacher.Run, a.referees.Run)
	for _, announcer := range a.announcers {
		a.network.start(announcer.Run)
	}
	hooks := newRunGroup(failed).start(a.hooks.Run, a.terms.Run)
	loop := newRunGroup(failed).start(a.loop, a.feedWatchdog)
	election := newRunGroup(failed).start(a.election.Run)
	front := newRunGroup(failed).start(services...)
	notifySystemd(daemon.SdNotifyReady)

	end, err := a.wait(ctx, signals, failures)
	switch {
	case end.checkpoint != nil: // the parts that serve VIPs would take them down
		for _, c := range []*runGroup{front, loop, election, hooks, etcd} {
			c.stop()
		}
		end.checkpoint.Routes = a.routes().Leave()
		return end, nil
	case end.restart:
		notifySystemd(extendWatchdog)
	default:
		notifySystemd(daemon.SdNotifyStopping)
	}
	began := time.Now()
	if a.handOver(err == nil); err == nil {
		a.lingerOut(began)
	}
	loop.stop()
	election.stop()
	for a.turn(serving); a.plan.Releasing(); a.turn(serving) {
		time.Sleep(time.Millisecond)
	}
	a.publish() // for the log
	for _, c := range []*runGroup{a.network, kernel, front, hooks, etcd} {
		c.stop()
	}
	if err == nil && len(failures) > 0 {
		err = <-failures
	}
	return end, err
}

// wait serves signals until it is time to stop or restart.
func (a *Agent) wait(ctx context.Context, signals Signals, failures <-chan error) (ending, error) {
	for {
		select {
		case <-ctx.Done():
			a.log.Info("stopping", "why", context.Cause(ctx))
			return ending{}, nil
		case err := <-failures:
			return ending{}, err
		case order := <-a.restarts:
			if end := a.obey(ctx, order); end.restart {
				return end, nil
			}
		case <-signals.Reload:
			_, _ = a.reload(ctx, api.ReloadRequest{}) // it logs the outcome
		case <-signals.LogState:
			a.logState()
		}
	}
}

// handOver waits, within limits, until no VIP depends on this node.
func (a *Agent) handOver(orderly bool) {
	ctx, cancel := context.WithTimeout(context.Background(), handoverLimit)
	defer cancel()
	a.inbox.post(func(m *mail) { m.stop = true }) // ahead of the releases, which would otherwise lead to on_standby
	handed := a.election.Stop()
	var drained time.Time
	_ = a.call(ctx, func() { // a stuck loop must not keep us from stopping
		a.turn(assessing)
		drained = a.plan.LastDeparture()
		a.inbox.wake.Send()
	})
	defer func() { time.Sleep(time.Until(drained)) }()

	tick := time.NewTicker(handoverWithoutEtcd)
	defer tick.Stop()
	for {
		select {
		case <-handed:
			return
		case <-tick.C:
			if orderly && a.store.Reachable() && ctx.Err() == nil {
				continue
			}
			a.log.Warn("stopping without a complete handover", "etcd_reachable", a.store.Reachable())
			return
		}
	}
}
