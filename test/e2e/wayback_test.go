package e2e

import (
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

const (
	joinBridge  = "link add br0 up type bridge; link set eth0 master br0"
	leaveBridge = "link del br0"
)

func TestAVIPLeavesALinkWithNoWayBack(t *testing.T) {
	t.Parallel()
	c := newSplitCluster(t, 2, `interface = "eth0"`)
	c.Up()
	for _, way := range []struct {
		fault, mend func(*lab.Node)
		reason      string
	}{
		{
			func(n *lab.Node) { ip(n, "address del "+n.IP4().String()+"/24 dev eth0") },
			func(n *lab.Node) { ip(n, "address add "+n.IP4().String()+"/24 dev eth0") },
			"link eth0 has lost",
		},
		{
			func(n *lab.Node) { ip(n, "address del "+n.IP6().String()+"/64 dev eth0") },
			func(n *lab.Node) { ip(n, "route add 2001:db8::/64 dev eth0") }, // a route is enough
			"link eth0 has lost",
		},
		{func(n *lab.Node) { ip(n, joinBridge) }, func(n *lab.Node) { ip(n, leaveBridge) }, "link eth0 is a port"},
	} {
		holder := c.settle()
		way.fault(holder)
		next := c.Others(holder)[0]
		for _, w := range c.watches {
			w.WaitFor(next.Name)
		}
		waitUnfitFor(holder, "web", way.reason)
		way.mend(holder)
		next.WaitVIP("web", "the other is fit again", func(v api.VIP) bool { return v.Standby == holder.Name })
	}
}

func TestANodeThatStartsWithNoWayBackIsUnfit(t *testing.T) {
	t.Parallel()
	c := newSplitCluster(t, 1, `interface = "eth0"`)
	n := c.Nodes[0]
	ip(n, "address del 192.0.2.1/24 dev eth0")
	c.Up()
	waitUnfitFor(n, "web", "no route")
	ip(n, "route add 192.0.2.0/24 dev eth0")
	c.settle()
}

func TestALinkWithoutTheHostsAddressServesWhereItCan(t *testing.T) {
	t.Parallel()
	const bare, vip = "address flush dev eth0 scope global", "addresses = [\"192.0.2.100\"]\n"
	for name, setup := range map[string]struct{ commands, keys string }{
		"its own length": {bare, `addresses = ["192.0.2.100/24"]` + "\ninterface = \"eth0\""},
		"a sibling's":    {bare, `addresses = ["192.0.2.100", "192.0.2.101/24"]` + "\ninterface = \"eth0\""},
		"a hook's route": {bare, vip + "interface = \"eth0\"\n" + `on_acquire = ["ip", "route", "add", "192.0.2.0/24", "dev", "eth0"]`},
		"a policy route": {bare + "; route add default dev eth0 table 7; rule add from 192.0.2.100 table 7", vip + `interface = "eth0"`},
		"lo":             {"", vip + `interface = "lo"`},
		"a bridge's own": {bare + "; " + joinBridge + "; address add 192.0.2.1/24 dev br0", vip + `interface = "eth0"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 1, TwoNetworks: true, Config: "[vip.web]\n" + setup.keys, EtcdKeys: `ttl = "3s"`})
			n := c.Nodes[0]
			n.Sysctl("net.ipv4.conf.all.rp_filter", "0")
			ip(n, setup.commands)
			c.Up()
			c.Client.Watch(lab.NetA.IP4(100)).WaitFor(n.Name)
		})
	}
}
