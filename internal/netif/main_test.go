package netif

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/test/lab"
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

// A bench is a host under test and a client:
//
//	host .1 ──── client .50
type bench struct {
	t testing.TB
	*lab.Lab
	lan          *lab.Segment
	host, client *lab.Host
}

func newBench(t testing.TB) *bench {
	l := lab.New(t)
	lan := l.Segment(lab.NetA)
	return &bench{t, l, lan, lan.Host("host", 1), lan.Host("client", 50)}
}

// in makes something on a thread that is in h.
func in[T any](h *lab.Host, open func() (T, error)) (made T) {
	h.Must(func() (err error) {
		made, err = open()
		return err
	})
	return made
}

// start runs a part until stop is called or the test ends.
func start(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func (b *bench) fence() *Fence {
	f := in(b.host, func() (*Fence, error) { return OpenFence(quiet) })
	b.t.Cleanup(func() { _ = f.Close() })
	return f
}

// ownerlessFence is the fence as it is before Linux 6.9.
func (b *bench) ownerlessFence() *Fence {
	f := b.fence()
	f.nft.Ownerless, f.broken = true, true
	b.sync(f)
	return f
}

// die closes a fence's sockets, as the end of its process would.
func die(f *Fence) { _, _, _ = f.events.Close(), f.route.Close(), f.nft.Socket.Close() }

func (b *bench) sync(f *Fence, holds ...Hold) {
	b.t.Helper()
	if err := f.Sync(holds); err != nil {
		b.t.Fatal(err)
	}
}

func holdAll(addrs []netip.Addr, until clock.Instant) (holds []Hold) {
	for _, addr := range addrs {
		holds = append(holds, Hold{addr, until})
	}
	return holds
}

func after(d time.Duration) clock.Instant { return clock.Now().Add(d) }

func sleepUntil(t clock.Instant) { time.Sleep(t.Sub(clock.Now())) }

func single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// many returns n IPv6 addresses, the family with room for them.
func many(n int) (addrs []netip.Addr) {
	for addr := netip.MustParseAddr("2001:db8::1:0"); len(addrs) < n; addr = addr.Next() {
		addrs = append(addrs, addr)
	}
	return addrs
}

func (b *bench) udp(h *lab.Host, local netip.AddrPort) *net.UDPConn {
	c := in(h, func() (*net.UDPConn, error) { return net.ListenUDP("udp", net.UDPAddrFromAddrPort(local)) })
	b.t.Cleanup(func() { _ = c.Close() })
	return c
}

func portOf(c *net.UDPConn) uint16 { return c.LocalAddr().(*net.UDPAddr).AddrPort().Port() }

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
	p := &path{bench: b, atHost: b.udp(b.host, netip.AddrPort{}), atClient: b.udp(b.client, netip.AddrPort{}), fromVIP: map[netip.Addr]*net.UDPConn{}}
	pin := func(h *lab.Host, addr netip.Addr, owner *lab.Host) {
		h.Run("ip", "neigh", "replace", addr.String(), "lladdr", owner.Eth0().MAC.String(), "dev", "eth0")
	}
	pin(b.host, b.client.IP4(), b.client)
	pin(b.host, b.client.IP6(), b.client)
	pin(b.client, b.host.IP4(), b.host)
	for _, vip := range vips {
		b.host.Eth0().AddAddress(single(vip))
		pin(b.client, vip, b.host)
		p.fromVIP[vip] = b.udp(b.host, netip.AddrPortFrom(vip, 0))
	}
	for _, vip := range vips {
		lab.Eventually(b.t, "the address works", func() error { return is(p.in(vip) && p.out(vip), "no datagram") })
	}
	return p
}

func (p *path) in(vip netip.Addr) bool {
	return p.arrives(p.atClient, vip, p.atClient, p.host.IP4(), p.atHost)
}

func (p *path) out(vip netip.Addr) bool {
	to := p.client.IP4()
	if vip.Is6() {
		to = p.client.IP6()
	}
	return p.arrives(p.fromVIP[vip], to, p.atHost, p.client.IP4(), p.atClient)
}

func (p *path) local(vip netip.Addr) bool {
	return p.arrives(p.atHost, vip, p.atHost, p.host.IP4(), p.atHost)
}

func (p *path) arrives(from *net.UDPConn, to netip.Addr, markFrom *net.UDPConn, markTo netip.Addr, at *net.UDPConn) (arrived bool) {
	p.count++
	probe, mark := fmt.Sprint("probe", p.count), fmt.Sprint("mark", p.count)
	_, _ = from.WriteToUDPAddrPort([]byte(probe), netip.AddrPortFrom(to, portOf(at))) // the fence may refuse it
	_, err := markFrom.WriteToUDPAddrPort([]byte(mark), netip.AddrPortFrom(markTo, portOf(at)))
	err = errors.Join(err, at.SetReadDeadline(time.Now().Add(lab.Patience)))
	for b := make([]byte, 64); err == nil; {
		var n int
		if n, err = at.Read(b); string(b[:max(n, 0)]) == mark {
			return arrived
		}
		arrived = arrived || string(b[:max(n, 0)]) == probe
	}
	p.t.Fatalf("between the hosts' own addresses: %v", err)
	return false
}

func (p *path) expectShut(when string, addrs ...netip.Addr) {
	p.t.Helper()
	for _, vip := range addrs {
		if in, out, local := p.in(vip), p.out(vip), p.local(vip); in || out || local {
			p.t.Errorf("%s, %s lets through: in %t, out %t, local %t", when, vip, in, out, local)
		}
	}
}

func (p *path) expectOpen(when string, addrs ...netip.Addr) {
	p.t.Helper()
	for _, vip := range addrs {
		lab.Eventually(p.t, when+", "+vip.String()+" is open", func() error { return is(p.in(vip) && p.out(vip) && p.local(vip), "shut") })
	}
}

func is(ok bool, otherwise string) error {
	if ok {
		return nil
	}
	return errors.New(otherwise)
}

func (b *bench) ruleset() string { return b.host.Run("nft", "list", "ruleset") }

func (b *bench) expectContains(text string, parts ...string) {
	b.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
