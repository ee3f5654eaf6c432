//go:build system

package wireguard

import (
	"crypto/ecdh"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

func TestMain(m *testing.M) {
	lab.Enter()
	// Loading these on demand would stall an emulated kernel while the daemons' timers run.
	_ = exec.Command("modprobe", "-qa", "wireguard", "nft_fib_inet").Run()
	m.Run()
}

var outer, inner = lab.NetA.IP4(100), lab.NetC.IP4(1)

// site is the recipe's cluster and its peer.
//
//	lb1 .1   lb2 .2   etcd     .254 router .254   peer .9
//	  └────────┴──NetA──┴────────┘        └──NetB──┘
type site struct {
	*lab.Cluster
	t            *testing.T
	router, peer *lab.Host
	through      *lab.Watch // the peer's view, through the tunnel
}

func newSite(t *testing.T) *site {
	l := lab.New(t)
	l.Pace = lab.Pace{Probe: 250 * time.Millisecond, Solicit: 250 * time.Millisecond}
	lan, far := l.Segment(lab.NetA), l.Segment(lab.NetB)
	s := &site{Cluster: &lab.Cluster{Lab: l}, t: t, router: l.Router("router", 254, lan, far), peer: far.Host("peer", 9)}
	s.peer.Gateway(s.router)
	etcd := lan.Etcd(lab.EtcdOptions{})
	keys := strings.NewReplacer(append(keyPair(t, "CLUSTER"), keyPair(t, "PEER")...)...)
	block := func(heading, language string) string {
		return keys.Replace(lab.Recipe(t, heading, language))
	}
	for i := 1; i <= 2; i++ {
		h := lan.Host(fmt.Sprint("lb", i), i)
		h.Gateway(s.router)
		file := func(language string) string {
			return strings.ReplaceAll(block("A WireGuard tunnel", language), "/etc/vipd", h.Dir)
		}
		h.WriteFile("tunnel", file("sh"))
		h.WriteFile("wg0.conf", file("ini"))
		h.WriteFile("wg0.nft", file("nft"))
		// An emulated machine needs long timers, and is too slow for three nodes with embedded etcd.
		_, tables, _ := strings.Cut(file("toml"), "\n\n")
		s.Nodes = append(s.Nodes, h.Node("failover = \"10s\"\n"+tables+"hook_timeout = \"1m\"\n"+etcd.TOML()+"ttl = \"20s\"\n"))
	}
	s.peer.Run("wg-quick", "up", s.peer.WriteFile("wg0.conf", block("The peer", "ini")))
	s.Up()
	s.router.Watch(outer) // for two holders
	s.through = s.peer.Watch(inner)
	return s
}

// keyPair returns the recipe's two placeholders for an owner, each followed by its key.
func keyPair(t *testing.T, owner string) []string {
	key, err := ecdh.X25519().GenerateKey(rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	encode := base64.StdEncoding.EncodeToString
	return []string{owner + "_PRIVATE_KEY", encode(key.Bytes()), owner + "_PUBLIC_KEY", encode(key.PublicKey().Bytes())}
}

// settle waits until the peer reaches the holder, and no other node has a tunnel.
func (s *site) settle() *lab.Node {
	s.t.Helper()
	holder := s.Settle("tunnel")
	s.through.WaitFor(holder.Name)
	for _, n := range s.Others(holder) {
		lab.Eventually(s.t, "no tunnel on "+n.Name, func() error { return lacks(n, inner) })
	}
	return holder
}

func lacks(n *lab.Node, address netip.Addr) error {
	if n.HasAddress(address) {
		return fmt.Errorf("it has %s", address)
	}
	return nil
}

// abandon stops the holder's vipd so that its tunnel stays up, and has that
// tunnel send until after the VIP's address has expired there. Nothing may leave the host.
func (s *site) abandon(old *lab.Node, signal syscall.Signal) (pings *lab.Process) {
	s.t.Helper()
	old.Daemon.Signal(signal)
	pings = old.Start("ping", "-O", "-i", "0.5", "-w", "300", "203.0.113.2")
	next := s.through.WaitMove(old.Name)
	s.router.Run("nft", fmt.Sprintf(`table ip %s { chain in { type filter hook prerouting priority 0; ether saddr %s udp dport 51820 counter; }; }`,
		old.Name, old.Eth0().MAC))
	lab.Eventually(s.t, "the VIP to expire on "+old.Name, func() error { return lacks(old, outer) })
	before := strings.Count(pings.Output(), "\n")
	lab.Eventually(s.t, "five more pings", func() error {
		if strings.Count(pings.Output(), "\n") < before+5 {
			return errors.New(pings.Output())
		}
		return nil
	})
	if !old.HasAddress(inner) {
		s.t.Fatalf("%s has no tunnel left, so this shows nothing", old)
	}
	if counted := s.router.Run("nft", "list table ip "+old.Name); !strings.Contains(counted, "packets 0 ") {
		s.t.Errorf("the tunnel of %s still sends:\n%s", old, counted)
	}
	s.router.Run("nft", "delete table ip "+old.Name)
	s.through.WaitFor(next)
	if err := s.peerTalksTo(outer); err != nil {
		s.t.Error(err)
	}
	return pings
}

func (s *site) peerTalksTo(address netip.Addr) error {
	if got := s.peer.Run("wg", "show", "wg0", "endpoints"); !strings.Contains(got, "\t"+address.String()+":") {
		return fmt.Errorf("the peer talks to %s", got)
	}
	return nil
}

func TestThePeerFollowsTheHolder(t *testing.T) {
	s := newSite(t)
	holder := s.settle()

	t.Log("the peer starts again, and must open the tunnel itself")
	s.through.Stop()
	s.peer.Run("wg-quick", "down", s.peer.Path("wg0.conf"))
	s.peer.Run("wg-quick", "up", s.peer.Path("wg0.conf"))
	s.through = s.peer.Watch(inner)
	s.through.WaitFor(holder.Name)

	t.Log("a move")
	holder.MustCtl("move", "tunnel")
	s.through.WaitMove(holder.Name)
	holder = s.settle()

	t.Log("a power loss")
	holder.PowerOff()
	s.through.WaitMove(holder.Name)
	s.Up()
	holder = s.settle()

	t.Log("a freeze")
	s.abandon(holder, syscall.SIGSTOP).Kill()
	holder.Daemon.Signal(syscall.SIGCONT)
	s.Up()
	holder = s.settle()

	t.Log("kill -9, with nothing to clear up after it")
	s.abandon(holder, syscall.SIGKILL)

	t.Log("without the recipe's rules, that tunnel would take the peer")
	holder.Run("nft", "delete table inet wg0")
	lab.Eventually(t, "the peer to turn to "+holder.Name, func() error { return s.peerTalksTo(holder.IP4()) })

	t.Log("the next start takes it down")
	s.Up()
	s.settle()
}
