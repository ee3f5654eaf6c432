package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

func TestNodesListDifferentAddresses(t *testing.T) {
	t.Parallel()
	c := calmCluster(t, 3, "")
	configure := func(n *lab.Node, addresses string) {
		n.Configure(c.TOML(calmTimers + "[vip.web]\nprefer = ['lb1']\npreempt_after = '0s'\naddresses = [" + addresses + "]"))
	}
	configure(c.Nodes[0], "'192.0.2.100', '192.0.2.102'")
	configure(c.Nodes[1], "'192.0.2.101', '192.0.2.100'")
	configure(c.Nodes[2], "'192.0.2.100', '192.0.2.102'")
	c.Up()
	c.Client.Watch(lab.NetA.IP4(102)).WaitFor("lb1")
	awaitStatusCode(t, c.Nodes, 1, "192.0.2.100, 192.0.2.102", "lb2's file lists 192.0.2.101, which is not held")
	v, _ := c.Nodes[1].Status().FindVIP("web")
	if got := fmt.Sprint(v.Addresses, v.Missing); got != "[192.0.2.100 192.0.2.102] [192.0.2.101]" {
		t.Errorf("lb2 says that the held and the missing are %s", got)
	}

	configure(c.Nodes[1], "'192.0.2.100', '192.0.2.102'")
	c.Nodes[1].MustCtl("reload")
	awaitStatusCode(t, c.Nodes, 0)
}

func TestAHolderThatStaysOffAfterAPowerCutIsNeverCalledAlive(t *testing.T) {
	t.Parallel()
	c := newWebCluster(t, lab.ClusterOptions{Nodes: 4, EtcdKeys: `ttl = "6s"`}, unhurried, "")
	c.Up()
	holder := c.settle()
	lab.PowerOff(append(lab.HostsOf(c.Nodes...), c.Etcd.Hosts()...)...)
	c.Etcd.Up()
	for _, n := range c.Others(holder) {
		n.Up()
	}
	lab.Eventually(t, "another node to serve", func() error {
		var v api.VIP
		for _, n := range c.Others(holder) {
			s := n.Status()
			v, _ = s.FindVIP("web")
			if v.Served && v.Holder == holder.Name || slices.ContainsFunc(s.Nodes, func(n api.Node) bool { return n.Name == holder.Name && n.Alive }) {
				t.Fatalf("%s says %+v", n, s)
			}
		}
		if !v.Served {
			return errors.New("none does")
		}
		return nil
	})
}

func TestTheLogTellsFaultsApart(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		fault func(*webCluster, *lab.Node) (end func())
		want  string // on the old holder
	}{
		"a freeze": {func(_ *webCluster, n *lab.Node) func() {
			n.Daemon.Signal(syscall.SIGSTOP)
			return func() { n.Daemon.Signal(syscall.SIGCONT) }
		}, "vipd was frozen or starved here for"},
		"a crash":    {func(_ *webCluster, n *lab.Node) func() { n.Daemon.Kill(); return n.Up }, "vipd crashed or was killed here"},
		"power loss": {func(_ *webCluster, n *lab.Node) func() { n.PowerOff(); return n.Up }, "this host lost power or was reset"},
		"a cut":      {func(c *webCluster, n *lab.Node) func() { return n.Links()[1].Kill(lab.BothWays) }, "this node is cut off from lb"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, _ := newTwoNetworks(t, lab.ClusterOptions{}, false, "")
			holder := c.settle()
			end := tc.fault(c, holder)
			next := c.awaitMove(holder, "holder-silent")
			awaitMoveLine(t, next, holder, next, holder.Name+" fell silent")
			end()
			awaitMoveLine(t, holder, holder, next, tc.want)
		})
	}
}

func TestAPlannedMoveIsOneWarningOnEachSide(t *testing.T) {
	t.Parallel()
	c := newWebCluster(t, lab.ClusterOptions{}, unhurried, "")
	c.Up()
	holder := c.settle()
	holder.Daemon.Stop()
	next := c.awaitMove(holder, "stopped")
	for _, n := range []*lab.Node{holder, next} {
		awaitMoveLine(t, n, holder, next, "vipd was stopped on "+holder.Name)
	}
	for _, n := range c.Nodes {
		if got, want := strings.Count(n.Daemon.Output(), "level=WARN"), map[bool]int{true: 1}[n == holder || n == next]; got != want {
			t.Errorf("%s has %d warnings, want %d:\n%s", n, got, want, n.Daemon.Output())
		}
	}
}

func TestAHoldersWarningsShowOnEveryNode(t *testing.T) {
	t.Parallel()
	c := newWebCluster(t, lab.ClusterOptions{}, unhurried, `on_acquire = ["sh", "-c", "echo no disk; exit 3"]`)
	c.Up()
	holder := c.settle()
	expectWarningEverywhere(t, c.Others(holder), "hook-failed", "on "+holder.Name, "web", "no disk")
}
