package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// A frontCluster serves on a link of its own, and reaches etcd by another:
//
//	etcd ── NetA ── eth0  lb1 lb2 lb3 client  eth1 ── NetB, with the VIPs
type frontCluster struct {
	*lab.Cluster
	front *lab.Segment
}

var frontVIPs = []netip.Addr{lab.NetB.IP4(100), lab.NetB.IP6(100)}

const frontConfig = `
[vip.web]
addresses = ["198.51.100.100", "2001:db8:b::100"]
`

// newSteadyCluster has timers so long that a busy machine does not move a VIP.
func newSteadyCluster(t *testing.T, nodes int, config string) *lab.Cluster {
	return lab.NewCluster(t, lab.ClusterOptions{Nodes: nodes, Config: "failover = \"3s\"\n" + config, EtcdKeys: `ttl = "4s"`})
}

func newFrontCluster(t *testing.T, nodes int, config string) frontCluster {
	c := newSteadyCluster(t, nodes, config)
	front := c.Segment(lab.NetB)
	for i, n := range c.Nodes {
		front.Attach(n.Host, i+1)
	}
	front.Attach(c.Client, 250)
	return frontCluster{c, front}
}

// watchFront watches both VIPs, and returns a wait for a node to serve them.
func (c frontCluster) watchFront() (servedBy func(*lab.Node)) {
	watches := []*lab.Watch{c.Client.Watch(frontVIPs[0]), c.Client.Watch(frontVIPs[1])}
	return func(n *lab.Node) {
		for _, w := range watches {
			w.WaitFor(n.Name)
		}
	}
}

func waitUnfitFor(n *lab.Node, vip, reason string) {
	n.WaitVIP(vip, "unfit because "+reason, func(v api.VIP) bool { return v.State == "unfit" && strings.Contains(v.Reason, reason) })
}

func fenceMentions(n *lab.Node, addr netip.Addr) bool {
	return strings.Contains(n.Run("nft", "list", "ruleset"), addr.String())
}

func TestStrippedAddressesAndRulesArePutBack(t *testing.T) {
	t.Parallel()
	c := newFrontCluster(t, 3, frontConfig)
	heard := overhear(t, c.Client, "eth1")
	c.Up()
	holder := c.Settle("web")
	servedBy := c.watchFront()
	servedBy(holder)

	heard.waitFor("the first announcements are over", frontVIPs[0], "question")
	heard.forget()
	holder.Run("ip", "address", "flush", "dev", "eth1", "dynamic")
	heard.waitFor("a fresh announcement", frontVIPs[0], "request reply request")
	servedBy(holder)

	holder.Run("nft", "flush ruleset")
	lab.Eventually(t, "the fence is there, spared or rebuilt", func() error {
		if rules := holder.Run("nft", "list", "ruleset"); !strings.Contains(rules, "chain postrouting") {
			return fmt.Errorf("the rules are:\n%s", rules)
		}
		return nil
	})
	holder.Daemon.Signal(syscall.SIGSTOP) // only the rules can now prevent two holders
	for _, vip := range frontVIPs {
		c.Client.Watch(vip).WaitMove(holder.Name)
	}
	holder.Daemon.Signal(syscall.SIGCONT)
	lab.Eventually(t, "the old holder has neither address nor rule", func() error {
		for _, vip := range frontVIPs {
			if holder.HasAddress(vip) || fenceMentions(holder, vip) {
				return fmt.Errorf("%s is left", vip)
			}
		}
		return nil
	})
}

func TestANodeWithoutItsLinkStepsAsideAndSaysWhy(t *testing.T) {
	t.Parallel()
	c := newFrontCluster(t, 2, frontConfig+`interface = "eth1"`)
	c.Up()
	first := c.Settle("web")
	second := c.Others(first)[0]
	servedBy := c.watchFront()
	servedBy(first)

	first.Links()[1].Unplug()
	servedBy(second)
	waitUnfitFor(first, "web", "link eth1 has no carrier")

	second.Run("ip", "link", "del", "eth1")
	waitUnfitFor(second, "web", "link eth1 does not exist")
	second.Links()[1].Recreate()
	servedBy(second)

	first.Links()[1].Plug()
	second.WaitVIP("web", "the other could take over", func(v api.VIP) bool { return v.Standby == first.Name })
	second.Sysctl("net.ipv6.conf.eth1.disable_ipv6", "1")
	servedBy(first)
	second.Daemon.WaitOutput("disable_ipv6")
}

