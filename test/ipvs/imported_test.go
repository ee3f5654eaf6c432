//go:build ipvs

package ipvs

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/test/lab"
)

// One file for both directors. Port 80 is on both of the instance's addresses,
// and port 81 on one of them only.
const keepalivedConf = `
vrrp_instance WEB {
    interface eth0
    virtual_router_id 1
    @lb1 priority 100
    @lb2 priority 150
    advert_int 4
    virtual_ipaddress {
        192.0.2.100
        192.0.2.101
    }
}

virtual_server_group both {
    192.0.2.100-101 80
}

virtual_server group both {
    protocol TCP
    lb_algo wrr
    lb_kind DR
    delay_loop 2
    connect_timeout 2
    delay_before_retry 2
    sorry_server 192.0.2.13 80
    real_server 192.0.2.11 80 {
        weight 2
        TCP_CHECK {
        }
    }
    real_server 192.0.2.12 80 {
        TCP_CHECK {
        }
    }
}

virtual_server 192.0.2.101 81 {
    protocol TCP
    lb_algo rr
    lb_kind DR
    real_server 192.0.2.13 81 {
    }
}
`

// routedServer is a real server for direct routing.
func routedServer(c *lab.Cluster, name string, number int, ports ...uint16) *server {
	s := newServer(c.LAN.Host(name, number), ports...)
	s.Sysctl("net.ipv4.conf.all.arp_ignore", "1")
	s.Sysctl("net.ipv4.conf.all.arp_announce", "2")
	s.Run("ip", "-batch", s.WriteFile("vips", "address add 192.0.2.100/32 dev lo\naddress add 192.0.2.101/32 dev lo\n"))
	return s
}

func TestImportedKeepalivedDirectors(t *testing.T) {
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, EtcdKeys: `ttl = "10s"`})
	file := c.Client.WriteFile("keepalived.conf", keepalivedConf)
	imported := c.Client.Run(lab.Binary(t, "vipd"), "import", "keepalived", "lb1="+file, "lb2="+file)
	for _, n := range c.Nodes {
		n.Configure(c.FillIn(imported))
	}
	a, b := routedServer(c, "a", 11, 80), routedServer(c, "b", 12, 80)
	routedServer(c, "sorry", 13, 80, 81)
	serves := func(servers ...string) {
		t.Helper()
		expectShares(t, overTCP, c.Client, netip.MustParseAddrPort("192.0.2.100:80"), servers...)
		expectShares(t, overTCP, c.Client, netip.MustParseAddrPort("192.0.2.101:80"), servers...)
		expectShares(t, overTCP, c.Client, netip.MustParseAddrPort("192.0.2.101:81"), "sorry")
	}
	w := c.Client.Watch(lab.NetA.IP4(100))
	c.Up()

	w.WaitFor("lb2")
	serves("a", "a", "b")

	c.Node("lb2").Daemon.Stop()
	w.WaitFor("lb1")
	serves("a", "a", "b")

	a.stop()
	b.stop()
	serves("sorry")
}

const switchingConf = `
vrrp_instance WEB {
    interface eth0
    virtual_router_id 1
    nopreempt
    advert_int 2
    virtual_ipaddress {
        192.0.2.100
    }
}
virtual_server 192.0.2.100 80 {
    protocol TCP
    lb_algo rr
    lb_kind DR
    real_server 192.0.2.11 80 {
    }
}
`

// The steps are those that docs/migrating.md gives for virtual servers.
func TestSwitchingVirtualServersFromKeepalived(t *testing.T) {
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 1, EtcdKeys: `ttl = "10s"`})
	lb1 := c.Nodes[0]
	lb1.WriteFile("keepalived.conf", switchingConf)
	c.ImportKeepalived(lb1)
	routedServer(c, "a", 11, 80)
	serves := func() {
		t.Helper()
		expectShares(t, overTCP, c.Client, netip.MustParseAddrPort("192.0.2.100:80"), "a")
	}
	start := func() {
		lb1.Up()
		lb1.Daemon.WaitOutput("IPVS service changed")
		lab.Eventually(t, "vipd to wait for keepalived", func() error {
			if r := lb1.Ctl("status"); !strings.Contains(r.Stdout, "own addresses") {
				return errors.New(r.String())
			}
			return nil
		})
	}
	keepalived := lb1.StartKeepalived()
	keepalived.WaitOutput("Entering MASTER STATE")

	t.Log("vipd adopts the service, and removes it at a stop while it has no connections, so keepalived is restarted")
	start()
	lb1.Daemon.Stop()
	if table := lb1.Run("ipvsadm", "-Sn"); table != "" {
		t.Errorf("vipd left:\n%s", table)
	}
	keepalived.Stop()
	keepalived = lb1.StartKeepalived()
	serves()

	t.Log("keepalived removes it too, and a reload puts it back")
	start()
	serves()
	keepalived.Stop()
	lb1.MustCtl("reload")
	c.Settle("web")
	serves()
}
