package agent

import (
	"slices"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/notify"
	"github.com/vipd-project/vipd/internal/service"
)

// render gives the templates the cluster's state. At a start it waits for etcd
// and the first checks, or a restart would write a file with no healthy server.
func (a *Agent) render(c *elect.Cluster, nodes []api.Node) {
	if !a.published.rendered && len(a.cfg.Templates) == 0 {
		return
	}
	if !a.farm.Current() {
		return // the loop comes back when it is
	}
	services := a.farm.Services()
	listed := c.Listed && a.balancing.servers.Servers() != nil
	if !a.published.rendered {
		checking := slices.ContainsFunc(services, func(s service.Service) bool { return s.Checking })
		if checking || !listed && a.pending(a.started.Add(a.cfg.Etcd.TTL)) {
			return
		}
		a.published.rendered = listed
	}
	data := notify.Data{Node: c.Node}
	for _, n := range nodes {
		data.Nodes = append(data.Nodes, notify.Node{Name: n.Name, Address: n.PeerAddress.Addr(), Alive: n.Alive, Drained: n.Drained})
	}
	for name, want := range c.Known {
		data.VIPs = append(data.VIPs, notify.VIP{Name: name, Addresses: want.Addresses, Holder: c.Holder(name)})
	}
	for _, s := range services {
		service := notify.Service{
			Name: s.Config.Name, VIP: s.Config.VIP, Addresses: s.Addresses,
			Ports: s.Config.Ports, Protocol: s.Config.Protocol, Labels: s.Config.Labels,
		}
		for _, server := range s.Servers {
			service.Servers = append(service.Servers, notify.Server{
				Address: server.Address, Weight: server.Weight, Healthy: server.Health.Passing, Backup: server.Backup, Drained: server.Drained,
			})
		}
		data.Services = append(data.Services, service)
	}
	if a.published.rendered {
		a.templates.Set(a.cfg.Templates, data)
	} else {
		a.templates.SetPartial(a.cfg.Templates, data)
	}
}
