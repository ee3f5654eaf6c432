package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

const switchingPair = `
vrrp_instance WEB {
    interface eth0
    virtual_router_id 51
    version 3
    advert_int 0.7
    priority %d
    %s
    virtual_ipaddress {
        192.0.2.100/24
    }
    virtual_ipaddress_excluded {
        2001:db8::100/64
    }
    virtual_routes {
        203.0.113.0/24 via 192.0.2.254
    }
    notify %s
}
`

// logsArguments is a script that adds its arguments to a file in the directory where it runs, which is its host's.
const logsArguments = "#!/bin/sh\necho \"$*\" >>calls\n"

func calls(h *lab.Host) []string {
	data, _ := os.ReadFile(h.Path("calls")) // missing until the first
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}

// The steps are those of docs/migrating.md. lb1 and lb2 run keepalived; lb3 is the third vote.
func TestSwitchingFromKeepalivedAndBack(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{"plain": "", "virtual MAC": "use_vmac"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			switchAndGoBack(t, line)
		})
	}
}

func switchAndGoBack(t *testing.T, line string) {
	c := lab.NewCluster(t, lab.ClusterOptions{EtcdKeys: `ttl = "3s"`})
	lb1, lb2, lb3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	notify := c.Client.WriteFile("notify", logsArguments)
	lb1.WriteFile("keepalived.conf", fmt.Sprintf(switchingPair, 150, line, notify))
	lb2.WriteFile("keepalived.conf", fmt.Sprintf(switchingPair, 100, line, notify))
	c.ImportKeepalived(lb1, lb2)

	var watches []*lab.Watch
	watch := func() {
		for _, w := range watches {
			w.Stop()
		}
		watches = []*lab.Watch{c.Client.Watch(lab.NetA.IP4(100)), c.Client.Watch(lab.NetA.IP6(100))}
	}
	servedBy := func(n *lab.Node) {
		t.Helper()
		for _, w := range watches {
			w.WaitFor(n.Name)
		}
		lab.Eventually(t, n.Name+" alone to have the address and the route, and to have been told last of that", func() error {
			for _, other := range []*lab.Node{lb1, lb2} {
				told := append([]string{""}, calls(other.Host)...)
				has := []bool{other.HasAddress(lab.NetA.IP4(100)), other.Run("ip", "route", "show", "203.0.113.0/24") != "", strings.Contains(told[len(told)-1], "MASTER")}
				if slices.Contains(has, other != n) {
					return fmt.Errorf("%s has %v, and was told %q", other, has, told)
				}
			}
			return nil
		})
	}
	waits := func() { awaitStatusCode(t, []*lab.Node{lb3}, 1, "already answers for") }

	master := lb1.StartKeepalived()
	master.WaitOutput("Entering MASTER STATE")
	backup := lb2.StartKeepalived()
	watch()
	servedBy(lb1)

	t.Log("vipd starts and stops beside keepalived, and neither the client nor the master's script notices")
	told := calls(lb1.Host)
	for _, w := range watches {
		w.Reset()
	}
	c.Up()
	waits()
	lb1.Daemon.Stop()
	c.Up()
	backup.Stop()
	waits()
	lab.Consistently(t, "no hook on the master", time.Second, func() error {
		if now := calls(lb1.Host); !slices.Equal(now, told) {
			return fmt.Errorf("it was told %q", now)
		}
		return nil
	})
	for _, w := range watches {
		w.ExpectUndisturbed()
	}

	t.Log("it serves when keepalived stops")
	master.Stop()
	servedBy(lb1)
	c.Settle("web")

	// With use_vmac it is the IPv6 address that shows the rival, since keepalived leaves that on the real link.
	t.Log("it gives way when keepalived starts, which does not wait for it")
	for _, w := range watches {
		w.AllowOverlaps()
	}
	lb2.Daemon.Stop()
	backup = lb2.StartKeepalived()
	servedBy(lb2)
	waits()
	watch()
	servedBy(lb2)

	t.Log("and comes back when that stops again")
	backup.Stop()
	servedBy(lb1)
}

// besideKeepalived returns two nodes with the import of conf, where keepalived runs on the first, as master.
func besideKeepalived(t *testing.T, conf string) (c *lab.Cluster, master *lab.Process) {
	c = lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, EtcdKeys: `ttl = "3s"`})
	for _, n := range c.Nodes {
		n.WriteFile("tell", logsArguments)
		n.WriteFile("stop-service", "#!/bin/sh\necho 1 >stopped\n")
		n.WriteFile("keepalived.conf", conventions+conf)
	}
	c.ImportKeepalived(c.Nodes...)
	master = c.Nodes[0].StartKeepalived()
	master.WaitOutput("Entering MASTER STATE")
	return c, master
}

func awaitCalls(t *testing.T, n *lab.Node, want ...string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("the calls on %s to be %q", n, want), func() error {
		if told := calls(n.Host); !slices.Equal(told, want) {
			return fmt.Errorf("they are %q", told)
		}
		return nil
	})
}

func TestSwitchingAnInstanceWithNoAddress(t *testing.T) {
	t.Parallel()
	c, master := besideKeepalived(t, `
vrrp_instance ELASTIC {
    interface eth0
    virtual_router_id 51
    version 2
    @lb1 priority 150
    notify_master "./tell master"
}`)
	lb1, lb2 := c.Nodes[0], c.Nodes[1]
	awaitCalls(t, lb1, "master")

	t.Log("given the VIP too early, vipd acquires it beside keepalived's master")
	lb2.Up()
	awaitCalls(t, lb2, "master")
	lb2.Daemon.Stop()

	t.Log("added once keepalived has stopped, it is acquired once")
	imported, err := os.ReadFile(lb1.ConfigPath())
	if err != nil {
		t.Fatal(err)
	}
	without, _, _ := strings.Cut(string(imported), "[vip.elastic]")
	lb1.WriteFile("vipd.toml", without)
	lb1.Up()
	master.Stop()
	awaitCalls(t, lb1, "master")
	lb1.WriteFile("vipd.toml", string(imported))
	lb1.MustCtl("reload")
	awaitCalls(t, lb1, "master", "master")
}

// The service counts as running until there is a file named stopped.
func TestSwitchingWithANotifyStopThatStopsTheService(t *testing.T) {
	t.Parallel()
	const conf = `
track_file service {
    file stopped
}
vrrp_instance WEB {
    $USUAL
    $ADDRESS
    @lb1 priority 150
    track_file {
        service weight 0
    }
    notify_master "./tell master"
    notify_stop ./stop-service
}`
	for name, removed := range map[string]bool{"left in": false, "removed first": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, master := besideKeepalived(t, conf)
			lb1 := c.Nodes[0]
			lb1.Up()
			awaitStatusCode(t, c.Nodes[:1], 1, "own addresses")
			if removed {
				lb1.WriteFile("keepalived.conf", conventions+strings.Replace(conf, "notify_stop ./stop-service", "", 1))
				master.Signal(syscall.SIGHUP)
				master.WaitOutput("Reload complete")
			}
			master.Stop()
			if !removed {
				awaitStatusCode(t, c.Nodes[:1], 1, "check service failing")
				return
			}
			awaitCalls(t, lb1, "master", "master")
			c.Client.Watch(lab.NetA.IP4(100)).WaitFor("lb1")
			if _, err := os.Stat(lb1.Path("stopped")); err == nil {
				t.Error("the service was stopped")
			}
		})
	}
}
