package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/test/lab"
)

const dualStackWeb = "[vip.web]\naddresses = [\"192.0.2.100\", \"2001:db8::100\"]\n"

// waitNoFindings waits until the doctor finds nothing on any of the nodes.
func waitNoFindings(t *testing.T, nodes ...*lab.Node) {
	t.Helper()
	for _, n := range nodes {
		lab.Eventually(t, "no findings on "+n.Name, func() error {
			// The real host's network manager may have a link of the same index.
			findings := slices.DeleteFunc(ctlJSON[api.Diagnosis](t, n, "doctor").Findings,
				func(f diag.Warning) bool { return strings.HasSuffix(string(f.Code), "-strips") })
			if len(findings) > 0 {
				return fmt.Errorf("%+v", findings)
			}
			return nil
		})
	}
}

// runIP runs ip with each of the lines on each of the nodes.
func runIP(nodes []*lab.Node, lines ...string) {
	for _, n := range nodes {
		for _, line := range lines {
			n.Run("ip", strings.Fields(line)...)
		}
	}
}

func TestDoctorFindsNothingInSoundRouting(t *testing.T) {
	t.Parallel()
	for _, two := range []bool{false, true} {
		t.Run(fmt.Sprint("two networks ", two), func(t *testing.T) {
			t.Parallel()
			c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, Config: calmTimers + dualStackWeb, TwoNetworks: two})
			for _, n := range c.Nodes {
				n.Sysctl("net.ipv4.conf.all.rp_filter", "1")
			}
			c.Up()
			c.Settle("web")
			waitNoFindings(t, c.Nodes...)
			c.AddGateway()
			waitNoFindings(t, c.Nodes...)
		})
	}
}

func TestDoctorFindsNoRouteBack(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, Config: calmTimers + dualStackWeb, TwoNetworks: true})
	c.Up()
	holder := c.Settle("web")
	everywhere := func(text string) {
		t.Helper()
		for _, n := range c.Nodes {
			waitFinding(t, n, "no-route-back", text)
		}
	}

	t.Log("the subnet's route is gone")
	runIP(c.Nodes, "route del 192.0.2.0/24", "-6 route del 2001:db8::/64")
	everywhere("web have no route to the hosts of 192.0.2.0/24 on eth0")
	everywhere("web have no route to the hosts of 2001:db8::/64 on eth0")

	t.Log("the VIP has a table of its own, which an IPv4 standby cannot ask about")
	runIP(c.Nodes, "route add 192.0.2.0/24 dev eth0 table 7", "rule add from 192.0.2.100 table 7 pref 10",
		"-6 route add 2001:db8::/64 dev eth0 table 7", "-6 rule add from 2001:db8::100 table 7 pref 10")
	waitNoFindings(t, c.Nodes...)

	t.Log("a rule keeps the VIP from the host's gateway")
	runIP(c.Nodes, "route add 192.0.2.0/24 dev eth0", "-6 route add 2001:db8::/64 dev eth0")
	c.AddGateway()
	runIP(c.Nodes, "rule add from 192.0.2.100 blackhole pref 11", "-6 rule add from 2001:db8::100 prohibit pref 11")
	waitFinding(t, holder, "no-route-back", "no IPv4 route to clients beyond a router")
	everywhere("no IPv6 route to clients beyond a router")
}

func TestDoctorFindsNoRouteBackFromOutsideTheSubnet(t *testing.T) {
	t.Parallel()
	c := calmCluster(t, 2, `
[vip.stray]
addresses = ["203.0.113.100"]
interface = "eth0"
[vip.routed]
addresses = ["2001:db8:c::100"]
announce = ["route"]
[vip.wide]
addresses = ["198.51.100.100/24"]
interface = "eth0"
`)
	c.Up()
	for _, vip := range []string{"stray", "routed", "wide"} {
		c.Settle(vip)
	}
	for _, n := range c.Nodes { // and wide brings its own route
		waitFinding(t, n, "no-route-back", "from stray have no IPv4 route to any client")
		waitFinding(t, n, "no-route-back", "from routed have no IPv6 route to clients beyond a router")
	}
	c.AddGateway()
	waitNoFindings(t, c.Nodes...)
}

// Each verdict is compared with what a client beyond the router gets.
//
//	outside ──NetC── gateway ──NetA── eth0 lb1 lb2 eth1 ──NetB── gateway
func TestDoctorFindsStrictRPFilter(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, Config: calmTimers + dualStackWeb, TwoNetworks: true})
	far := c.Segment(lab.NetC)
	outside := far.Host("outside", 250)
	outside.Gateway(c.Router("gateway", 254, c.LAN, c.Management, far))
	runIP(c.Nodes, "route add default via 198.51.100.254")
	c.Up()
	holder := c.Settle("web")
	filter := func(all, link string) {
		for _, n := range c.Nodes {
			n.Sysctl("net.ipv4.conf.all.rp_filter", all)
			n.Sysctl("net.ipv4.conf.eth0.rp_filter", link)
		}
	}
	holder.Listen(":80")
	connect := func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		conn, err := outside.Dial(ctx, "tcp", "192.0.2.100:80")
		if err != nil {
			return err
		}
		return conn.Close()
	}
	works := func() {
		t.Helper()
		lab.Eventually(t, "an answer", connect)
		waitNoFindings(t, c.Nodes...)
	}
	broken := func(sysctl string) {
		t.Helper()
		for _, n := range c.Nodes {
			waitFinding(t, n, "rp-filter", "would leave by eth1, so their requests on eth0 are dropped: net.ipv4.conf."+sysctl)
		}
		if connect() == nil {
			t.Fatal("the client is answered all the same")
		}
	}

	works()
	filter("0", "1")
	broken("eth0.rp_filter")
	filter("2", "1")
	works()
	filter("1", "2")
	works()
	filter("1", "0")
	broken("all.rp_filter")
	expectCtl(t, holder, 1, "doctor", "fix: put net.ipv4.conf.eth0.rp_filter = 2")

	t.Log("the clients have a route of their own")
	runIP(c.Nodes, "route add 203.0.113.0/24 via 192.0.2.254")
	works()
	runIP(c.Nodes, "route del 203.0.113.0/24")

	t.Log("the default route has a hop on each link")
	runIP(c.Nodes, "route replace default nexthop via 198.51.100.254 weight 200 nexthop via 192.0.2.254")
	works()

	t.Log("the subnet has a table of its own, at first an empty one")
	runIP(c.Nodes, "route replace default via 198.51.100.254", "rule add from 192.0.2.0/24 table 7")
	broken("all.rp_filter")
	runIP(c.Nodes, "route add default via 192.0.2.254 table 7")
	works()
}
