package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

const anycastVIP = byBGP + "anycast = true\n"

func TestAnycast(t *testing.T) {
	withEachRouter(t, func(t *testing.T, suite lab.Suite) {
		c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, Config: torSession + anycastVIP + `require = ["ready"]
			[check.ready]
			file = "ready"
			interval = "100ms"
			timeout = "100ms"`}).Routed(suite)
		a, b := c.Nodes[0], c.Nodes[1]
		w := watchRouted(c)

		t.Log("it starts without etcd")
		c.Etcd.Kill()
		for _, n := range c.Nodes {
			n.WriteFile("ready", "")
			n.Up()
		}
		c.Tor.WaitRoutes(routed4, lab.BGPRoute{NextHop: a.IP4(), Path: "65001"}, lab.BGPRoute{NextHop: b.IP4(), Path: "65001"})
		w.onlyVia(a, b)
		lab.Eventually(t, "the router to use both nodes", func() error {
			if got := c.Tor.Run("ip", "route", "show", routed4.String()); strings.Count(got, "nexthop") != 2 {
				return errors.New(got)
			}
			return nil
		})
		waitGone := func(n *lab.Node) {
			t.Helper()
			lab.Eventually(t, "the address to go", func() error {
				if n.HasAddress(routed4) || n.HasAddress(routed6) {
					return errors.New("it is there")
				}
				return nil
			})
		}

		t.Log("a check fails, still without etcd")
		failed := time.Now()
		if err := os.Remove(a.Path("ready")); err != nil {
			t.Fatal(err)
		}
		waitGone(a)
		if time.Since(failed) < time.Second { // a slow machine can only make it later
			t.Error("the address went without waiting for the withdrawal to take effect")
		}
		w.onlyVia(b)
		w.reaches(b)
		a.WriteFile("ready", "")
		w.onlyVia(a, b)

		t.Log("a drain")
		c.Etcd.Up()
		c.Up()
		a.MustCtl("drain", b.Name)
		w.onlyVia(a)
		w.reaches(a)
		waitGone(b)

		t.Log("it outlasts a restart without etcd")
		c.Etcd.Kill()
		b.Daemon.Kill()
		b.Up()
		waitSession(b, "tor")
		lab.Consistently(t, "the drain to hold", time.Second, func() error { return c.Tor.Via(routed4, a.Host) })
		c.Etcd.Up()
		c.Up()
		a.MustCtl("resume", b.Name)
		w.onlyVia(a, b)

		t.Log("a stop")
		a.Daemon.Stop()
		w.onlyVia(b)
		w.reaches(b)
	})
}

func TestBFD(t *testing.T) {
	withEachRouter(t, func(t *testing.T, suite lab.Suite) {
		l := lab.New(t)
		lan := l.Segment(lab.NetA)
		config := suite.Documented(t, "router")
		if suite == lab.FRR {
			config += suite.Documented(t, "fast BFD")
		}
		tor := l.Router("tor", 254, lan).Routing(suite, config)
		n := lan.Host("lb1", 1).Node(torSession + patientBFD + anycastVIP)
		upWithBFD(l, n, tor)

		t.Log("the node freezes")
		n.Daemon.Signal(syscall.SIGSTOP)
		tor.WaitVia(routed4)
		n.Daemon.Signal(syscall.SIGCONT)
		tor.WaitVia(routed4, n.Host)
		waitBFD(n)

		t.Log("the router falls silent")
		heal := l.Cut(tor.Host)
		waitPeer(n, "tor", "taken down by BFD", func(p api.BGPPeer) bool { return !p.Established && p.BFD == "down" })
		n.Daemon.WaitOutput("BFD lost the router")
		heal()
		waitBFD(n)

		t.Log("the node stops")
		capture := tor.Start("tcpdump", "-lnv", "--immediate-mode", "-Z", "root", "-i", "eth0", fmt.Sprint("udp dst port 3784 and src ", n.IP4()))
		capture.WaitOutput("listening")
		n.Daemon.Stop()
		capture.WaitOutput("State AdminDown")
	})
}

func TestBGPGracefulRestart(t *testing.T) {
	withEachRouter(t, func(t *testing.T, suite lab.Suite) {
		l := lab.New(t)
		lan := l.Segment(lab.NetA)
		tor := l.Router("tor", 254, lan).Routing(suite, suite.Documented(t, "router"))
		config := strings.Replace(torSession, "[bgp]", "[bgp]\ngraceful_restart = \"300s\"", 1) + anycastVIP
		n := lan.Host("lb1", 1).Node(config)
		n.Up()
		tor.WaitVia(routed6, n.Host)
		w := tor.Watch(routed4)
		w.WaitFor(n.Name)

		n.Daemon.Kill()
		lab.Consistently(t, "the route", time.Second, func() error { return tor.Via(routed4, n.Host) })
		// The new life has one address fewer, whose route goes once the restart is over.
		n.Configure(strings.Replace(config, `, "2001:db8:c::100"`, "", 1) + `bgp.communities = ["65000:7"]`)
		n.Up()
		tor.WaitRoutes(routed6)
		tor.WaitRoutes(routed4, lab.BGPRoute{NextHop: n.IP4(), Path: "65001", Communities: "65000:7"})
		w.ExpectUndisturbed()

		n.Daemon.Stop()
		tor.WaitRoutes(routed4)
	})
}

func TestAHeldVIPBecomesAnycast(t *testing.T) {
	t.Parallel()
	const routes = unhurried + routedVIP + "announce = [\"route\"]\n"
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 1, Config: routes}).Routed(lab.BIRD)
	n := c.Nodes[0]
	n.Routing(lab.BIRD, lab.BIRD.Documented(t, "node"))
	w := watchRouted(c)
	c.Up()
	w.reaches(c.Settle("web"))

	n.Configure(c.TOML(routes + "anycast = true\n"))
	n.MustCtl("reload")
	lab.Eventually(t, "the fence to let go of the address", func() error {
		if rules := n.Run("nft", "list", "ruleset"); strings.Contains(rules, routed4.String()) {
			return errors.New("it is still guarded")
		}
		return nil
	})
	w.reaches(n)
}
