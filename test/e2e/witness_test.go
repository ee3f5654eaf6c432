package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

const (
	peerPort = 9475
	// Tests that expect no loss at all use a failover that a busy machine can keep to.
	calmFailover = 2 * time.Second
	calmTTL      = 4 * time.Second
)

// newCalmCluster returns a running cluster and its holder.
func newCalmCluster(t *testing.T, options lab.ClusterOptions) (*webCluster, *lab.Node) {
	t.Helper()
	if options.EtcdKeys == "" {
		options.EtcdKeys = fmt.Sprintf("ttl = %q", calmTTL)
	}
	c := newWebCluster(t, options, fmt.Sprintf("failover = %q", calmFailover), "")
	c.Up()
	return c, c.settle()
}

// expectNothing lets d pass, and fails if the client has lost a probe or seen a move since settle.
func (c *webCluster) expectNothing(d time.Duration) {
	c.t.Helper()
	time.Sleep(d)
	for _, w := range c.watches {
		w.ExpectUndisturbed()
	}
}

func awaitWitnesses(holder *lab.Node, witnesses ...*lab.Node) {
	var want []string
	for _, n := range witnesses {
		want = append(want, n.Name)
	}
	holder.WaitVIP("web", fmt.Sprint("the witnesses to be ", want), func(v api.VIP) bool { return slices.Equal(v.Witnesses, want) })
}

func TestHolderOutlivesItsWitnesses(t *testing.T) {
	t.Parallel()
	c, holder := newCalmCluster(t, lab.ClusterOptions{})
	a, b := c.Others(holder)[0], c.Others(holder)[1]
	for _, way := range [][2]*lab.Node{{holder, a}, {a, holder}} {
		heal := c.CutOneWay(way[0].Host, way[1].Host)
		awaitWitnesses(holder, b)
		c.expectNothing(calmFailover)
		heal()
		awaitWitnesses(holder, a, b)
	}
	for _, end := range []func(*lab.Node){func(n *lab.Node) { n.Daemon.Stop() }, func(n *lab.Node) { n.PowerOff() }} {
		c.Up()
		awaitWitnesses(holder, a, b)
		end(a)
		awaitWitnesses(holder, b)
		end(b)
		awaitWitnesses(holder)
		c.expectNothing(calmFailover)
	}
}

func TestRollingRestart(t *testing.T) {
	t.Parallel()
	c, _ := newCalmCluster(t, lab.ClusterOptions{})
	for _, n := range slices.Concat(c.Nodes, c.Nodes) {
		if code := n.Daemon.Stop(); code != 0 {
			t.Errorf("%s exited with %d", n, code)
		}
		n.Up()
		c.settle()
	}
	history := c.Nodes[0].MustCtl("history", "web")
	if !strings.Contains(history, "stopped") || strings.Contains(history, "silent") || strings.Contains(history, "session") {
		t.Errorf("every move should be a handover:\n%s", history)
	}
}

// A restart must not wait for its own old lease, which here would outlast the test's patience.
func TestRestartWithinTheTTL(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 1, EtcdKeys: `ttl = "5m"`, Config: "[vip.web]\naddresses = [\"192.0.2.100\"]\n"})
	n := c.Nodes[0]
	n.Up()
	first := n.WaitVIP("web", "a seat", func(v api.VIP) bool { return v.State == api.Waiting })
	n.Daemon.Kill()
	n.Up()
	n.WaitVIP("web", "the new life to take the seat", func(v api.VIP) bool { return v.State == api.Waiting && v.Term > first.Term })
}

func TestBlockedPeerPort(t *testing.T) {
	t.Parallel()
	c := newWebCluster(t, lab.ClusterOptions{}, "", "")
	for _, n := range c.Nodes {
		c.CutPort(peerPort, n.Host)
	}
	c.Up()
	holder := c.Node(c.watches[0].WaitHolder())
	holder.WaitWarning("peer-port-blocked")
	awaitWitnesses(holder)
	holder.Daemon.Kill()
	c.awaitMove(holder, "session-lost")
}

func TestOneNodeReturnsAfterAPowerCut(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"holder", "witness"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			c := newWebCluster(t, lab.ClusterOptions{}, "", "")
			c.Up()
			survivor := c.settle()
			if role == "witness" {
				survivor = c.Others(survivor)[0]
			}
			lab.PowerOff(append(lab.HostsOf(c.Nodes...), c.Etcd.Hosts()...)...)
			c.watches[0].WaitSilence()
			c.Etcd.Up()
			survivor.Up()
			c.settle()
		})
	}
}

