package e2e

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// standInProvider keeps who has the address in a file. It is always a little
// slow, and fails while its mood says so, for all nodes or for one.
const standInProvider = `#!/bin/sh
cd "$(dirname "$0")"
sleep 0.1
grep -qx -e erring -e "refusing $VIPD_NODE" mood && { echo "503 try later"; exit 9; }
case $1 in
assign) echo "$VIPD_VIP $VIPD_ADDRESSES $VIPD_NODE" >owner ;;
verify) grep -q " $VIPD_NODE$" owner ;;
esac
`

// providerCluster has the VIP floating, which the client's host assigns.
type providerCluster struct {
	*lab.Cluster
	t     *testing.T
	watch *lab.Watch
}

func newProviderCluster(t *testing.T, mood string) providerCluster {
	c := providerCluster{Cluster: lab.NewCluster(t, lab.ClusterOptions{EtcdKeys: `ttl = "3s"`}), t: t}
	script := c.Client.WriteFile("provider", standInProvider)
	c.mood(mood)
	for _, n := range c.Nodes {
		n.Configure(c.TOML(unhurried + fmt.Sprintf(`
			[vip.floating]
			addresses = ["192.0.2.107"]
			announce = ["exec"]
			exec = { assign = [%[1]q, "assign"], verify = [%[1]q, "verify"], interval = "1s" }`, script)))
	}
	c.watch = c.Client.Watch(netip.MustParseAddr("192.0.2.107"))
	c.Up()
	return c
}

func (c providerCluster) mood(mood string) { c.Client.WriteFile("mood", mood+"\n") }

func (c providerCluster) assigned(n *lab.Node) {
	c.t.Helper()
	lab.Eventually(c.t, "the provider to assign the address", func() error {
		if got, _ := os.ReadFile(c.Client.Path("owner")); string(got) != "floating 192.0.2.107 "+n.Name+"\n" {
			return fmt.Errorf("it says %q", got)
		}
		return nil
	})
	c.watch.WaitFor(n.Name)
}

func TestProviderFollowsTheHolder(t *testing.T) {
	t.Parallel()
	c := newProviderCluster(t, "well")
	holder := c.Settle("floating")
	c.assigned(holder)
	before, _ := holder.Status().FindVIP("floating")

	c.Client.WriteFile("owner", "somebody else\n")
	c.assigned(holder)

	c.mood("erring")
	for _, n := range c.Nodes {
		if got := n.WaitWarning("provider-unknown"); !strings.Contains(got.Message, "503 try later") {
			t.Errorf("the warning lacks the provider's words: %+v", got)
		}
	}
	c.mood("well")
	if after, _ := holder.Status().FindVIP("floating"); after.Term != before.Term || !after.Served {
		t.Errorf("the provider's errors moved the VIP: %+v", after)
	}

	holder.Daemon.Stop()
	c.assigned(c.Settle("floating"))
}

func TestAMoveFailsWhereAssignDoes(t *testing.T) {
	t.Parallel()
	c := newProviderCluster(t, "well")
	holder := c.Settle("floating")
	refused := c.Others(holder)[0]
	c.mood("refusing " + refused.Name)
	waitEligible(holder, "floating", refused.Name)
	expectCtl(t, holder, 1, "move floating "+refused.Name, "503 try later")
	c.assigned(c.Node(c.watch.WaitMove(refused.Name)))
	c.Settle("floating")
	expectWarningEverywhere(t, c.Nodes, "provider-assign-failed", "floating", refused.Name, "503 try later")
	expectCtl(t, holder, 1, "move floating "+refused.Name, "would be worse")
}

func TestAProviderThatFailsForAllIsTriedOnceOnEach(t *testing.T) {
	t.Parallel()
	c := newProviderCluster(t, "erring")
	tried := c.Nodes[0].WaitVIP("floating", "every node to have failed", func(v api.VIP) bool {
		return !slices.ContainsFunc(c.Nodes, func(n *lab.Node) bool {
			return !strings.Contains(n.Daemon.Output(), "provider problem")
		}) && v.Outage.Code == "provider-assign-failed"
	})
	expectCtl(t, c.Nodes[1], 1, "status", "floating is not served")
	c.mood("well")
	c.assigned(c.Settle("floating"))
	if moves := ctlJSON[api.History](t, c.Nodes[0], "history").Events; moves[len(moves)-1].Term > tried.Term+1 {
		t.Errorf("it went round again: %+v", moves)
	}
}
