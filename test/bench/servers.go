package main

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

func init() {
	register(scenario{name: "servers", about: "500 and 5,000 real servers, each checked by TCP every second", run: func(t lab.TB) {
		small, large := measureServers(t, 500), measureServers(t, 5000)
		atMost("5,000 servers, resident", "%.1f MiB", large.mebibytes, 100)
		atMost("5,000 servers, share of a core", "%.1f%%", large.percent, 25)
		atMost("10 × servers: memory", "%.1f ×", large.mebibytes/small.mebibytes, 10)
		atMost("10 × servers: CPU", "%.1f ×", large.percent/small.percent, 10)
		atMost("10 × servers: time to drain one", "%.1f ×", ms(large.drain.median())/ms(small.drain.median()), 10)
		atMost("10 × servers: time for status", "%.1f ×", ms(large.status.median())/ms(small.status.median()), 10)
	}})
}

// farmCost is what one node pays for a service's servers.
type farmCost struct {
	cost
	drain  samples // from the command until the daemon logs the change
	bare   float64 // the percent of a core for the system calls alone
	status samples // of vipctl status --json, with every server in it
}

// measureServers has one host play every server. It leaves IPVS out, so that any kernel will do.
func measureServers(t lab.TB, servers int) (f farmCost) {
	const addresses, firstPort = 50, 8000
	passed := lab.Scope(func(t lab.TB) {
		var targets []netip.AddrPort
		var list []string
		for i := range servers {
			targets = append(targets, netip.AddrPortFrom(lab.NetA.IP4(10+i%addresses), uint16(firstPort+i/addresses)))
			list = append(list, targets[i].String())
		}
		c := newCluster(t, 1, `[service.web]
			address = "192.0.2.100"
			port = 80
			balancer = "none"
			servers = ["`+strings.Join(list, `", "`)+`"]`)
		host := c.LAN.Host("servers", 10)
		for i := 1; i < addresses; i++ {
			host.Eth0().AddAddress(netip.PrefixFrom(lab.NetA.IP4(10+i), 24))
		}
		for port := range servers / addresses {
			listener := host.Listen(fmt.Sprint(":", firstPort+port))
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					conn.Close()
				}
			}()
		}
		n := c.Nodes[0]
		wait := func(drained int) {
			n.WaitStatus("every server checked", func(s *api.Status) error { return countServers(s, servers, drained) })
		}
		c.Up()
		wait(0)
		costs, _ := measureIdle(c.Etcd, []*lab.Host{n.Host})
		f.cost = costs[0]
		for run := range *runs {
			began := time.Now()
			n.MustCtl("server", "drain", "web", list[run])
			n.Daemon.WaitOutput("server=" + list[run] + " weight=1 backup=false drained=true")
			changed := time.Now()
			wait(run + 1)
			f.drain, f.status = append(f.drain, changed.Sub(began)), append(f.status, time.Since(changed))
		}
		n.Daemon.Stop()
		f.bare = threadShare(n.Host, func() error { return bareChecks(targets) })
	})
	if !passed {
		t.Fatalf("the run with %d servers failed", servers)
	}
	row(fmt.Sprintf("%d servers", servers), f.cost)
	row("  a bare socket for each check", fmt.Sprintf("%.2f%% of a core", f.bare))
	row("  draining one", f.drain)
	row("  status", f.status)
	return f
}

func countServers(s *api.Status, wantHealthy, wantDrained int) error {
	var healthy, drained int
	for _, service := range s.Services {
		for _, server := range service.Servers {
			if server.Healthy {
				healthy++
			}
			if server.Drained {
				drained++
			}
		}
	}
	if healthy != wantHealthy || drained != wantDrained {
		return fmt.Errorf("%d are healthy and %d drained", healthy, drained)
	}
	return nil
}
