package notify

import (
	"context"
	"fmt"
	"sync"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/sys/proc"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// maxServerRuns is how many servers' hooks run together. A whole farm fails at once when its switch does.
const maxServerRuns = 8

// ServerHooks runs on_server_up and on_server_down, one at a time for each server.
type ServerHooks struct {
	node  string
	hooks *Hooks // keeps the warnings
	work  wake.Signal

	mu   sync.Mutex
	news serverNews
}

// NewServerHooks returns ServerHooks whose failures are among the warnings of hooks.
func NewServerHooks(node string, hooks *Hooks) *ServerHooks {
	return &ServerHooks{node: node, hooks: hooks, work: wake.NewSignal()}
}

// Set gives the state of every service that has such hooks. It never blocks.
func (s *ServerHooks) Set(services []Verdicts) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.news.update(services)
	s.work.Send()
}

// Run works until ctx ends, which kills the hooks that are running: the next start tells of every server afresh.
func (s *ServerHooks) Run(ctx context.Context) error {
	var running sync.WaitGroup
	for s.work.Wait(ctx, nil) {
		s.mu.Lock()
		for _, e := range s.news.take(maxServerRuns) {
			running.Go(func() {
				s.run(ctx, e)
				s.mu.Lock()
				defer s.mu.Unlock()
				s.news.done(e)
				s.work.Send()
			})
		}
		s.mu.Unlock()
	}
	running.Wait()
	return nil
}

func (s *ServerHooks) run(ctx context.Context, e serverEvent) {
	command := e.service.Hook(e.hook)
	if len(command) == 0 {
		return
	}
	env := append(config.ServerEnv(e.server),
		"VIPD_HOOK="+string(e.hook), "VIPD_REASON="+e.reason, "VIPD_SERVICE="+e.service.Name, "VIPD_VIP="+e.service.VIP, "VIPD_NODE="+s.node)
	_, err := proc.Run(ctx, proc.Spec{Command: command, Env: env, Timeout: e.service.HookTimeout})
	if err != nil {
		err = fmt.Errorf("for %s: %w", e.server, err)
	}
	if ctx.Err() == nil {
		s.hooks.warn(e.service.VIP, diag.HookFailed, fmt.Sprintf("%s of service %s", e.hook, e.service.Name), err)
	}
}
