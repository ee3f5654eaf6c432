package netif

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/test/lab"

	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// plumbing is a running Addresses, waited on only through its changed callback.
type plumbed struct {
	*Addresses
	t    testing.TB
	news wake.Signal
	stop func()
}

func (b *bench) plumbed() *plumbed {
	p := &plumbed{t: b.t, news: wake.NewSignal()}
	p.Addresses = in(b.host, func() (*Addresses, error) { return OpenAddresses(quiet, func() { p.news.Send() }) })
	p.stop = start(b.t, p.Run)
	return p
}

func (p *plumbed) wait(what string, done func(plumbing.Snapshot) bool) {
	p.t.Helper()
	for limit := time.After(lab.Patience); !done(p.Snapshot()); {
		select {
		case <-p.news:
		case <-limit:
			p.t.Fatalf("gave up waiting until %s: %+v", what, p.Snapshot())
		}
	}
}

func (p *plumbed) place(want ...plumbing.Address) {
	p.t.Helper()
	p.Set(want)
	p.wait("exactly the list is placed", func(s plumbing.Snapshot) bool {
		for _, a := range want {
			if !s.Of(a).Placed {
				return false
			}
		}
		return len(s.Wanted) == len(want)
	})
}

func onEth0(prefix string) plumbing.Address {
	return plumbing.Address{Prefix: netip.MustParsePrefix(prefix), Link: "eth0"}
}

func onEth0All(addrs []netip.Addr) (list []plumbing.Address) {
	for _, addr := range addrs {
		list = append(list, plumbing.Address{Prefix: single(addr), Link: "eth0"})
	}
	return list
}

func (b *bench) expectAddresses(present bool, addrs ...netip.Addr) {
	b.t.Helper()
	for _, addr := range addrs {
		if b.host.HasAddress(addr) != present {
			b.t.Errorf("%s: present is %t, want %t", addr, !present, present)
		}
	}
}

func (b *bench) sourceTowards(to netip.Addr) string {
	_, rest, _ := strings.Cut(b.host.Run("ip", "route", "get", to.String()), " src ")
	source, _, _ := strings.Cut(rest, " ")
	return source
}

func TestAddressesComeAndGoAndLeaveTheHostAsItWas(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.host.Sysctl("net.ipv6.conf.eth0.accept_dad", "1")
	b.client.Eth0().AddAddress(netip.MustParsePrefix("2001:db8::101/128")) // would fail duplicate detection
	routes := func() string { return b.host.Run("ip", "-4", "route") + b.host.Run("ip", "-6", "route") }
	before := routes()
	p := b.plumbed()
	p.place(onEth0("192.0.2.100/32"), onEth0("192.0.2.101/24"), onEth0("192.0.2.49/28"),
		onEth0("2001:db8::100/128"), onEth0("2001:db8::101/64"), onEth0("2001:db8::51/120"))

	listed := b.host.Run("ip", "-o", "address", "show", "dev", "eth0", "scope", "global")
	if strings.Contains(listed, "tentative") || strings.Count(listed, "dynamic") != 6 {
		t.Errorf("want six usable addresses that expire:\n%s", listed)
	}
	for to, want := range map[netip.Addr]netip.Addr{b.client.IP4(): b.host.IP4(), b.client.IP6(): b.host.IP6()} {
		if got := b.sourceTowards(to); got != want.String() {
			t.Errorf("the source towards %s is %s", to, got)
		}
	}

	p.place(onEth0("192.0.2.100/24"), onEth0("2001:db8::100/64")) // the same addresses, with other lengths
	b.expectContains(b.host.Run("ip", "address"), "192.0.2.100/24", "2001:db8::100/64")
	b.expectAddresses(false, lab.NetA.IP4(101), lab.NetA.IP6(101))
	p.stop()
	b.expectAddresses(false, vips...)
	b.expectAddresses(true, b.host.IP4(), b.host.IP6())
	if now := routes(); now != before {
		t.Errorf("routes were\n%s\nand are\n%s", before, now)
	}
}

