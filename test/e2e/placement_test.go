package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// waitShares waits until the kernels of the nodes have their shares of the 30
// addresses from .100 on, give or take one.
func waitShares(t *testing.T, c *lab.Cluster, nodes ...*lab.Node) {
	t.Helper()
	lab.Eventually(t, "an even spread", func() error {
		total := 0
		for _, n := range nodes {
			held := 0
			for i := range 30 {
				if n.HasAddress(c.LAN.IP4(100 + i)) {
					held++
				}
			}
			if share := 30 / len(nodes); held < share-1 || held > share+1 {
				return fmt.Errorf("%s has %d", n, held)
			}
			total += held
		}
		if total != 30 {
			return fmt.Errorf("%d are held", total)
		}
		return nil
	})
}

func TestThirtyVIPsAreSpread(t *testing.T) {
	t.Parallel()
	var config strings.Builder
	for i := range 30 {
		fmt.Fprintf(&config, "[vip.v%02d]\naddresses = [\"192.0.2.%d\"]\n", i, 100+i)
	}
	c := calmCluster(t, 3, config.String())
	c.Client.Watch(c.LAN.IP4(100))
	c.Up()
	waitShares(t, c, c.Nodes...)
	for i := range 30 {
		c.Nodes[0].WaitVIP(fmt.Sprintf("v%02d", i), "two witnesses", func(v api.VIP) bool { return len(v.Witnesses) == 2 })
	}
	lb1, dead := c.Nodes[0], c.Nodes[2]
	before := lb1.Status()

	t.Log("a dead node's VIPs are shared out, and no other moves, nor when it returns")
	dead.PowerOff()
	waitShares(t, c, c.Others(dead)...)
	dead.Up()
	for _, v := range before.VIPs {
		// Until its old session lapses, the node is listed as fit and has not joined.
		lb1.WaitVIP(v.Name, "two witnesses again", func(v api.VIP) bool { return len(v.Witnesses) == 2 })
		waitEligible(lb1, v.Name, dead.Name)
	}
	for i, v := range lb1.Status().VIPs {
		if was := before.VIPs[i]; v.Holder == dead.Name || was.Holder != dead.Name && v.Holder != was.Holder {
			t.Errorf("%s went from %s to %s", v.Name, was.Holder, v.Holder)
		}
	}

	t.Log("rebalance moves no more than it must")
	if moves := ctlJSON[api.Moves](t, lb1, "rebalance"); len(moves.Moves) != 10 || !moves.Changed {
		t.Errorf("want 10 moves, got %+v", moves)
	}
	waitShares(t, c, c.Nodes...)
	expectCtl(t, lb1, 0, "rebalance", "No VIP needs to move")
	expectCtl(t, lb1, 0, "rebalance --json", `"changed": false`)
}

func TestPlacementRules(t *testing.T) {
	t.Parallel()
	c := calmCluster(t, 3, readyConfig+`
prefer = ["lb3", "lb2"]
preempt_after = "500ms"

[vip.stays]
addresses = ["192.0.2.101"]
require = ["ready"]
prefer = ["lb3", "lb2"]

[vip.apart]
addresses = ["192.0.2.102"]
nodes = ["lb2", "lb3"]
avoid = ["web"]
`)
	lb1, lb2, lb3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	web, stays, apart := c.Client.Watch(c.LAN.IP4(100)), c.Client.Watch(c.LAN.IP4(101)), c.Client.Watch(c.LAN.IP4(102))
	setReady(t, true, lb2)
	c.Up()
	web.WaitFor("lb2")
	stays.WaitFor("lb2")
	apart.WaitFor("lb3")
	waitBarred(lb2, "apart", "lb1", "not-listed")
	expectCtl(t, lb1, 1, "move apart lb1", "nodes")

	t.Log("only the VIP with preempt_after goes to a better node, and the one that avoids it makes way")
	c.Settle("stays")
	stays.Reset()
	setReady(t, true, lb1, lb3)
	web.WaitFor("lb3")
	apart.WaitFor("lb2")
	stays.ExpectUndisturbed()
	expectCtl(t, lb3, 0, "history web", "preferred")

	t.Log("after vipctl move it is not preempted")
	waitEligible(lb1, "web", "lb1")
	expectCtl(t, lb1, 0, "move web lb1")
	web.WaitFor("lb1")
	waitEligible(lb1, "web", "lb3")
	lab.Consistently(t, "web to stay on lb1", 2*time.Second, func() error {
		if v, _ := lb1.Status().FindVIP("web"); v.Holder != "lb1" {
			return fmt.Errorf("%s has it", v.Holder)
		}
		return nil
	})

	t.Log("when its holder fails, it goes by the order of prefer")
	web.Reset()
	setReady(t, false, lb1)
	web.WaitFor("lb3")
	if turns := web.Turns(); len(turns) > 2 {
		t.Errorf("it went by way of %v", turns)
	}
}

func TestFlappingNodeIsHeldBack(t *testing.T) {
	t.Parallel()
	c := calmCluster(t, 2, readyConfig+"prefer = [\"lb1\"]\npreempt_after = \"100ms\"\n")
	flapper, steady := c.Nodes[0], c.Nodes[1]
	w := c.Client.Watch(c.LAN.IP4(100))
	setReady(t, true, c.Nodes...)
	c.Up()
	// fail has the flapper lose the VIP, and returns a time before it was fit again.
	fail := func() time.Time {
		w.WaitFor(flapper.Name)
		setReady(t, false, flapper)
		w.WaitFor(steady.Name)
		mended := time.Now()
		setReady(t, true, flapper)
		return mended
	}

	t.Log("after its second loss it waits, although it is preferred")
	fail()
	mended := fail()
	w.WaitFor(flapper.Name)
	if waited := time.Since(mended); waited < 5*time.Second {
		t.Errorf("it was back after %v", waited)
	}

	t.Log("it still beats no holder at all, and each loss doubles the wait")
	for range 2 {
		fail()
		setReady(t, false, steady)
		w.WaitFor(flapper.Name)
		setReady(t, true, steady)
	}
	fail()
	waitBarred(steady, "web", flapper.Name, "held-back")
	expectCtl(t, steady, 0, "why web", "held by "+steady.Name, "held back for 40s")
}