func TestOnlyVipdsOwnAddressesAreTouched(t *testing.T) {
	t.Parallel()
	const others = `
[vip.sibling]
addresses = ["203.0.113.3/24", "192.0.2.100/24", "2001:db8::100/64"]
interface = "eth0"
on_conflict = "take"
[vip.own]
addresses = ["192.0.2.1"]
`
	const first = `
[vip.first]
addresses = ["203.0.113.2/24"]
interface = "eth0"
`
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 1, Config: first})
	n := c.Nodes[0]
	n.Sysctl("net.ipv4.conf.all.promote_secondaries", "0")
	n.Sysctl("net.ipv4.conf.eth0.promote_secondaries", "0")
	n.Sysctl("net.ipv6.conf.eth0.accept_dad", "1")
	state := func() string {
		return n.Run("ip", "-o", "address") + n.Run("ip", "-4", "route") + n.Run("ip", "-6", "route") + n.Run("nft", "list", "ruleset")
	}
	before := state()
	has := func(addr string, want bool) {
		lab.Eventually(t, fmt.Sprintf("%s is there: %t", addr, want), func() error {
			if n.HasAddress(netip.MustParseAddr(addr)) != want {
				return errors.New("not so")
			}
			return nil
		})
	}
	c.Up()
	has("203.0.113.2", true)

	// Another host has the IPv6 address, so duplicate detection would fail it.
	c.LAN.Host("stray", 9).Eth0().AddAddress(netip.MustParsePrefix("2001:db8::100/64"))
	n.Configure(c.TOML(first + others))
	n.MustCtl("reload")
	waitUnfitFor(n, "own", "this host's own addresses")
	has("2001:db8::100", true)
	if listed := n.Run("ip", "address"); strings.Contains(listed, "tentative") {
		t.Errorf("an address is not usable:\n%s", listed)
	}
	listener := c.Client.Listen(":80")
	for to, want := range map[netip.Addr]netip.Addr{c.Client.IP4(): n.IP4(), c.Client.IP6(): n.IP6()} {
		if got := sourceSeenBy(t, listener, n.Host, to); got != want {
			t.Errorf("the node's own connection to %s comes from %s", to, got)
		}
	}

	n.Configure(c.TOML(others))
	n.MustCtl("reload")
	has("203.0.113.2", false)
	if !n.HasAddress(netip.MustParseAddr("203.0.113.3")) || strings.Contains(n.Daemon.Output(), "putting addresses back") {
		t.Error("the sibling went with the first address of its subnet")
	}
	if code := n.Daemon.Stop(); code != 0 || state() != before {
		t.Errorf("exit status %d; the host had\n%s\nand has\n%s", code, before, state())
	}
}

// sourceSeenBy connects from a host, and returns the address that the listener sees.
func sourceSeenBy(t *testing.T, listener net.Listener, from *lab.Host, to netip.Addr) netip.Addr {
	t.Helper()
	_, server := connectIdle(t, listener, from, to)
	return server.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
}

