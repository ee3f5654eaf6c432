//go:build ipvs

package ipvs

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// The stories share one farm, which takes long to start under emulation. Each
// leaves it as it found it, so any of them can be run alone.
func TestBalancing(t *testing.T) {
	f := newFarm(t)
	f.Settle("nodes")
	holder := f.Settle("web")
	for _, story := range []struct {
		name string
		run  func(*testing.T, *lab.Node)
	}{
		{"every forward mode", f.everyMode},
		{"every kind of service", f.everyKind},
		{"a dead server", f.deadServer},
		{"a drained persistent client", f.drainedPersistentClient},
		{"a download outlasts its server's removal", f.removalByReload},
		{"run-time servers", f.runtimeServers},
		{"GUE and GRE", f.tunnels},
		{"max_connections and drain_timeout", f.limits},
		{"source hashing", f.sourceHashing},
		{"a standby remembers a quiet connection", f.quietConnection},
		{"drift", f.drift},
		{"nodes as servers", f.nodesAsServers},
		{"connections follow the VIP", f.move},
	} {
		if !t.Run(story.name, func(t *testing.T) { story.run(t, holder) }) {
			return
		}
	}
}

func serversOf(mode string) (first, second string) {
	if mode == "nat" {
		return "nat-a", "nat-b"
	}
	return "a", "b"
}

func (f *farm) everyMode(t *testing.T, holder *lab.Node) {
	for mode, port := range modes {
		first, second := serversOf(mode)
		expectShares(t, overTCP, f.Client, web(port), first, second)
		want := f.Client.IP4()
		if mode == "fullnat" {
			want = holder.IP4()
		}
		if s := open(t, f.Client, web(port)); s.seenAs != want.String() {
			t.Errorf("%s: the server saw %s, want %s", mode, s.seenAs, want)
		}
	}
}

func (f *farm) everyKind(t *testing.T, holder *lab.Node) {
	expectShares(t, overTCP, f.Client, web(portWeights), "a", "a", "a", "b")
	expectShares(t, overTCP, f.Client, web6(portFullNAT), "a", "b")
	expectShares(t, overUDP, f.Client, web(portUDP), "a", "b")
	expectShares(t, overUDP, f.Client, web6(portUDP), "a", "b")
	expectShares(t, overSCTP, f.Client, web(portSCTP), "nat-a", "nat-b")
	holder.Run("nft", "table ip marks { chain in { type filter hook prerouting priority mangle; tcp dport 8008 mark set 7; }; }")
	expectShares(t, overTCP, f.Client, web(portMark), "a", "b")

	open(t, f.Client, web(portWeights), "a")
	waitServer(holder, "weights", "192.0.2.11:8005", "shows its weight and traffic", func(s api.Server) bool {
		return s.Healthy && s.Weight == 3 && s.Connections == 1 && s.Traffic.Connections >= 7 && s.Traffic.BytesOut > 0
	})
}

func (f *farm) deadServer(t *testing.T, holder *lab.Node) {
	// The one that dies is the one that the client is stuck to.
	stuck := open(t, f.Client, web(portSticky))
	expectShares(t, overTCP, f.Client, web(portSticky), stuck.server)
	dying, living := f.a, f.b
	if stuck.server == "b" {
		dying, living = living, dying
	}
	dying.stop()
	f.natB.stop()
	for mode, port := range modes {
		if mode == "nat" {
			expectShares(t, overTCP, f.Client, web(port), "nat-a")
		} else {
			expectShares(t, overTCP, f.Client, web(port), living.Name)
		}
	}
	expectShares(t, overTCP, f.Client, web(portSticky), living.Name)
	if stuck.works() == nil {
		t.Error("the dead server still gets its connection's packets")
	}
	waitServer(f.Others(holder)[0], "nat", "198.51.100.12:8002", "is down on a standby too", func(s api.Server) bool {
		return !s.Healthy && strings.Contains(s.Reason, "refused") && s.Weight == 1
	})

	dying.start()
	f.natB.start()
	for mode, port := range modes {
		first, second := serversOf(mode)
		expectShares(t, overTCP, f.Client, web(port), first, second)
	}
}

func (f *farm) drainedPersistentClient(t *testing.T, holder *lab.Node) {
	stuck := open(t, f.Client, web(portSticky))
	drained, other := f.a, f.b
	if stuck.server == "b" {
		drained, other = other, drained
	}
	f.Others(holder)[0].MustCtl("server", "drain", "sticky", drained.IP4().String())
	expectShares(t, overTCP, f.Client, web(portSticky), other.Name)
	must(t, stuck.works())
	holder.MustCtl("server", "resume", "sticky", drained.IP4().String())
}

func (f *farm) removalByReload(t *testing.T, holder *lab.Node) {
	const servers, size = `servers = [{ address = "192.0.2.11", weight = 3 }, "192.0.2.12"]`, 512 << 10
	download := open(t, f.Client, web(portWeights), "b")
	must(t, download.request(size)) // more than a window, so the rest waits at the server
	must(t, download.receive(1000))

	f.reload(holder, servers, `servers = ["192.0.2.11"]`)
	expectShares(t, overTCP, f.Client, web(portWeights), "a")
	waitServer(holder, "weights", "192.0.2.12:8005", "is leaving", func(s api.Server) bool { return s.Leaving && s.Connections == 1 })
	must(t, download.receive(size-1000))
	download.Close()
	waitKernel(t, holder.Host, "ip_vs", hex(netip.AddrPortFrom(f.b.IP4(), portWeights), ":"), false)

	t.Log("a configured 0 stays 0, and does not outlast the next reload")
	f.reload(holder, "weight = 3", "weight = 0")
	expectShares(t, overTCP, f.Client, web(portWeights), "b")
	f.reload(holder)
	expectShares(t, overTCP, f.Client, web(portWeights), "a", "a", "a", "b")
}

