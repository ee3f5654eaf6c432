package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// newTwoNetworks starts a cluster whose VIP has a link to itself, as careful sites have it:
//
//	client   gateway   lb1   lb2   lb3      NetA: the VIP
//	                   lb1   lb2   lb3   etcd      NetB: etcd and beats
func newTwoNetworks(t *testing.T, options lab.ClusterOptions, gateway bool, vipKeys string) (c *webCluster, router *lab.Host) {
	options.TwoNetworks = true
	c = newWebCluster(t, options, `failover = "1s"`, vipKeys)
	if gateway {
		router = c.AddGateway()
	}
	c.Up()
	return c, router
}

// expectNoMove checks for a while that the VIP's history does not grow.
func (c *webCluster) expectNoMove(holder *lab.Node) {
	c.t.Helper()
	before, _ := holder.Status().FindVIP("web")
	lab.Consistently(c.t, "the VIP to stay on "+holder.Name, 4*time.Second, func() error {
		if v, _ := holder.Status().FindVIP("web"); v.Term != before.Term || v.Holder != holder.Name {
			return fmt.Errorf("%+v", v)
		}
		return nil
	})
}

func TestTheHoldersPortDies(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		options lab.ClusterOptions
		gateway bool
		lost    lab.Direction
	}{
		"no gateway":              {lab.ClusterOptions{}, false, lab.BothWays},
		"two nodes and a gateway": {lab.ClusterOptions{Nodes: 2}, true, lab.BothWays},
		"inwards, embedded etcd":  {lab.ClusterOptions{Embedded: 3}, true, lab.Inbound},
		"outwards":                {lab.ClusterOptions{}, false, lab.Outbound},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, _ := newTwoNetworks(t, tc.options, tc.gateway, "")
			holder := c.settle()
			heal := holder.Eth0().Kill(tc.lost)
			next := c.awaitMove(holder, "outranked")
			expectWarningEverywhere(t, c.Nodes, "link-silent", holder.Name, "web", "eth0")
			for _, n := range []*lab.Node{holder, next} {
				awaitMoveLine(t, n, holder, next, "on "+holder.Name+", nobody answers it on eth0")
			}
			awaitStatusCode(t, c.Nodes, 0, "web moved from "+holder.Name+" to "+next.Name, "switch port may be dead")
			expectCtl(t, holder, 1, "doctor", "link-silent")
			heal()
			c.expectNoMove(next)
			expectWarningEverywhere(t, c.Nodes, "outranked", "web has just moved")
		})
	}
}

func TestAStandbyWithADeadPortIsPassedOver(t *testing.T) {
	t.Parallel()
	c, _ := newTwoNetworks(t, lab.ClusterOptions{}, true, `prefer = ["lb1", "lb2", "lb3"]`)
	lb1, lb2, lb3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	c.settle()
	expectCtl(t, lb1, 0, "move web lb1")
	lb2.Eth0().Kill(lab.BothWays)
	waitBarred(lb1, "web", "lb2", "link-silent")
	expectCtl(t, lb1, 0, "why web", "passed over: nobody answers it on eth0")
	expectCtl(t, lb1, 1, "move web lb2", "lb2 would be worse", "eth0")

	for name, leave := range map[string]func(){
		"move":  func() { expectCtl(t, lb1, 0, "move web", "lb3") },
		"drain": func() { expectCtl(t, lb1, 0, "drain", "lb3"); expectCtl(t, lb1, 0, "resume") },
		"stop":  func() { lb1.Daemon.Stop(); c.settle(); c.Up() },
		"crash": func() { lb1.Daemon.Kill(); c.settle(); c.Up() },
	} {
		t.Log(name)
		c.settle()
		leave()
		if c.settle() != lb3 {
			t.Fatalf("after a %s, lb3 does not hold", name)
		}
		waitEligible(lb3, "web", "lb1")
		lab.Eventually(t, "the move back", func() error { return lb3.Ctl("move", "web", "lb1").Err() })
	}
	if moves := ctlJSON[api.History](t, lb1, "history").Events; slices.ContainsFunc(moves, func(e api.Event) bool { return e.To == "lb2" && e.Term > 3 }) {
		t.Errorf("lb2 was given the VIP: %+v", moves)
	}
	lb3.Daemon.Stop()
	expectCtl(t, lb1, 1, "drain", "last node that can serve", "lb2 (nobody answers it on eth0")
	waitFinding(t, lb1, "no-standby", "web")
	expectCtl(t, lb1, 0, "drain --force", "to lb2", "web is not served there", "on eth0")
}

func TestAFaultThatAllShareMovesAndBlocksNothing(t *testing.T) {
	t.Parallel()
	ports := func(c *webCluster) (links []*lab.Link) {
		for _, n := range c.Nodes {
			links = append(links, n.Eth0())
		}
		return links
	}
	for name, tc := range map[string]struct {
		gateway bool
		fault   func(c *webCluster, gateway *lab.Host)
	}{
		"ports that cannot see each other": {false, func(c *webCluster, _ *lab.Host) { c.Isolate(ports(c)...) }},
		"a silent gateway":                 {true, func(_ *webCluster, gateway *lab.Host) { gateway.Eth0().Kill(lab.BothWays) }},
		"both":                             {true, func(c *webCluster, gateway *lab.Host) { c.Isolate(append(ports(c), gateway.Eth0())...) }},
		"proxy ARP": {true, func(c *webCluster, gateway *lab.Host) {
			c.Isolate(ports(c)...)
			gateway.Sysctl("net.ipv4.conf.eth0.proxy_arp_pvlan", "1")
			for _, w := range c.watches {
				w.AllowOverlaps() // the gateway answers the client too
			}
			c.Client.Run("nft", "table arp t { chain c { type filter hook input priority 0; ether saddr "+gateway.Eth0().MAC.String()+" drop; }; }")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, gateway := newTwoNetworks(t, lab.ClusterOptions{}, tc.gateway, "")
			holder := c.settle()
			tc.fault(c, gateway)
			c.expectNoMove(holder)
			awaitStatusCode(t, c.Nodes, 0)
			next := c.Others(holder)[0]
			expectCtl(t, holder, 0, "move web "+next.Name)
			c.expectNoMove(c.settle())

			t.Log("a cold start")
			for _, n := range c.Nodes {
				n.Daemon.Stop()
			}
			c.Up()
			c.settle()
		})
	}
}

func TestADeadSwitchMovesNothingAndIsNotCalledServed(t *testing.T) {
	t.Parallel()
	c, _ := newTwoNetworks(t, lab.ClusterOptions{}, true, "")
	holder := c.settle()
	before, _ := holder.Status().FindVIP("web")
	for range 2 {
		heal := c.LAN.Kill()
		awaitStatusCode(t, c.Nodes, 1, "web is not served: nothing at all arrives on eth0")
		heal()
		awaitStatusCode(t, c.Nodes, 0)
		c.expectNoMove(holder)
	}
	if after, _ := c.settle().Status().FindVIP("web"); after.Term != before.Term {
		t.Errorf("it moved: %+v", after)
	}
}
