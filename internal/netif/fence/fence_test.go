package fence

import (
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/announce/arp"
	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/internal/sys/testkit"
	"github.com/vipd-project/vipd/test/lab"
	"github.com/vipd-project/vipd/test/netiftest"
)

// tickDelay is how late a busy machine may deliver the timer interrupt on which
// the kernel's timeouts depend.
const tickDelay = 100 * time.Millisecond

func TestFenceOpensAndCloses(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.fence()
	p.expectOpen("unlisted", vips...)
	p.sync(f, holdAll(vips, 0)...)
	p.expectShut("listed with no time", vips...)
	p.sync(f, holdAll(vips, math.MaxInt64)...)
	p.expectOpen("held for ever", vips...)
	p.sync(f, holdAll(vips, after(time.Hour))...)
	p.sync(f, holdAll(vips, after(2*time.Hour))...)
	p.sync(f, holdAll(vips, 0)...)
	p.expectShut("closed together", vips...)
	p.sync(f, Hold{Addr: vip4, Until: after(time.Hour)}, Hold{Addr: vip6, Until: after(-time.Second)})
	p.expectOpen("beside a closed one", vip4)
	p.expectShut("closed", vip6)
	p.sync(f, holdAll(vips, after(time.Hour))...)
	p.sync(f, Hold{Addr: vip4, Until: after(time.Hour)}, Hold{Addr: vip6, Until: 0})
	p.expectShut("closed alone", vip6)
	p.sync(f, Hold{Addr: vip4, Until: after(time.Hour)}, Hold{Addr: vip4, Until: 0})
	p.expectShut("listed twice", vip4)
	p.expectOpen("unlisted again", vip6)

	p.sync(f, holdAll(vips, after(time.Hour))...)
	p.sync(f, holdAll(vips, after(2*time.Hour))...)
	until := after(100 * time.Millisecond)
	p.sync(f, holdAll(vips, until)...)
	sleepUntil(until.Add(tickDelay))
	p.expectShut("past a shortened deadline", vips...)

	p.sync(f)
	if rules := p.Ruleset(); strings.Contains(rules, vip4.String()) || strings.Contains(rules, vip6.String()) {
		t.Errorf("a released address is still named:\n%s", rules)
	}
	if err := f.Sync([]Hold{{}}); err == nil {
		t.Error("an empty address was accepted")
	}
}

func TestFenceStopsARPAndNeighbourDiscovery(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	f := b.fence()
	b.sync(f, holdAll(vips, 0)...)
	for _, vip := range vips {
		b.Host.Eth0().AddAddress(netiftest.Single(vip))
	}
	answers := func() int {
		return len(netiftest.In(b.Client, func() (map[netip.Addr]net.HardwareAddr, error) {
			return arp.Probe(t.Context(), []announce.Address{{Addr: vip4, Link: "eth0"}, {Addr: vip6, Link: "eth0"}})
		}))
	}
	if n := answers(); n != 0 {
		t.Errorf("%d closed addresses answered", n)
	}
	b.sync(f, holdAll(vips, after(time.Hour))...)
	lab.Eventually(t, "open addresses answer", func() error { return netiftest.Is(answers() == 2, "not both") })

	// The kernel's own announcements, on a change of MAC, teach the client nothing.
	b.sync(f, holdAll(vips, 0)...)
	b.Client.Sysctl("net.ipv4.conf.eth0.arp_accept", "1")
	b.Host.Sysctl("net.ipv4.conf.eth0.arp_notify", "1")
	b.Host.Run("ip", "link", "set", "eth0", "address", "02:00:00:00:00:99")
	lab.Eventually(t, "the host's own address is announced", func() error {
		return netiftest.Is(strings.Contains(b.Client.Run("ip", "neigh", "show", b.Host.IP4().String()), "02:00:00:00:00:99"), "not heard")
	})
	if entry := b.Client.Run("ip", "neigh", "show", vip4.String()); entry != "" {
		t.Errorf("a closed address was announced: %s", entry)
	}
}

func TestTheShortestTimersEnd(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.fence()
	f.Configure(0, Links{})
	now := clock.Now()
	f.now = func() clock.Instant { return now } // or they would be past before they were written
	for d := time.Duration(0); d < 3*timeouts()[0]; d += time.Millisecond {
		p.sync(f, holdAll(vips, now.Add(d))...)
		time.Sleep(d)
		lab.Eventually(t, fmt.Sprint("a hold of ", d, " ends"), func() error { return netiftest.Is(!p.in(vip4), "open") })
	}
}

// The daemon is stopped just after each reading of the clock, until the
// deadline has passed; it then runs to the next reading, and might stop there too.
func TestAPauseNeverLengthensAHold(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.fence()
	for pauseAt, readings := 1, 1; pauseAt <= readings; pauseAt++ {
		f.now = clock.Now
		p.sync(f, holdAll(vips, after(150*time.Millisecond))...)
		until := after(200 * time.Millisecond)
		readings = 0
		f.now = func() clock.Instant {
			now := clock.Now()
			if readings++; readings == pauseAt {
				sleepUntil(until.Add(tickDelay))
			}
			if when := fmt.Sprintf("paused at reading %d, at reading %d", pauseAt, readings); readings >= pauseAt {
				p.expectShut(when, vips...)
				p.expectNoARP(when)
			}
			return now
		}
		p.sync(f, holdAll(vips, until)...)
		p.expectShut(fmt.Sprintf("after a pause at reading %d", pauseAt), vips...)
		readings = min(readings, 14) // more come only from retries
	}
}

