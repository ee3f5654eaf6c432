package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/test/lab"
)

// routeRecipe returns vipd's own part of the recipe for announce = ["route"].
func routeRecipe(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/routed.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "## A kernel table for BIRD or FRR")
	_, rest, _ := strings.Cut(section, "```toml\n")
	block, _, _ := strings.Cut(rest, "```")
	return block
}

func TestAVIPLeavesADeadRoutingDaemon(t *testing.T) {
	withEachRouter(t, func(t *testing.T, suite lab.Suite) {
		c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, Config: unhurried + routeRecipe(t)}).Routed(lab.BIRD)
		daemons := map[*lab.Node]*lab.Routing{}
		for _, n := range c.Nodes {
			daemons[n] = n.Routing(suite, suite.Documented(t, "node"))
		}
		w := watchRouted(c)
		c.Up()
		first := c.Settle("web")
		second := c.Others(first)[0]
		w.onlyVia(first)
		w.reaches(first)

		t.Log("the holder's routing daemon is killed")
		daemons[first].Kill()
		w.onlyVia(second)
		w.reaches(second)
		for _, n := range c.Nodes {
			if got := n.WaitWarning("check-failing"); got.VIP != "web" || !strings.Contains(got.Message, first.Name+" cannot hold web") {
				t.Errorf("%s warns %+v", n, got)
			}
		}

		t.Log("it is started again, and its node can take the VIP back")
		daemons[first].Up()
		waitEligible(second, "web", first.Name)
		second.MustCtl("move", "web", first.Name)
		w.onlyVia(first)
		w.reaches(first)
	})
}
