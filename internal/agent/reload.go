package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/health"
	"github.com/vipd-project/vipd/internal/notify"
	"github.com/vipd-project/vipd/internal/store"
)

// configureParts gives the file to the parts that read it directly.
func (a *Agent) configureParts() {
	a.log.SetLevel(a.file.LogLevel)
	for _, announcer := range a.announcers {
		announcer.Configure(a.file)
	}
	a.definitions = config.Definitions(a.file)
	a.checks.Set(checkSpecs(a.file))
}

func checkSpecs(cfg *config.Config) map[string]health.Spec {
	specs := make(map[string]health.Spec, len(cfg.Checks))
	for name, check := range cfg.Checks {
		specs[name] = health.Spec{Check: check, Node: cfg.Node}
	}
	return specs
}

// reload reads the file again. One that is bad, or is refused for its checks, changes nothing.
func (a *Agent) reload(ctx context.Context, req api.ReloadRequest) (result api.Reloaded, err error) {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	var tried trial
	var roster store.Roster
	var applied *config.Config
	next, err := a.load()
	if err == nil {
		applied = config.WithRunning(next, a.snapshot.Load().cfg)
		roster, err = a.store.ReadRoster(applied.Etcd, req.Force)
	}
	if err == nil {
		tried, err = a.tryChecks(ctx, applied, req.Force)
	}
	if err != nil {
		if !req.DryRun {
			a.log.Error("not reloaded", "err", err)
		}
		return result, err
	}
	result.Trial = tried.Trial
	secrets := config.ReadSecrets(applied)
	err = a.call(ctx, func() {
		changes := append(config.Diff(a.file, next), a.secrets.Diff(secrets)...)
		for _, c := range changes {
			result.Changes = append(result.Changes, describeChange(c))
		}
		if req.DryRun {
			return
		}
		var pending []string
		defer func() { a.pendingRestart.Store(&pending) }()
		for _, c := range changes {
			if c.Restart {
				a.log.Warn("needs a restart", "key", c.Key)
				pending = append(pending, c.Key)
			} else {
				result.Changed = true
				a.log.Info("reconfigured", "change", c.String())
			}
		}
		a.file, a.secrets = config.WithRunning(next, a.file), secrets
		a.digest, result.Applied = config.Digest(a.file), true
		a.log.Info("reloaded", "changes", len(changes))
		a.checks.Assume(tried.checks)
		a.farm.Assume(tried.servers)
		a.configureParts()
		a.registry.SetFile(a.file)
		a.turn(assessing)
		a.publish()
		a.inbox.wake.Send()
	})
	if err == nil && result.Applied {
		a.store.SetRoster(ctx, roster)
	}
	return result, err
}

// load reads the file as it is now.
func (a *Agent) load() (*config.Config, error) {
	path := a.snapshot.Load().cfg.Path
	if path == "" {
		return nil, errors.New("there is no file to read: vipd was started with --address")
	}
	cfg, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	for name, t := range cfg.Templates {
		if err := notify.CheckTemplate(t.Source); err != nil {
			return nil, fmt.Errorf("template.%s: %w", name, err)
		}
	}
	return cfg, nil
}

func describeChange(c config.Change) api.Change {
	change := api.Change{Key: c.Key, Kind: api.ChangeKind(c.Action), NeedsRestart: c.Restart, Detail: c.Old + c.New}
	switch {
	case c.Old != "" && c.New != "":
		change.Detail = c.Old + " to " + c.New
	case c.Action == config.Changed && c.Old != "":
		change.Detail = "without " + c.Old
	case c.Action == config.Changed && c.New != "":
		change.Detail = "with " + c.New
	}
	return change
}
