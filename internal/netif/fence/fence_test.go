package fence

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/announce/arp"
	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/sys/clock"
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
	p.sync(f, holdAll(vips, after(2*time.Hour))...) // so that both slots are armed
	p.sync(f, holdAll(vips, 0)...)
	p.expectShut("closed together", vips...)
	p.sync(f, Hold{vip4, after(time.Hour)}, Hold{vip6, after(-time.Second)})
	p.expectOpen("beside a closed one", vip4)
	p.expectShut("closed", vip6)
	p.sync(f, holdAll(vips, after(time.Hour))...)
	p.sync(f, Hold{vip4, after(time.Hour)}, Hold{vip6, 0})
	p.expectShut("closed alone", vip6)
	p.sync(f, Hold{vip4, after(time.Hour)}, Hold{vip4, 0})
	p.expectShut("listed twice", vip4)
	p.expectOpen("unlisted again", vip6)

	p.sync(f, holdAll(vips, after(time.Hour))...)
	p.sync(f, holdAll(vips, after(2*time.Hour))...) // so that both slots are long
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

func TestDeadlinesAroundOneTickStillEnd(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.fence()
	var holds []Hold
	addrs := netiftest.Many(40)
	margin := 2*tick() + firstSlack // how early a hold may close
	now := clock.Now()
	f.now = func() clock.Instant { return now } // or the shortest would be past before they were written
	for i, addr := range addrs {
		holds = append(holds, Hold{addr, now.Add(time.Duration(i) * margin / 32)})
	}
	p.sync(f, holds...)
	lab.Eventually(t, "every timer has ended", func() error {
		for set := range strings.SplitSeq(p.Ruleset(), "set ") {
			if strings.Contains(set, "flags timeout") && strings.Contains(set, "elements") {
				return fmt.Errorf("still running: %s", set)
			}
		}
		return nil
	})
}

// The daemon is stopped just after each reading of the clock, until the
// deadline has passed; it then runs to the next reading, and might stop there too.
func TestAPauseNeverLengthensAHold(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.fence()
	for pauseAt, readings := 1, 1; pauseAt <= readings; pauseAt++ {
		f.now = clock.Now
		p.sync(f, holdAll(vips, after(200*time.Millisecond))...)
		until := after(300 * time.Millisecond)
		readings = 0
		f.now = func() clock.Instant {
			now := clock.Now()
			if readings++; readings == pauseAt {
				sleepUntil(until.Add(tickDelay))
			}
			if readings >= pauseAt {
				p.expectShut(fmt.Sprintf("paused at reading %d, at reading %d", pauseAt, readings), vips...)
			}
			return now
		}
		p.sync(f, holdAll(vips, until)...)
		p.expectShut(fmt.Sprintf("after a pause at reading %d", pauseAt), vips...)
		readings = min(readings, 3) // more come only from retries
	}
}

