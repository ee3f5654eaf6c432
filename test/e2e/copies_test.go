package e2e

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/vipd-project/vipd/test/lab"
)

// newSplitCluster has etcd and the beats off the VIP's link, and timers that a busy machine does not trip.
func newSplitCluster(t *testing.T, nodes int, vipKeys string) *webCluster {
	return newWebCluster(t, lab.ClusterOptions{Nodes: nodes, TwoNetworks: true}, `failover = "2s"`, vipKeys)
}

// ip runs commands of ip(8), separated by semicolons, in quick succession.
func ip(n *lab.Node, commands string) {
	n.Run("ip", "-batch", n.WriteFile("batch", strings.ReplaceAll(commands, ";", "\n")+"\n"))
}

// webCopies returns the lines of `ip address` that have one of the webAddresses.
func webCopies(n *lab.Node) string {
	return n.Run("ip", "-o", "address", "show", "to", webAddresses[0].String()) + n.Run("ip", "-o", "address", "show", "to", webAddresses[1].String())
}

func TestACopyOnTheHolderIsRemovedAndTheHolderStays(t *testing.T) {
	t.Parallel()
	c := newSplitCluster(t, 2, "")
	c.Up()
	holder := c.settle()
	holder.Sysctl("net.ipv4.conf.all.promote_secondaries", "0")
	holder.Sysctl("net.ipv4.conf.eth0.promote_secondaries", "0")
	for _, fault := range []struct {
		commands string
		seamless bool
	}{
		{"address replace 192.0.2.100/32 dev eth0; address replace 2001:db8::100/128 dev eth0", true},
		{"address add 192.0.2.100/24 dev eth0; address replace 2001:db8::100/64 dev eth0", true},
		{"address add 192.0.2.100/32 dev lo; address add 2001:db8::100/128 dev lo", true},
		{"address add 192.0.2.100 peer 203.0.113.1/32 dev eth0; address add 2001:db8::100/128 dev eth1", true},
		// The copy leads the subnet, so removing it could take the host's address too.
		{"address add 192.0.2.100/25 dev eth0; address add 192.0.2.99/25 dev eth0", false},
	} {
		t.Log(fault.commands)
		warnings := strings.Count(holder.Daemon.Output(), "copies of held addresses")
		holder.Daemon.Signal(syscall.SIGSTOP) // so that it finds all of the fault at once
		ip(holder, fault.commands)
		holder.Daemon.Signal(syscall.SIGCONT)
		lab.Eventually(t, "only vipd's addresses, and a warning", func() error {
			listed := webCopies(holder)
			if strings.Count(listed, "\n") != 2 || strings.Count(listed, "metric 9475 scope global") != 2 || strings.Contains(listed, "forever") ||
				strings.Count(holder.Daemon.Output(), "copies of held addresses") == warnings {
				return fmt.Errorf("it has\n%s", listed)
			}
			return nil
		})
		for _, w := range c.watches {
			if w.WaitFor(holder.Name); fault.seamless {
				w.ExpectUndisturbed()
			}
		}
	}
	if !holder.HasAddress(holder.IP4()) || !holder.HasAddress(holder.IP6()) || !holder.HasAddress(lab.NetA.IP4(99)) {
		t.Errorf("the host has lost an address of its own:\n%s", holder.Run("ip", "address"))
	}
	if strings.Contains(holder.Daemon.Output(), "released") {
		t.Error("the holder let go")
	}
}

func TestACopyDoesNotOutlastTheFence(t *testing.T) {
	t.Parallel()
	const copies = "address replace 192.0.2.100/32 dev eth0; address add 192.0.2.100/24 dev eth1; address replace 2001:db8::100/128 dev eth0"
	for name, way := range map[string]struct {
		before syscall.Signal
		after  func(*testing.T, *lab.Node)
	}{
		"a move": {syscall.SIGSTOP, func(_ *testing.T, n *lab.Node) { n.Daemon.Signal(syscall.SIGCONT) }},
		"a stop": {syscall.SIGSTOP, func(_ *testing.T, n *lab.Node) {
			n.Daemon.Signal(syscall.SIGTERM)
			n.Daemon.Signal(syscall.SIGCONT)
			n.Daemon.Wait()
		}},
		"a start": {syscall.SIGKILL, func(_ *testing.T, n *lab.Node) { n.Up() }},
		"cleanup": {syscall.SIGKILL, func(t *testing.T, n *lab.Node) { n.Run(lab.Binary(t, "vipd"), "cleanup", "--config", n.ConfigPath()) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newSplitCluster(t, 2, "")
			c.Up()
			old := c.settle()
			old.Daemon.Signal(way.before)
			ip(old, copies)
			next := c.watches[0].WaitMove(old.Name)
			way.after(t, old)
			lab.Eventually(t, "the fence to forget", func() error {
				if fenceMentions(old, webAddresses[0]) || fenceMentions(old, webAddresses[1]) {
					return fmt.Errorf("it has\n%s", webCopies(old))
				}
				return nil
			})
			if left := webCopies(old); left != "" || !old.HasAddress(old.IP4()) {
				t.Errorf("with the fence gone, the host has\n%s", old.Run("ip", "address"))
			}
			for _, w := range c.watches {
				w.WaitFor(next)
			}
		})
	}
}

// A holder stays while etcd is away, even when the file gives its VIP an address of the host's.
func TestAHostsOwnAddressIsNeverTakenForACopy(t *testing.T) {
	t.Parallel()
	c := newSplitCluster(t, 2, "")
	c.Up()
	holder := c.settle()
	reload := func(addresses string) {
		holder.Configure(c.TOML("failover = \"2s\"\n[vip.web]\naddresses = [" + addresses + "]"))
		holder.MustCtl("reload")
	}
	const both, spare = `"192.0.2.100", "2001:db8::100"`, `, "192.0.2.101"`
	reload(both + spare)
	own := c.Client.Watch(lab.NetA.IP4(101))
	own.WaitFor(holder.Name)
	c.Etcd.Kill() // so the claim stays
	reload(both)
	lab.Eventually(t, "the fence to forget", func() error {
		if fenceMentions(holder, lab.NetA.IP4(101)) {
			return errors.New("it has not")
		}
		return nil
	})
	ip(holder, "address add 192.0.2.101/24 dev eth0")
	reload(both + spare)
	holder.Daemon.WaitOutput("this host's own addresses")
	c.watches[0].WaitFor(holder.Name)
	own.WaitFor(holder.Name)

	holder.Daemon.Kill()
	holder.Run(lab.Binary(t, "vipd"), "cleanup", "--config", holder.ConfigPath())
	own.WaitFor(holder.Name)
}