// connectIdle returns both ends of a connection on which nothing will be sent.
func connectIdle(t *testing.T, listener net.Listener, from *lab.Host, to netip.Addr) (client, server net.Conn) {
	t.Helper()
	client, err := from.Dial(t.Context(), "tcp", netip.AddrPortFrom(to, listener.Addr().(*net.TCPAddr).AddrPort().Port()).String())
	if err == nil {
		server, err = listener.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, conn := range []net.Conn{client, server} {
		t.Cleanup(func() { _ = conn.Close() })
		if err := errors.Join(conn.(*net.TCPConn).SetKeepAlive(false), conn.SetDeadline(time.Now().Add(lab.Patience))); err != nil {
			t.Fatal(err)
		}
	}
	return client, server
}

func TestWhatAKilledDaemonLeftGoesAtStartAndInCleanup(t *testing.T) {
	t.Parallel()
	c := newFrontCluster(t, 3, frontConfig)
	c.Up()
	servedBy := c.watchFront()
	kill := func() *lab.Node {
		holder := c.Settle("web")
		servedBy(holder)
		holder.Daemon.Kill()
		if !holder.HasAddress(frontVIPs[0]) || !fenceMentions(holder, frontVIPs[0]) {
			t.Fatal("the address and its fence should outlive the daemon")
		}
		c.Client.Watch(frontVIPs[0]).WaitMove(holder.Name)
		return holder
	}
	expectClean := func(n *lab.Node, when string) {
		for _, vip := range frontVIPs {
			if n.HasAddress(vip) || fenceMentions(n, vip) {
				t.Errorf("%s is left %s", vip, when)
			}
		}
	}

	restarted := kill()
	restarted.Up()
	expectClean(restarted, "after a start")

	cleaned := kill()
	cleaned.WriteFile("vipd.toml", "not TOML")
	cleaned.Run(lab.Binary(t, "vipd"), "cleanup")
	expectClean(cleaned, "after cleanup")
	if rules := cleaned.Run("nft", "list", "ruleset"); rules != "" {
		t.Errorf("cleanup left:\n%s", rules)
	}
}

func TestVipdRefusesToRunTwiceOrWithoutItsCapabilities(t *testing.T) {
	t.Parallel()
	c := newFrontCluster(t, 1, frontConfig)
	n, vipd := c.Nodes[0], lab.Binary(t, "vipd")
	expectRefusal := func(r lab.Result, text string) {
		t.Helper()
		if r.Code != 1 || !strings.Contains(r.Stderr, text) {
			t.Errorf("want exit status 1 and %q, got %s", text, r)
		}
	}
	for _, capability := range []string{"net_admin", "net_raw"} {
		expectRefusal(n.Try("setpriv", "--bounding-set=-"+capability, "--inh-caps=-all", vipd, "run", "--config", n.ConfigPath()),
			"AmbientCapabilities=CAP_"+strings.ToUpper(capability))
	}

	c.Up()
	servedBy := c.watchFront()
	servedBy(n)
	second := n.WriteFile("second.toml", "node = \"second\"\ncontrol_socket = \"second.sock\"\nstate_dir = \"second\"\n"+c.TOML(frontConfig))
	expectRefusal(n.Try(vipd, "run", "--config", second), "another vipd is running")
	expectRefusal(n.Try(vipd, "cleanup"), "another vipd is running")
	servedBy(n)
	if output := n.Daemon.Output(); strings.Contains(output, "putting addresses back") || strings.Contains(output, "rebuilt the fence") {
		t.Error("a refused vipd disturbed the running one")
	}
}

func TestAStandAloneVipdLeavesAnAnsweredAddressAlone(t *testing.T) {
	t.Parallel()
	for _, vip := range []netip.Addr{lab.NetA.IP4(100), lab.NetA.IP6(100)} {
		t.Run(vip.String(), func(t *testing.T) {
			t.Parallel()
			lan := lab.New(t).Segment(lab.NetA)
			owner, prefix := lan.Host("owner", 2), netip.PrefixFrom(vip, vip.BitLen())
			owner.Eth0().AddAddress(prefix)
			n := lan.Host("alone", 1).Node(fmt.Sprintf("[vip.web]\naddresses = [%q]\n", vip))
			w := lan.Host("client", 50).Watch(vip)
			w.WaitFor("owner")
			n.Up()
			waitUnfitFor(n, "web", owner.Eth0().MAC.String())
			owner.Eth0().RemoveAddress(prefix)
			w.WaitFor("alone")
		})
	}
}

func TestIdleClientsLearnOfAMove(t *testing.T) {
	t.Parallel()
	c := newFrontCluster(t, 3, frontConfig)
	listeners := map[*lab.Node]net.Listener{}
	for _, n := range c.Nodes {
		listeners[n] = n.Listen(":5432")
	}
	c.Up()
	servedBy := c.watchFront()
	for _, way := range []struct {
		name string
		move func(*lab.Node)
	}{
		{"vipctl move", func(n *lab.Node) { n.MustCtl("move", "web") }},
		{"a freeze", func(n *lab.Node) {
			n.Daemon.Signal(syscall.SIGSTOP)
			c.Client.Watch(frontVIPs[0]).WaitMove(n.Name)
			n.Daemon.Signal(syscall.SIGCONT)
		}},
		{"SIGTERM", func(n *lab.Node) { n.Daemon.Stop() }},
	} {
		holder := c.Settle("web")
		servedBy(holder)
		var clients []net.Conn
		for _, vip := range frontVIPs {
			client, _ := connectIdle(t, listeners[holder], c.Client, vip)
			clients = append(clients, client)
		}
		way.move(holder)
		for _, client := range clients {
			if _, err := client.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
				t.Fatalf("after %s, the client of %s got %v", way.name, client.RemoteAddr(), err)
			}
		}
	}
}

func TestNoNodeTakesAnotherNodesOwnAddress(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, Config: "[vip.web]\naddresses = [\"192.0.2.1\"]"})
	owner, other := c.Nodes[0], c.Nodes[1]
	owner.Up()
	lab.Eventually(t, "the owner has told the cluster", func() error {
		if !strings.Contains(c.Etcd.MustCtl("get", "--prefix", "/vipd/"), "host-address") {
			return errors.New("not yet")
		}
		return nil
	})
	other.Up()
	waitUnfitFor(other, "web", "192.0.2.1 is the own address of the node lb1")
	other.WaitVIP("web", "nobody holds", func(v api.VIP) bool { return v.Holder == "" })
	if strings.Contains(other.Daemon.Output(), "acquired") {
		t.Error("the address was taken from its owner")
	}
}

func TestOnReleaseRunsOnceTheAddressIsGone(t *testing.T) {
	t.Parallel()
	var addresses []string
	for i := range 300 { // enough that removing them takes longer than starting a hook
		addresses = append(addresses, strconv.Quote(lab.NetB.IP6(1000+i).String()))
	}
	c := newFrontCluster(t, 1, fmt.Sprintf(`
[vip.web]
addresses = [%s]
on_release = ["sh", "-c", "echo left $(ip -o address show dynamic | wc -l) >>left"]
`, strings.Join(addresses, ", ")))
	n := c.Nodes[0]
	c.Up()
	served := func() { n.WaitVIP("web", "served", func(v api.VIP) bool { return v.Served }) }
	served()
	n.MustCtl("drain", "--force")
	lab.Eventually(t, "the hook has run", func() error { return n.Try("test", "-s", "left").Err() })
	n.MustCtl("resume")
	served()
	n.Daemon.Stop()
	if got := n.Run("cat", "left"); got != "left 0\nleft 0\n" {
		t.Errorf("after a drain and a stop, the hook saw:\n%s", got)
	}
}
