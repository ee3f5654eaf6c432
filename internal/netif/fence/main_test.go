package fence

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/google/nftables"
	arplib "github.com/mdlayher/arp"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/announce/arp"
	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/test/lab"
	"github.com/vipd-project/vipd/test/netiftest"
)

func TestMain(m *testing.M) {
	lab.Enter()
	m.Run()
}

var (
	vip4, vip6 = lab.NetA.IP4(100), lab.NetA.IP6(100)
	vips       = []netip.Addr{vip4, vip6}
	quiet      = slog.New(slog.DiscardHandler)
)

type bench struct{ *netiftest.Bench }

func newBench(t testing.TB) *bench { return &bench{netiftest.NewBench(t)} }

// onTwoLinks returns a host that has one link-local address on both its links, and a client on the second.
func onTwoLinks(t *testing.T) (*bench, *lab.Host, netip.Addr) {
	t.Helper()
	l := lab.New(t)
	one, two := l.Segment(lab.NetA), l.Segment(lab.NetB)
	b := &bench{&netiftest.Bench{T: t, LAN: one, Host: l.Router("host", 1, one, two), Client: one.Host("client", 50)}}
	for _, link := range []string{"eth0", "eth1"} {
		b.Host.Run("ip", "address", "add", "fe80::1/64", "dev", link, "nodad")
	}
	return b, two.Host("other", 60), netip.MustParseAddr("fe80::1")
}

func (b *bench) fence() *Fence {
	f := netiftest.In(b.Host, func() (*Fence, error) { return Open(quiet) })
	b.T.Cleanup(func() { _ = f.Close() })
	return f
}

func (b *bench) generation() uint32 {
	n := netiftest.In(b.Host, kernel.OpenNFT)
	defer n.Close()
	return netiftest.In(b.Host, n.Generation)
}

// die closes a fence's sockets, as the end of its process would.
func die(f *Fence) { _, _, _ = f.control.Close(), f.route.Close(), f.nft.Socket.Close() }

func (b *bench) sync(f *Fence, holds ...Hold) {
	b.T.Helper()
	for more := true; more; more = f.Behind() {
		if err := f.Sync(holds); err != nil {
			b.T.Fatal(err)
		}
	}
}

func holdAll(addrs []netip.Addr, until clock.Instant) (holds []Hold) {
	for _, addr := range addrs {
		holds = append(holds, Hold{Addr: addr, Until: until})
	}
	return holds
}

func after(d time.Duration) clock.Instant { return clock.Now().Add(d) }

func sleepUntil(t clock.Instant) { time.Sleep(t.Sub(clock.Now())) }

// A path tells whether single datagrams to or from the VIPs get through. It
// needs no ARP, and no timeout: a datagram between the hosts' own addresses
// follows each, and shows when it would have come.
type path struct {
	*bench
	atHost, atClient *net.UDPConn
	fromVIP          map[netip.Addr]*net.UDPConn
	count            int
}

// newPath plumbs the VIPs as an administrator would.
func newPath(b *bench) *path {
	p := &path{bench: b, atHost: b.UDP(b.Host, netip.AddrPort{}), atClient: b.UDP(b.Client, netip.AddrPort{}), fromVIP: map[netip.Addr]*net.UDPConn{}}
	pin := func(h *lab.Host, addr netip.Addr, owner *lab.Host) {
		h.Run("ip", "neigh", "replace", addr.String(), "lladdr", owner.Eth0().MAC.String(), "dev", "eth0")
	}
	pin(b.Host, b.Client.IP4(), b.Client)
	pin(b.Host, b.Client.IP6(), b.Client)
	pin(b.Client, b.Host.IP4(), b.Host)
	for _, vip := range vips {
		b.Host.Eth0().AddAddress(netiftest.Single(vip))
		pin(b.Client, vip, b.Host)
		p.fromVIP[vip] = b.UDP(b.Host, netip.AddrPortFrom(vip, 0))
	}
	for _, vip := range vips {
		lab.Eventually(b.T, "the address works", func() error { return netiftest.Is(p.in(vip) && p.out(vip), "no datagram") })
	}
	return p
}

