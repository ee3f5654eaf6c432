package e2e

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/test/lab"
)

func recipe(t *testing.T, heading, language string) string {
	t.Helper()
	return lab.Recipe(t, heading, language)
}

// recipeCluster gives each host the file and a secret, and starts nothing.
func recipeCluster(l *lab.Lab, file string, hosts ...*lab.Host) *lab.Cluster {
	c := &lab.Cluster{Lab: l}
	for _, h := range hosts {
		h.WriteFile("secret", "a secret that only this recipe's nodes share\n")
		c.Nodes = append(c.Nodes, h.Node(calmTimers+file))
	}
	return c
}

func TestRecipeUpgradeFailsNoRequest(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Embedded: 3, Config: unhurried + lab.ProxiedVIP + "fall = 20\n"}) // lest a busy machine fail the check
	proxies := lab.NewProxies(c.LAN.Host("server", 41), lab.HostsOf(c.Nodes...)...)
	c.Up()
	w := c.Client.Watch(lab.NetA.IP4(100))
	w.WaitFor(c.Settle("web").Name)
	stop := c.Client.Browse(lab.NetA.IP4(100), lab.Patience)
	for _, n := range c.Nodes {
		proxies.Upgrade(n, func(step string) { t.Log(n, step) })
	}
	if requests, failures := stop(); requests < lab.Browsers || len(failures) > 0 || len(w.Gaps()) > 0 || len(w.Turns()) < 2 {
		t.Errorf("of %d requests these failed: %v; the VIP went %v, with the gaps %v", requests, failures, w.Turns(), w.Gaps())
	}
}

func TestRecipeHAProxyPair(t *testing.T) {
	t.Parallel()
	const heading = "An HAProxy pair"
	l := lab.New(t)
	lan := l.Segment(lab.NetA)
	client := lan.Host("client", 250)
	file := strings.Replace(recipe(t, heading, "toml"), "fall = 2", "fall = 8", 1) // lest a busy machine fail the check
	c := recipeCluster(l, file, lan.Host("lb1", 1), lan.Host("lb2", 2), lan.Host("vote", 3))
	proxies := map[*lab.Node]*lab.Process{}
	for _, n := range c.Nodes[:2] {
		proxies[n] = n.Start("haproxy", "-db", "-f", n.WriteFile("haproxy.cfg",
			"global\n maxconn 20\ndefaults\n mode http\n"+recipe(t, heading, "text")+
				"backend servers\n http-request return content-type text/plain string "+n.Name+"\n"))
	}
	c.Up()
	w := client.Watch(lab.NetA.IP4(100))
	servedBy := func(n *lab.Node) {
		w.WaitFor(n.Name)
		lab.Eventually(t, "a page from "+n.Name, func() error {
			response, err := client.HTTPClient().Get("http://192.0.2.100:443/")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if body, err := io.ReadAll(response.Body); string(body) != n.Name {
				return fmt.Errorf("got %q (%w)", body, err)
			}
			return nil
		})
	}
	first := c.Settle("web")
	servedBy(first)
	second := c.Others(first)[0]
	proxies[first].Kill()
	servedBy(second)

	// The upgrade's drain refuses to leave the VIP to the third vote.
	waitBarred(second, "web", first.Name, "check-failing")
	waitBarred(second, "web", "vote", "not-listed")
	expectCtl(t, second, 1, "drain", "--force")
	proxies[second].Kill()
	w.WaitSilence()
	c.Node("vote").WaitWarning("no-fit-node")
}

// inside ── NetB ── gw1, gw2 ── NetC ── outside
func TestRecipeGateway(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	lan, wan := l.Segment(lab.NetB), l.Segment(lab.NetC)
	inside, outside := lan.Host("inside", 60), wan.Host("outside", 9)
	inside.Route(lab.NetC.V4, lab.NetB.IP4(1))
	file := strings.NewReplacer("lan0", "eth0", "wan0", "eth1").Replace(recipe(t, "A gateway", "toml"))
	c := recipeCluster(l, file, l.Router("gw1", 2, lan), l.Router("gw2", 3, lan), lan.Host("vote", 4))
	uplinks := map[*lab.Node]*lab.Link{}
	for i, n := range c.Nodes[:2] {
		uplinks[n] = wan.Attach(n.Host, 11+i)
	}
	remote := outside.Listen(":80")
	c.Up()
	watches := []*lab.Watch{inside.Watch(lab.NetB.IP4(1)), outside.Watch(lab.NetC.IP4(2))}
	routedBy := func(n *lab.Node) {
		for _, w := range watches {
			w.WaitFor(n.Name)
		}
		lab.Eventually(t, "source NAT on "+n.Name, func() error {
			if rules := n.Run("nft", "list", "ruleset"); !strings.Contains(rules, " snat ") {
				return fmt.Errorf("it has:\n%s", rules)
			}
			return nil
		})
		if got := sourceSeenBy(t, remote, inside, outside.IP4()); got != lab.NetC.IP4(2) {
			t.Errorf("through %s, the outside sees %s", n.Name, got)
		}
	}
	first := c.Settle("gateway")
	routedBy(first)
	uplinks[first].Unplug() // etcd is still in reach by the other link
	routedBy(c.Others(first)[0])
}