func TestRenewingShorteningAndRebuildingLoseNoPacket(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.fence()
	p.sync(f, holdAll(vips, after(time.Hour))...)
	done := make(chan error, 1)
	var step atomic.Int64
	go func() {
		var err error
		for i := 0; i < 300 && err == nil; i++ {
			holds := holdAll(vips, after(time.Duration(3+i%3)*10*time.Second)) // longer twice, then shorter
			if i%2 == 0 {
				holds[1].Until = 0
			}
			f.broken = i%50 == 0
			step.Store(int64(i))
			err = f.Sync(holds)
			time.Sleep(time.Millisecond)
		}
		done <- err
	}()
	for sent := 0; len(done) == 0; sent++ {
		// The sender's own filter refuses a datagram then and there.
		if _, err := p.fromVIP[vip4].WriteToUDPAddrPort(nil, netip.AddrPortFrom(vip4, netiftest.PortOf(p.atHost))); err != nil {
			t.Errorf("datagram %d, in step %d: %v", sent, step.Load(), err)
			break
		}
	}
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}

func TestHoldingTakesNoTransaction(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.fence()
	p.sync(f, Hold{Addr: vip4, Until: 0})
	before := p.generation()
	many := append(netiftest.Many(3000), vips...)
	for i := range 20 {
		p.sync(f, holdAll(many, after(time.Duration(10+i)*time.Second))...)
	}
	p.expectOpen("renewed", vips...)
	if n := strings.Count(p.Ruleset(), "2001:db8::1:"); n != 2*3000 {
		t.Errorf("the kernel has %d elements, want two for each of 3,000 addresses", n)
	}
	p.sync(f, Hold{Addr: vip4, Until: after(time.Hour)}, Hold{Addr: vip6, Until: 0})
	p.expectShut("closed", vip6)
	testkit.Must(t, f.Outlast(time.Hour))
	if n := p.generation() - before; n != 0 {
		t.Errorf("%d transactions", n)
	}
}

func TestARenewalSendsTheSameForAnyNumberOfAddresses(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	f := b.fence()
	now := clock.Now()
	f.now = func() clock.Instant { return now }
	for _, addrs := range [][]netip.Addr{netiftest.Many(1), netiftest.Many(3000)} {
		b.sync(f, holdAll(addrs, now.Add(time.Second))...)
		before := b.turn(f)
		b.sync(f, holdAll(addrs, now.Add(time.Second))...)
		b.sync(f, holdAll(addrs, now.Add(2*time.Second))...)
		if n := b.turn(f) - before; n != 2 {
			t.Errorf("%d commands for %d addresses, want one for each timer", n, len(addrs))
		}
	}
}

func TestOneAddressEndsWhileAnotherStaysOpen(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.fence()
	f.Configure(8*time.Second, Links{}) // so that a busy machine has a second to act in
	netiftest.Start(t, f.Run)
	until := after(2 * time.Second)
	p.sync(f, Hold{Addr: vip4, Until: after(time.Hour)}, Hold{Addr: vip6, Until: until})
	for clock.Now() < until.Add(tickDelay) {
		if !p.in(vip4) {
			t.Fatalf("interrupted %v before the other's deadline", until.Sub(clock.Now()))
		}
		time.Sleep(time.Millisecond)
	}
	p.expectShut("past its deadline", vip6)
}

func TestAnIdleFenceLeavesThePacketPath(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.fence()
	netiftest.Start(t, f.Run)
	for range 2 {
		lab.Eventually(t, "no hook", func() error { return netiftest.Is(!strings.Contains(p.Ruleset(), "hook"), "hooked") })
		p.sync(f, holdAll(vips, 0)...)
		p.expectShut("guarded again", vips...)
		p.expectNoARP("guarded again")
		p.sync(f)
	}
}

func TestALinkLocalAddressIsFencedOnItsLinkOnly(t *testing.T) {
	t.Parallel()
	b, other, addr := onTwoLinks(t)
	expect := func(want ...bool) {
		t.Helper()
		for i, client := range []*lab.Host{b.Client, other} {
			lab.Eventually(t, fmt.Sprint(client.Name, " gets an answer: ", want[i]), func() error { return netiftest.Is(answers(client, addr) == want[i], "no") })
		}
	}
	f := b.fence()
	expect(true, true)
	b.sync(f, Hold{Addr: addr.WithZone("eth0"), Until: 0})
	expect(false, true)
	b.sync(f, Hold{Addr: addr.WithZone("eth0"), Until: after(time.Hour)}, Hold{Addr: addr.WithZone("eth1"), Until: 0})
	expect(true, false)
	b.Host.Run("nft", "--check", "-f", b.Host.WriteFile("saved", "flush ruleset\n"+b.Ruleset()))

	guarded := map[netip.Addr]bool{}
	testkit.Must(t, readGuarded(f.nft, f.rules.tables[0].Table, guarded))
	if want := map[netip.Addr]bool{addr.WithZone("eth0"): true, addr.WithZone("eth1"): true}; !maps.Equal(guarded, want) {
		t.Errorf("a sweep would find %v", guarded)
	}
}