func TestRefreshingShorteningAndMovingLoseNoPacket(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.fence()
	p.sync(f, holdAll(vips, after(time.Hour))...)
	done := make(chan error, 1)
	var step atomic.Int64
	go func() {
		var err error
		for i := 0; i < 300 && err == nil; i++ {
			until := after(time.Hour + time.Duration(i%3)*time.Minute) // longer twice, then shorter
			holds := holdAll(vips, until)
			if i%(2*mergeAfter) == 0 {
				holds[0].Until -= clock.Instant(time.Second)
			}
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

func TestARefreshWritesTheSameForAnyNumberOfAddresses(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	f := b.fence()
	now := clock.Now()
	f.now = func() clock.Instant { return now }
	events := netiftest.In(b.Host, kernel.OpenNFT)
	defer events.Close()
	changes := func(holds []Hold) (n int) {
		conn := netiftest.In(b.Host, events.Events)
		defer conn.Close()
		b.sync(f, holds...)
		if _, err := kernel.Drain(conn, make([]byte, 1<<16), false, func(syscall.NetlinkMessage) { n++ }); err != nil {
			t.Fatal(err)
		}
		return n
	}
	var costs []int
	for _, addrs := range [][]netip.Addr{netiftest.Many(1), netiftest.Many(3000)} {
		for range 3 {
			now++
			b.sync(f, holdAll(addrs, now.Add(time.Hour))...)
		}
		if n := changes(holdAll(addrs, now.Add(time.Hour))); n != 0 {
			t.Errorf("an unchanged Sync made %d changes", n)
		}
		now++
		costs = append(costs, changes(holdAll(addrs, now.Add(time.Hour))))
	}
	if costs[0] == 0 || costs[0] != costs[1] {
		t.Errorf("a refresh made %d changes for one address and %d for 3,000", costs[0], costs[1])
	}
	if n := strings.Count(b.Ruleset(), "2001:db8::1:"); n != 2*3000 {
		t.Errorf("the kernel has %d elements, want two for each of 3,000 addresses", n)
	}
	if heard, _ := kernel.Drain(f.events, make([]byte, 1<<16), false, func(syscall.NetlinkMessage) { t.Error("the fence hears its own writes") }); heard {
		t.Error("the fence's events overflowed")
	}
}

func TestFenceIsRebuiltAfterAnotherProgramsChange(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.ownerlessFence()
	netiftest.Start(t, f.Run)
	p.sync(f, Hold{vip4, 0}, Hold{vip6, after(time.Hour)})
	current := func() *ruleset {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.rules
	}
	saved := p.Host.WriteFile("saved.nft", "flush ruleset\n"+p.Ruleset())
	for _, command := range []string{
		"flush ruleset",
		"flush table inet %s",
		"delete table arp %s",
		"flush set inet %s guarded4",
		"insert rule inet %s prerouting accept",
		"add table inet %s { flags dormant; }",
		fmt.Sprintf("include %q", saved), // what nft prints of the fence, it can read back
	} {
		var old *ruleset
		lab.Eventually(t, command, func() error { // the last change may have set off a second rebuild
			old = current()
			return p.Host.Try("nft", strings.ReplaceAll(command, "%s", old.name)).Err()
		})
		lab.Eventually(t, "rebuilding after "+command, func() error {
			return netiftest.Is(current() != old && !p.in(vip4) && !p.out(vip4), "not rebuilt")
		})
		p.expectOpen("after "+command, vip6)
	}
}

func TestFenceWithstandsAFlushAndOutlivesItsProcess(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.fence() // with no Run to rebuild it
	p.sync(f, Hold{vip4, 0}, Hold{vip6, after(time.Hour)})
	var major, minor int
	if _, err := fmt.Sscanf(p.Host.Run("uname", "-r"), "%d.%d", &major, &minor); err != nil {
		t.Fatal(err)
	}
	if major*1000+minor >= 6009 {
		p.Host.Run("nft", "flush ruleset")
		p.expectShut("after a flush", vip4)
	}
	die(f)
	p.expectShut("after its process", vip4)
	p.expectOpen("after its process", vip6)
	lab.Eventually(t, "cleaning up", func() error { return p.Host.Do(cleanup) }) // a child may hold the socket until it execs
	if rules := p.Ruleset(); rules != "" {
		t.Errorf("left behind:\n%s", rules)
	}
}

func TestSyncMendsAFlushThatNobodyToldItOf(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.ownerlessFence()
	p.sync(f, holdAll(vips, after(time.Hour))...)
	p.Host.Run("nft", "flush ruleset; add table inet theirs")
	p.sync(f, holdAll(vips, 0)...)
	p.expectShut("closed after a flush", vips...)
	if err := f.Close(); err != nil {
		t.Fatal(err)
	}
	if tables := p.Host.Run("nft", "list", "tables"); tables != "table inet theirs\n" {
		t.Errorf("tables after Close:\n%s", tables)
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
	dead := netiftest.In(b.Host, func() (*netif.Addresses, error) { return netif.OpenAddresses(quiet, freeze) })
	f := b.fence()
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
