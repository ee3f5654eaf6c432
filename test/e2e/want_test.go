package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// The VIP wants two checks, each a file. The holder's run often and
// the others' seldom, so that a fault which all share reaches it long before them.
func TestWantsRankTheNodes(t *testing.T) {
	t.Parallel()
	c := newWebCluster(t, lab.ClusterOptions{}, "", "")
	lb1, lb2, lb3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	set := func(check string, passing bool, nodes ...*lab.Node) {
		for _, n := range nodes {
			if err := os.RemoveAll(n.Path(check)); err != nil {
				t.Fatal(err)
			} else if passing {
				n.WriteFile(check, "")
			}
		}
	}
	for n, interval := range map[*lab.Node]string{lb1: "50ms", lb2: "1s", lb3: "1s"} {
		n.Configure(c.TOML(unhurried + fmt.Sprintf(`
			[vip.web]
			addresses = [%q, %q]
			want = ["haproxy", "uplink"]
			prefer = ["lb1", "lb2", "lb3"]
			preempt_after = "500ms"
			[check]
			haproxy = { file = "haproxy", interval = %[3]q, rise = 1 }
			uplink = { file = "uplink", interval = %[3]q, rise = 1 }`, webAddresses[0], webAddresses[1], interval)))
	}
	set("haproxy", true, c.Nodes...)
	set("uplink", true, c.Nodes...)
	c.Up()
	c.watches[0].WaitFor("lb1")
	c.settle()

	t.Log("all fail alike, and the holder notices first")
	before, _ := lb1.Status().FindVIP("web")
	set("haproxy", false, lb3, lb2, lb1)
	for _, n := range c.Nodes {
		expectWarningEverywhere(t, c.Nodes[:1], "want-failing", n.Name, "web", "check haproxy")
	}
	set("haproxy", true, c.Nodes...)
	for _, n := range c.Nodes {
		awaitCheck(n, "haproxy", true, "")
	}
	if after, _ := lb1.Status().FindVIP("web"); after.Term != before.Term || !after.Served {
		t.Fatalf("it moved: %+v", after)
	}
	c.watches[0].ExpectUndisturbed()

	t.Log("the earlier want counts for more, and both for more than prefer")
	set("uplink", false, lb3)
	set("haproxy", false, lb2)
	waitBarred(lb1, "web", "lb2", "want-failing")
	waitBarred(lb1, "web", "lb3", "want-failing")
	set("haproxy", false, lb1)
	if next := c.awaitMove(lb1, "outranked"); next != lb3 {
		t.Fatalf("it went to %s", next)
	}
	for _, n := range []*lab.Node{lb1, lb3} {
		awaitMoveLine(t, n, lb1, lb3, "on lb1, check haproxy failing")
	}
	expectCtl(t, lb3, 1, "move web lb1", "lb1 would be worse: check haproxy failing")
	expectCtl(t, lb3, 0, "rebalance")
	c.expectNoMove(lb3)

	t.Log("a want rules nobody out")
	lb3.Daemon.Stop()
	c.settle()
}

func TestABetterConnectedNodeTakesOver(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{EtcdKeys: `ttl = "3s"`, Config: unhurried + byBGP + `
		[bgp]
		asn = 65001
		hold_time = "3s"
		peer.tor.address = "192.0.2.254"
		peer.spare.address = "192.0.2.253"`}).Routed(lab.BIRD)
	spare := c.Router("spare", 253, c.LAN)
	routing := spare.Routing(lab.BIRD, strings.ReplaceAll(lab.BIRD.Documented(t, "router"), "192.0.2.254", "192.0.2.253"))
	w := watchRouted(c)
	c.Up()
	for _, n := range c.Nodes {
		for _, router := range []string{"tor", "spare"} {
			waitPeer(n, router, "up", func(p api.BGPPeer) bool { return p.Established })
		}
	}
	holder := c.Settle("web")
	w.reaches(holder)

	heal := c.Cut(holder.Host, spare)
	next := c.Node(w.v4.WaitMove(holder.Name))
	routing.WaitVia(routed4, next.Host)
	expectWarningEverywhere(t, c.Nodes, "bgp-session-down", holder.Name, "web", "spare")
	heal()
	waitPeer(holder, "spare", "up", func(p api.BGPPeer) bool { return p.Established })
	expectWarningEverywhere(t, c.Nodes, "outranked", "web", holder.Name, "spare")

	t.Log("the router dies for all, which each notices at its own time")
	before, _ := c.Settle("web").Status().FindVIP("web")
	spare.PowerOff()
	for _, n := range c.Nodes {
		expectWarningEverywhere(t, c.Nodes[:1], "bgp-session-down", n.Name+" is a poor holder")
	}
	if after, _ := next.Status().FindVIP("web"); after.Term != before.Term {
		t.Errorf("it moved: %+v", after)
	}
}

func TestTheFirstReleaseDoesNotTradeWithAWorseNode(t *testing.T) {
	t.Parallel()
	release := lab.FirstRelease(t)
	if release == "" {
		t.Skip("this checkout lacks the first release's commit; TestNoTradeWithTheFirstRelease simulates it")
	}
	c := newWebCluster(t, lab.ClusterOptions{TwoNetworks: true}, `failover = "1s"`, "prefer = ['lb1', 'lb2']\npreempt_after = '200ms'")
	c.AddGateway()
	c.Nodes[1].Programs = release
	c.Up()
	c.watches[0].WaitFor("lb1")
	c.settle()
	c.Nodes[0].Eth0().Kill(lab.BothWays)
	c.watches[0].WaitFor("lb3")
	c.expectNoMove(c.Nodes[2])
}
