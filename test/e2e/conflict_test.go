package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// squat has a host answer for both of web's addresses, until letGo.
func squat(h *lab.Host) (letGo func()) {
	each := func(do func(netip.Prefix)) {
		for _, addr := range webAddresses {
			do(netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
	each(h.Eth0().AddAddress)
	return func() { each(h.Eth0().RemoveAddress) }
}

func TestAnAddressThatAnotherHostHasIsWaitedFor(t *testing.T) {
	t.Parallel()
	c := newWebCluster(t, lab.ClusterOptions{TwoNetworks: true}, unhurried, "")
	stranger := c.LAN.Host("stranger", 50)
	mac := stranger.Eth0().MAC.String()
	waiting := func(nodes []*lab.Node) *lab.Node {
		t.Helper()
		awaitStatusCode(t, nodes, 1, "web is not served: "+mac+" already answers for")
		expectWarningEverywhere(t, nodes, "address-in-use", "web", mac)
		v, _ := nodes[0].Status().FindVIP("web")
		waitBarred(nodes[0], "web", v.Holder, "address-in-use")
		return c.Node(v.Holder)
	}
	letGo := squat(stranger)
	c.Up()
	first := waiting(c.Nodes)

	t.Log("a holder that was waiting proves nothing, however it goes")
	first.Daemon.Stop()
	second := waiting(c.Others(first))
	first.Up()
	awaitWitnesses(second, c.Others(second)...)
	second.PowerOff()
	c.Others(second)[0].WaitVIP("web", "a new holder", func(v api.VIP) bool { return v.Holder != "" && v.Holder != second.Name })
	waiting(c.Others(second))
	letGo()
	c.settle()

	t.Log("a stranger that comes while the cluster is stopped")
	for _, n := range c.Others(second) {
		n.Daemon.Stop()
	}
	letGo = squat(stranger)
	c.Up()
	last := waiting(c.Nodes).Daemon
	last.WaitOutput(`level=WARN msg="not served" vip=web why=address-in-use detail="` + mac)
	letGo()
	c.settle()
	last.WaitOutput(`msg="served again" vip=web`)
	if n := strings.Count(last.Output(), "not served"); n != 1 {
		t.Errorf("the log tells of the outage %d times", n)
	}
}

func TestKeepalivedIsWaitedFor(t *testing.T) {
	t.Parallel()
	c := newWebCluster(t, lab.ClusterOptions{}, unhurried, "")
	old := c.LAN.Host("old", 50)
	file := old.WriteFile("keepalived.conf", fmt.Sprintf("vrrp_instance web {\nversion 3\ninterface eth0\nvirtual_router_id 1\nadvert_int 0.2\nvirtual_ipaddress {\n%s\n}\n}\n", webAddresses[0]))
	keepalived := old.Start("keepalived", "-nlP", "-f", file, "-p", old.Path("pid"), "-r", old.Path("vrrp.pid"))
	c.watches[0].WaitFor("old")
	c.Up()
	awaitStatusCode(t, c.Nodes, 1, old.Eth0().MAC.String())
	keepalived.Stop()
	c.settle()
}

func TestAnotherClusterIsWaitedForUnlessTheFileSaysTake(t *testing.T) {
	t.Parallel()
	c := newWebCluster(t, lab.ClusterOptions{Nodes: 2}, unhurried, "")
	first, other := c.Nodes[0], c.Nodes[1]
	file := "cluster = 'other'\n" + unhurried + fmt.Sprintf("[vip.web]\naddresses = [%q]\n", webAddresses[0])
	other.Configure(c.TOML(file))
	first.Up()
	c.watches[0].WaitFor(first.Name)
	other.Up()
	awaitStatusCode(t, c.Nodes[1:], 1, first.Eth0().MAC.String())
	c.watches[0].ExpectUndisturbed()
	if overlaps := c.watches[0].Overlaps(); len(overlaps) > 0 {
		t.Fatalf("two holders: %v", overlaps)
	}

	c.watches[0].AllowOverlaps()
	other.Configure(c.TOML(file + "on_conflict = 'take'"))
	other.MustCtl("reload")
	other.WaitWarning("address-conflict")
}

func TestOfTwoHostsThatStandAloneOneYields(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	lan := l.Segment(lab.NetA)
	file := fmt.Sprintf("etcd.ttl = '2s'\n[vip.web]\naddresses = [%q, %q]\n", webAddresses[0], webAddresses[1])
	nodes := []*lab.Node{lan.Host("lb1", 1).Node(file), lan.Host("lb2", 2).Node(file)}
	client := lan.Host("client", 250)
	oneHolder := func() *lab.Node {
		t.Helper()
		var holders []*lab.Node
		count := func() error {
			holders = slices.DeleteFunc(slices.Clone(nodes), func(n *lab.Node) bool { return !n.HasAddress(webAddresses[0]) && !n.HasAddress(webAddresses[1]) })
			if len(holders) != 1 {
				return fmt.Errorf("%v hold", holders)
			}
			return nil
		}
		lab.Eventually(t, "one to yield", func() error {
			if !slices.ContainsFunc(nodes, func(n *lab.Node) bool { return strings.Contains(n.Ctl("status").Stdout, "already answers") }) {
				return errors.New("none waits")
			}
			return count()
		})
		w := client.Watch(webAddresses[0])
		defer w.Stop()
		w.WaitFor(holders[0].Name)
		lab.Consistently(t, "one holder", 6*time.Second, count)
		return holders[0]
	}
	for _, n := range nodes {
		n.Launch()
	}
	oneHolder()

	t.Log("a partition heals")
	heal := l.Isolate(nodes[0].Eth0(), nodes[1].Eth0())
	awaitStatusCode(t, nodes, 0)
	heal()
	holder := oneHolder()

	t.Log("a rival that is no vipd, and never yields")
	squat(lan.Host("stranger", 50))
	awaitStatusCode(t, []*lab.Node{holder}, 1, "already answers")
}