func TestRemovingTheFirstOfASubnetSparesTheRest(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.host.Sysctl("net.ipv4.conf.all.promote_secondaries", "0")
	b.host.Sysctl("net.ipv4.conf.eth0.promote_secondaries", "0")
	p := b.plumbed()
	first, second := onEth0("203.0.113.2/24"), onEth0("203.0.113.3/24")
	p.place(first, second)
	p.place(second)
	b.expectAddresses(true, second.Prefix.Addr())
	if n := p.Snapshot().Of(second).Restored; n != 0 {
		t.Errorf("the sibling had to be put back %d times", n)
	}
}

func TestTheHostsAddressIsTheSourceAgainAfterBeingAddedAnew(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.plumbed().place(onEth0("192.0.2.100/24"))
	b.host.Run("ip", "-batch", b.host.WriteFile("renew", "address del 192.0.2.1/24 dev eth0\naddress add 192.0.2.1/24 dev eth0\n"))
	lab.Eventually(t, "the VIP is second again", func() error {
		route := b.host.Try("ip", "route", "get", b.client.IP4().String())
		return is(strings.Contains(route.Stdout, "src 192.0.2.1 ") && b.host.HasAddress(vip4), route.String())
	})
}

func TestAddressesArePutBack(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	p, want := b.plumbed(), onEth0All(vips)
	p.place(want...)
	for name, fault := range map[string]func(){
		"a flush":    func() { b.host.Run("ip", "address", "flush", "dev", "eth0", "dynamic") },
		"a new link": b.host.Eth0().Recreate,
		"a new MAC":  func() { b.host.Run("ip", "link", "set", "eth0", "address", "02:00:00:00:00:99") },
		"down, up":   func() { b.host.Run("sh", "-c", "ip link set eth0 down; ip link set eth0 up") },
		"replugging": func() { b.host.Eth0().Unplug(); b.host.Eth0().Plug() },
	} {
		old := p.Snapshot()
		fault()
		for _, a := range want {
			p.wait("restored after "+name, func(s plumbing.Snapshot) bool { return s.Of(a).Placed && s.Of(a).Restored > old.Of(a).Restored })
			lab.Eventually(t, "present after "+name, func() error { return is(b.host.HasAddress(a.Prefix.Addr()), "absent") })
		}
	}
}

func TestFailuresAreNamedAndOtherPeoplesAddressesLeft(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.lan.Attach(b.host, 0)
	b.host.Sysctl("net.ipv6.conf.eth1.disable_ipv6", "1")
	p := b.plumbed()
	failures := map[plumbing.Address]string{
		onEth0("192.0.2.1/32"):                 "own addresses",
		onEth0("2001:db8::1/64"):               "own addresses",
		{Prefix: single(vip4), Link: "absent"}: "link absent does not exist",
		{Prefix: single(vip6), Link: "eth1"}:   "disable_ipv6",
	}
	var want []plumbing.Address
	for a := range failures {
		want = append(want, a)
	}
	p.Set(want)
	for a, text := range failures {
		p.wait("it has failed", func(s plumbing.Snapshot) bool { return s.Of(a).Err != nil })
		b.expectContains(p.Snapshot().Of(a).Err.Error(), text)
	}
	b.host.Sysctl("net.ipv6.conf.eth1.disable_ipv6", "0")
	p.wait("it is tried again", func(s plumbing.Snapshot) bool {
		return s.Of(plumbing.Address{Prefix: single(vip6), Link: "eth1"}).Placed
	})
	p.stop()
	b.expectContains(b.host.Run("ip", "-o", "address", "show", "dev", "eth0", "permanent"), "192.0.2.1/24", "2001:db8::1/64")
}