func (f *farm) runtimeServers(t *testing.T, holder *lab.Node) {
	const prefix = "/vipd/default/server/runtime/"
	other := f.Others(holder)[0]
	expectShares(t, overTCP, f.Client, web(portRuntime), "a") // the backup

	other.MustCtl("server", "add", "runtime", "192.0.2.12")
	expectShares(t, overTCP, f.Client, web(portRuntime), "b")
	lasting := open(t, f.Client, web(portRuntime))
	other.MustCtl("server", "remove", "runtime", "192.0.2.12:8010")
	expectShares(t, overTCP, f.Client, web(portRuntime), "a")
	must(t, lasting.works())

	f.Etcd.MustCtl("put", prefix+"192.0.2.13:8010", "{")
	lease := strings.Fields(f.Etcd.MustCtl("lease", "grant", "600"))[1]
	f.Etcd.MustCtl("put", "--lease", lease, prefix+"192.0.2.12:8010", `{"v": 1}`)
	expectShares(t, overTCP, f.Client, web(portRuntime), "b")
	f.Etcd.MustCtl("lease", "revoke", lease)
	expectShares(t, overTCP, f.Client, web(portRuntime), "a")
}

func (f *farm) drift(t *testing.T, holder *lab.Node) {
	holder.Run("sh", "-ec", `
		ipvsadm -A -t 192.0.2.100:9000 -s rr
		ipvsadm -a -t 192.0.2.100:9000 -r 192.0.2.11:9000 -g -w 7
		ipvsadm -D -t 192.0.2.100:8003
		ipvsadm -e -t 192.0.2.100:8005 -r 192.0.2.11:8005 -m -w 1
		nft flush ruleset`)
	expectShares(t, overTCP, f.Client, web(portDirect), "a", "b")
	expectShares(t, overTCP, f.Client, web(portWeights), "a", "a", "a", "b")
	if got := holder.Run("ipvsadm", "-Sn"); !strings.Contains(got, "-a -t 192.0.2.100:9000 -r 192.0.2.11:9000 -g -w 7") {
		t.Errorf("the other program's service was touched:\n%s", got)
	}
}

func (f *farm) nodesAsServers(t *testing.T, _ *lab.Node) {
	everyNode := func() {
		t.Helper()
		expectShares(t, overTCP, f.Client, nodes(portNodesDirect), "lb1", "lb2", "lb3")
		expectShares(t, overTCP, f.Client, nodes(443), "lb1", "lb2", "lb3")
	}
	watch := f.Client.Watch(nodes(0).Addr()) // no standby may answer ARP
	defer watch.Stop()
	holder := f.Node(watch.WaitHolder())
	everyNode()
	expectShares(t, overTCP, holder.Host, nodes(443), "lb1", "lb2", "lb3") // as a kubelet would

	next, third := f.Others(holder)[0], f.Others(holder)[1]
	var lasting []*session
	for _, n := range f.Nodes {
		lasting = append(lasting, open(t, f.Client, nodes(portNodesDirect), n.Name))
	}
	waitSynced(t, next, lasting...)
	holder.MustCtl("move", "nodes", next.Name)
	watch.WaitFor(next.Name)
	everyNode()
	for _, s := range lasting {
		must(t, s.works())
	}

	third.MustCtl("drain")
	expectShares(t, overTCP, f.Client, nodes(portNodesDirect), holder.Name, next.Name)
	third.MustCtl("resume")
	everyNode()
}

// waitSynced waits until a standby knows of the connections.
func waitSynced(t *testing.T, standby *lab.Node, sessions ...*session) {
	t.Helper()
	for _, s := range sessions {
		must(t, s.works()) // the kernel syncs a connection at its third packet
		must(t, s.works())
	}
	for _, s := range sessions {
		waitKernel(t, standby.Host, "ip_vs_conn", hex(s.LocalAddr().(*net.TCPAddr).AddrPort(), " "), true)
	}
}

func (f *farm) move(t *testing.T, _ *lab.Node) {
	holder := f.Settle("web")
	next := f.Others(holder)[0]
	sessions := map[string]*session{}
	for mode, port := range modes {
		sessions[mode] = open(t, f.Client, web(port))
	}
	waitSynced(t, next, slices.Collect(maps.Values(sessions))...)
	// A new client: a standby never corrects its record of one that has changed servers.
	newcomer := f.LAN.Host("newcomer", 249)
	stuck := open(t, newcomer, web(portSticky))
	stuckTo := map[string]*server{"a": f.a, "b": f.b}[stuck.server]
	must(t, stuck.works())
	waitKernel(t, next.Host, "ip_vs_conn", strings.Join([]string{
		hex(netip.AddrPortFrom(newcomer.IP4(), 0), " "), hex(web(portSticky), " "), hex(netip.AddrPortFrom(stuckTo.IP4(), portSticky), " "),
	}, " "), true)
	holder.MustCtl("server", "add", "runtime", "192.0.2.12")

	holder.MustCtl("move", "web", next.Name)
	lab.Eventually(t, "the client has followed the VIP", func() error {
		s, err := connect(f.Client, web(portFullNAT))
		if err != nil {
			return err
		}
		if s.Close(); s.seenAs != next.IP4().String() {
			return fmt.Errorf("it came through %s", s.seenAs)
		}
		return nil
	})
	for mode, s := range sessions {
		// With full NAT, the server knows the connection by the old holder's address.
		if err := s.works(); (err == nil) != (mode != "fullnat") {
			t.Errorf("%s after the move: %v", mode, err)
		}
	}
	expectShares(t, overTCP, newcomer, web(portSticky), stuck.server)
	expectShares(t, overTCP, f.Client, web(portRuntime), "b")
}