func TestFenceOutlivesItsProcess(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.fence()
	p.sync(f, Hold{Addr: vip4, Until: 0}, Hold{Addr: vip6, Until: after(time.Hour)})
	die(f)
	p.expectShut("after its process", vip4)
	p.expectOpen("after its process", vip6)
	lab.Eventually(t, "cleaning up", func() error { return p.Host.Do(cleanup) }) // a child may hold the socket until it execs
	if rules := p.Ruleset(); rules != "" {
		t.Errorf("left behind:\n%s", rules)
	}
}

func TestWhatADeadDaemonLeftIsRemoved(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	anycast := plumbing.Address{Prefix: netip.MustParsePrefix("203.0.113.53/32"), Link: "lo", Anycast: true}
	placed := make(chan struct{})
	freeze := sync.OnceFunc(func() { // at its first report, so that it puts nothing back
		close(placed)
		<-t.Context().Done()
	})
	f := b.fence()
	dead := netiftest.In(b.Host, func() (*netif.Addresses, error) { return netif.OpenAddresses(quiet, f.Outlast, freeze) })
	b.sync(f, holdAll(vips, 0)...)
	dead.Set(append(netiftest.OnEth0All(vips), anycast))
	netiftest.Start(t, dead.Run)
	<-placed
	b.Host.Run("ip", "address", "add", "192.0.2.7/32", "dev", "eth0", "metric", "9475")
	b.Host.Run("ip", "address", "add", "192.0.2.8/32", "dev", "eth0", "valid_lft", "600", "preferred_lft", "600")
	b.ExpectAddresses(true, vips...)

	die(f)
	lab.Eventually(t, "a restart", func() error { // a child may hold the socket until it execs
		return b.Host.Do(func() (err error) {
			f, err = Open(quiet)
			return err
		})
	})
	b.ExpectAddresses(false, vips...)
	b.ExpectAddresses(true, anycast.Prefix.Addr())
	die(f)
	lab.Eventually(t, "cleaning up", func() error { return b.Host.Do(cleanup) })
	b.ExpectAddresses(false, anycast.Prefix.Addr())
	b.ExpectAddresses(true, b.Host.IP4(), b.Host.IP6(), lab.NetA.IP4(7), lab.NetA.IP4(8))
	if rules := b.Ruleset(); rules != "" {
		t.Errorf("left behind:\n%s", rules)
	}
}

func TestTheFenceOutlastsItsAddresses(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	f := b.fence()
	b.sync(f, holdAll(vips, 0)...)
	expectLife := func(when, want string) {
		t.Helper()
		for _, family := range []string{"inet", "arp"} {
			b.ExpectContains(when+": "+b.Host.Run("nft", "list", "set", family, f.rules.name, "life"), "timeout "+want+" expires")
		}
	}
	expectLife("at first", "1m4s")
	testkit.Must(t, f.Outlast(200*time.Second))
	expectLife("asked for more", "4m16s")
	f.broken = true
	b.sync(f, holdAll(vips, 0)...)
	expectLife("rebuilt", "4m16s")
}

// An address that a saved or spent fence names may be the host's own by now.
func TestOnlyALiveFenceHasCopiesRemoved(t *testing.T) {
	t.Parallel()
	for command, removed := range map[string]bool{"list tables": true, "flush set inet vipd_fence life": false, "flush ruleset; include %q": false} {
		p := newPath(newBench(t))
		f := p.fence()
		p.sync(f, holdAll(vips, 0)...)
		die(f)
		p.Host.Run("nft", strings.ReplaceAll(command, "%q", strconv.Quote(p.Host.WriteFile("saved", p.Ruleset()))))
		if strings.HasSuffix(command, "life") {
			p.expectOpen("after its life", vips...)
		}
		p.Host.Must(cleanup)
		p.ExpectAddresses(!removed, vips...)
	}
}

func BenchmarkFence(b *testing.B) {
	for _, n := range []int{1, 1000, 20000} {
		host, addrs := newBench(b), netiftest.Many(n)
		f := host.fence()
		b.Run(fmt.Sprint("refresh/", n), func(b *testing.B) {
			holds := holdAll(addrs, after(time.Hour))
			host.sync(f, holds...)
			for b.Loop() {
				for i := range holds {
					holds[i].Until++
				}
				host.sync(f, holds...)
			}
		})
		b.Run(fmt.Sprint("take-and-release/", n), func(b *testing.B) {
			for b.Loop() {
				host.sync(f, holdAll(addrs, after(time.Hour))...)
				host.sync(f, holdAll(addrs, 0)...)
				host.sync(f)
			}
		})
	}
}
