package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/test/lab"
)

const strictRouters = `
global_defs {
    vrrp_strict
}
vrrp_instance FOUR {
    interface eth0
    virtual_router_id 51
    @lb1 priority 150
    virtual_ipaddress {
        192.0.2.100/24
    }
}
vrrp_instance SIX {
    interface eth0
    virtual_router_id 52
    @lb1 priority 150
    virtual_ipaddress {
        fe80::100/64
        2001:db8::100/64
    }
}`

func TestAStrictRouterForwardsAndAcceptsNothing(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"keepalived", "vipd"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, EtcdKeys: `ttl = "3s"`})
			c.AddGateway()
			inside := c.Segment(lab.NetB)
			server := inside.Host("server", 60)
			for i, n := range c.Nodes {
				inside.Attach(n.Host, i+1)
				n.Sysctl("net.ipv4.ip_forward", "1")
				n.Sysctl("net.ipv6.conf.all.forwarding", "1")
				n.WriteFile("keepalived.conf", strictRouters)
			}
			c.Client.Route(lab.NetB.V4, lab.NetA.IP4(100))
			c.Client.Route(lab.NetB.V6, lab.NetA.IP6(100))
			stop := map[*lab.Node]func(){}
			if program == "vipd" {
				c.ImportKeepalived(c.Nodes...)
				c.Up()
			}
			for _, n := range c.Nodes {
				daemon := n.Daemon
				if program == "keepalived" {
					daemon = n.StartKeepalived()
				}
				stop[n] = func() { daemon.Stop() }
			}

			for i, n := range c.Nodes {
				server.Run("ip", "route", "replace", "default", "via", lab.NetB.IP4(i+1).String())
				server.Run("ip", "-6", "route", "replace", "default", "via", lab.NetB.IP6(i+1).String())
				for vip, beyond := range map[netip.Addr]netip.Addr{lab.NetA.IP4(100): server.IP4(), lab.NetA.IP6(100): server.IP6()} {
					lab.Eventually(t, fmt.Sprintf("%s to forward for %s", n, vip), func() error {
						c.Client.Run("ip", "neigh", "flush", "to", vip.String())
						if err := echo(c.Client, beyond); err != nil {
							return err
						}
						if entry := c.Client.Run("ip", "neigh", "show", "to", vip.String()); !strings.Contains(entry, n.Eth0().MAC.String()) {
							return errors.New(entry)
						}
						return nil
					})
					if echo(c.Client, vip) == nil || n.Try("ping", "-c1", "-W0.3", "-I", vip.String(), beyond.String()).Code == 0 {
						t.Errorf("%s receives or sends at %s", n, vip)
					}
				}
				stop[n]()
			}
		})
	}
}

func echo(from *lab.Host, to netip.Addr) error {
	return from.Try("ping", "-c1", "-W0.3", to.String()).Err()
}