func TestAddressesAreRenewedBeforeTheyExpire(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	p := in(b.host, func() (*plumber, error) { return openPlumber(quiet) })
	defer p.close()
	want := onEth0All(append(many(2*kernel.BatchMessages), vip4))
	p.take(want)
	began := time.Now()
	p.work(began, func() {})
	due := p.nextDue()
	if life := lifetime(len(want)); due.Sub(began) < life/4 || due.Sub(began) > life/2 {
		t.Errorf("addresses that last %s are renewed after %s", life, due.Sub(began))
	}
	for _, addr := range []netip.Addr{many(1)[0], vip4} {
		b.host.Run("ip", "address", "change", single(addr).String(), "dev", "eth0", "metric", "9475", "valid_lft", "999", "preferred_lft", "0")
	}
	for !p.nextDue().After(due) {
		p.work(due, func() {})
	}
	if listed := b.host.Run("ip", "-o", "address"); strings.Contains(listed, "valid_lft 99") {
		t.Errorf("not renewed:\n%s", listed)
	}
}

func TestAnAddressThatNoLongerLingersIsGone(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	p := b.plumbed()
	for i := range 200 {
		p.Set(onEth0All(vips[:1]))
		if !p.Snapshot().Lingers(vip4) {
			t.Fatal("an address about to be added does not linger")
		}
		for began := time.Now(); time.Since(began) < time.Duration(i)*time.Microsecond; {
		}
		p.Set(nil)
		p.wait("it has gone", func(s plumbing.Snapshot) bool { return !s.Lingers(vip4) })
		b.expectAddresses(false, vip4)
	}
}

func TestIdleClientsAreResetThroughAClosedFence(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	f, p := b.fence(), b.plumbed()
	served := lab.NetA.IP4(101) // stays local by a route, as on a direct-routing server
	all := []netip.Addr{vip4, vip6, served}
	b.sync(f, holdAll(all, after(time.Hour))...)
	p.place(onEth0All(all)...)
	b.host.Run("ip", "route", "add", "local", served.String(), "dev", "lo", "proto", "static", "metric", "1")

	listener := b.host.Listen(":80") // of both families, so IPv4 is mapped
	connect := func(to netip.Addr) (client, server net.Conn) {
		client, err := b.client.Dial(t.Context(), "tcp", netip.AddrPortFrom(to, 80).String())
		if err == nil {
			server, err = listener.Accept()
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = client.Close(), server.Close() })
		_ = client.(*net.TCPConn).SetKeepAlive(false)
		_ = server.(*net.TCPConn).SetKeepAlive(false)
		_ = client.SetDeadline(time.Now().Add(lab.Patience))
		return client, server
	}
	fates := map[netip.Addr]error{vip4: syscall.ECONNRESET, vip6: syscall.ECONNRESET, served: nil, b.host.IP4(): nil}
	clients, servers := map[netip.Addr]net.Conn{}, map[netip.Addr]net.Conn{}
	for addr := range fates {
		clients[addr], servers[addr] = connect(addr)
	}

	b.sync(f, holdAll(all, 0)...)
	p.place()
	b.sync(f, holdAll(vips, 0)...)
	for addr, want := range fates {
		if want == nil {
			_, _ = servers[addr].Write([]byte{1})
		}
		if _, err := clients[addr].Read(make([]byte, 1)); !errors.Is(err, want) {
			t.Errorf("the client of %s got %v, want %v", addr, err, want)
		}
	}
}

func BenchmarkAddresses(b *testing.B) {
	var v4 []netip.Addr
	for _, n := range []lab.Net{lab.NetB, lab.NetC} {
		for i := range 250 {
			v4 = append(v4, n.IP4(i+1))
		}
	}
	for _, addrs := range [][]netip.Addr{v4[:1], v4, many(1000)} {
		b.Run(fmt.Sprint(len(addrs)), func(b *testing.B) {
			var adding time.Duration
			for b.Loop() {
				b.StopTimer()
				p := newBench(b).plumbed() // anew: IPv6 is slower just after many removals
				b.StartTimer()
				began := time.Now()
				p.place(onEth0All(addrs)...)
				adding += time.Since(began)
				p.place()
			}
			b.ReportMetric(float64(adding.Nanoseconds())/float64(b.N), "ns/add")
		})
	}
}
