package agent

import (
	"github.com/vipd-project/vipd/internal/notify"
	"github.com/vipd-project/vipd/internal/service"
)

// tellServerHooks runs on the farm's goroutine, so a large farm costs the agent's loop nothing.
func (a *Agent) tellServerHooks(services []service.Service) {
	var all []notify.Verdicts
	for _, s := range services {
		if len(s.Config.OnServerUp)+len(s.Config.OnServerDown) == 0 {
			continue
		}
		v := notify.Verdicts{Service: s.Config, Servers: make([]notify.Verdict, len(s.Servers))}
		for i, server := range s.Servers {
			v.Servers[i] = notify.Verdict{Server: server.Address, Known: server.Health.Known, Passing: server.Health.Passing}
		}
		all = append(all, v)
	}
	a.farmHooks.Set(all)
}