func (p *path) in(vip netip.Addr) bool {
	return p.arrives(p.atClient, vip, p.atClient, p.Host.IP4(), p.atHost)
}

func (p *path) out(vip netip.Addr) bool {
	to := p.Client.IP4()
	if vip.Is6() {
		to = p.Client.IP6()
	}
	return p.arrives(p.fromVIP[vip], to, p.atHost, p.Client.IP4(), p.atClient)
}

func (p *path) local(vip netip.Addr) bool {
	return p.arrives(p.atHost, vip, p.atHost, p.Host.IP4(), p.atHost)
}

func (p *path) arrives(from *net.UDPConn, to netip.Addr, markFrom *net.UDPConn, markTo netip.Addr, at *net.UDPConn) (arrived bool) {
	p.count++
	probe, mark := fmt.Sprint("probe", p.count), fmt.Sprint("mark", p.count)
	_, _ = from.WriteToUDPAddrPort([]byte(probe), netip.AddrPortFrom(to, netiftest.PortOf(at))) // the fence may refuse it
	_, err := markFrom.WriteToUDPAddrPort([]byte(mark), netip.AddrPortFrom(markTo, netiftest.PortOf(at)))
	err = errors.Join(err, at.SetReadDeadline(time.Now().Add(lab.Patience)))
	for b := make([]byte, 64); err == nil; {
		var n int
		if n, err = at.Read(b); string(b[:max(n, 0)]) == mark {
			return arrived
		}
		arrived = arrived || string(b[:max(n, 0)]) == probe
	}
	p.T.Fatalf("between the hosts' own addresses: %v", err)
	return false
}

func (p *path) expectShut(when string, addrs ...netip.Addr) {
	p.T.Helper()
	for _, vip := range addrs {
		if in, out, local := p.in(vip), p.out(vip), p.local(vip); in || out || local {
			p.T.Errorf("%s, %s lets through: in %t, out %t, local %t", when, vip, in, out, local)
		}
	}
}

func (p *path) expectOpen(when string, addrs ...netip.Addr) {
	p.T.Helper()
	for _, vip := range addrs {
		lab.Eventually(p.T, when+", "+vip.String()+" is open", func() error { return netiftest.Is(p.in(vip) && p.out(vip) && p.local(vip), "shut") })
	}
}

func cleanup() error { return Cleanup(quiet) }

// answers reports whether addr answers ARP or neighbour discovery on the client's link.
func answers(client *lab.Host, addr netip.Addr) bool {
	return len(netiftest.In(client, func() (map[netip.Addr]net.HardwareAddr, error) {
		return arp.Probe(context.Background(), []announce.Address{{Addr: addr, Link: "eth0"}})
	})) > 0
}

// expectNoARP has the client ask for the VIP, and then for the host's own address, whose answer shows when the first would have come.
func (p *path) expectNoARP(when string) {
	p.T.Helper()
	conn := netiftest.In(p.Client, func() (*arplib.Client, error) {
		link, err := net.InterfaceByName("eth0")
		if err != nil {
			return nil, err
		}
		return arplib.Dial(link)
	})
	defer conn.Close()
	err := errors.Join(conn.SetDeadline(time.Now().Add(lab.Patience)), conn.Request(vip4), conn.Request(p.Host.IP4()))
	for err == nil {
		var packet *arplib.Packet
		if packet, _, err = conn.Read(); err != nil || packet.Operation != arplib.OperationReply {
			continue
		}
		if packet.SenderIP != vip4 {
			return
		}
		p.T.Errorf("%s, %s answers ARP", when, vip4)
	}
	p.T.Fatal(err)
}

// turn returns how many commands the fence's table for IP has obeyed.
func (b *bench) turn(f *Fence) int {
	elements, err := f.nft.Elements(&nftables.Set{Table: f.rules.tables[0].Table, Name: "turn"})
	if err != nil || len(elements) != 1 {
		b.T.Fatalf("the turn is %v: %v", elements, err)
	}
	return int(binary.BigEndian.Uint32(elements[0].Key))
}