func TestForcedTakeover(t *testing.T) {
	t.Parallel()
	for _, etcd := range []string{"up", "down"} {
		t.Run("etcd "+etcd, func(t *testing.T) {
			t.Parallel()
			c, holder := newCalmCluster(t, lab.ClusterOptions{Nodes: 2})
			late := c.AddNode()
			c.CutPort(peerPort, late.Host) // so that it is no witness
			late.Up()
			late.WaitStatus("etcd", func(s *api.Status) error { return reachable(s, true) })
			if r := late.Ctl("takeover", "--force", "web"); r.Code != 1 || !strings.Contains(r.Stderr, "alive") {
				t.Errorf("a live holder must be spared: %v", r)
			}
			lab.PowerOff(holder.Host, c.Nodes[0].Host, c.Nodes[1].Host)
			late.WaitWarning("stranded")
			if etcd == "down" {
				c.Etcd.Kill()
				late.WaitStatus("the outage", func(s *api.Status) error { return reachable(s, false) })
			}
			expectCtl(t, late, 0, "takeover --force web --json", `"changed": true`)
			c.watches[0].WaitFor(late.Name)
			c.Etcd.Up()
			late.WaitVIP("web", "etcd to agree", func(v api.VIP) bool { return v.Cause == "forced" && strings.HasPrefix(v.Reason, "holds it") })
		})
	}
}

func TestForcedTakeoverFreesAnAbandonedSeat(t *testing.T) {
	t.Parallel()
	c, _ := newCalmCluster(t, lab.ClusterOptions{Nodes: 2})
	late := c.AddNode()
	late.Configure(c.TOML(""))
	c.CutPort(peerPort, late.Host) // so that it is no witness
	late.Up()
	late.WaitStatus("etcd", func(s *api.Status) error { return reachable(s, true) })
	lab.PowerOff(c.Nodes[0].Host, c.Nodes[1].Host)
	lab.Eventually(t, "the seat to be freed", func() error {
		if r := late.Ctl("takeover", "--force", "web"); r.Code != 0 || !strings.Contains(r.Stdout, "web is not served") {
			return fmt.Errorf("%v", r)
		}
		return nil
	})
}

func reachable(s *api.Status, want bool) error {
	if s.Etcd.Reachable != want {
		return fmt.Errorf("etcd is %+v", s.Etcd)
	}
	return nil
}

func TestWithoutQuorum(t *testing.T) {
	t.Parallel()
	kept := lab.NetA.IP4(101)
	c := newWebCluster(t, lab.ClusterOptions{}, fmt.Sprintf("failover = %q", calmFailover),
		fmt.Sprintf("nodes = [\"lb1\"]\n[vip.kept]\naddresses = [%q]\nnodes = [\"lb1\"]\nwithout_quorum = \"keep\"", kept))
	c.Up()
	holder, w := c.settle(), c.Client.Watch(kept)
	w.WaitFor(holder.Name)
	heal := c.Cut(holder.Host, append(lab.HostsOf(c.Others(holder)...), c.Etcd.Hosts()...)...)
	c.watches[0].WaitSilence()
	holder.WaitVIP("web", "status to say why", func(v api.VIP) bool { return v.State == api.Waiting && strings.Contains(v.Reason, "no quorum") })
	time.Sleep(calmFailover)
	w.ExpectUndisturbed()
	heal()
	c.settle()
}

func TestSecondHostWithALiveName(t *testing.T) {
	t.Parallel()
	c, holder := newCalmCluster(t, lab.ClusterOptions{Nodes: 2})
	twin := c.AddNode()
	twin.WriteFile("twin.toml", fmt.Sprintf("node = %q\ncontrol_socket = %q\nstate_dir = %q\n%s", holder.Name, twin.Socket(), twin.Path("state"),
		c.TOML(fmt.Sprintf("[vip.web]\naddresses = [%q]\n", webAddresses[0]))))
	p := twin.Start(lab.Binary(t, "vipd"), "run", "--config", twin.Path("twin.toml"))
	if code := p.Wait(); code != 1 || !strings.Contains(p.Output(), fmt.Sprintf("(%v) already has the node name %q", holder.IP4(), holder.Name)) {
		t.Errorf("exit status %d:\n%s", code, p.Output())
	}
	c.expectNothing(0)
}

func TestFloodOnThePeerPort(t *testing.T) {
	t.Parallel()
	c, holder := newCalmCluster(t, lab.ClusterOptions{})
	junk := make([]byte, 1400)
	_, _ = rand.Read(junk)
	copy(junk, "vp\x01")
	for _, n := range c.Nodes {
		conn, err := c.Client.Dial(context.Background(), "udp", netip.AddrPortFrom(n.IP4(), peerPort).String())
		if err != nil {
			t.Fatal(err)
		}
		// Enough to fill the socket many times over, were it let in.
		const packets = 100_000
		for i := range packets {
			_, _ = conn.Write(junk[:[]int{64, 1, len(junk)}[i%3]])
		}
		_ = conn.Close()
		n.WaitStatus("the count", func(s *api.Status) error {
			if s.Counters.RejectedPackets["foreign"] < packets/2 {
				return fmt.Errorf("counted %v", s.Counters.RejectedPackets)
			}
			return nil
		})
	}
	c.expectNothing(0)
	awaitWitnesses(holder, c.Others(holder)...)
}
