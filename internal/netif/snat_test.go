package netif

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/test/lab"
)

// inside ── NetB ── host ── NetA ── client
func TestSourceNAT(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	outer, inner := l.Segment(lab.NetA), l.Segment(lab.NetB)
	b := &bench{t, l, outer, l.Router("host", 1, outer, inner), outer.Host("client", 50)}
	inside := inner.Host("inside", 60)
	inside.Gateway(b.host)
	f := b.fence()
	b.plumbed().place(onEth0All(vips)...)
	b.sync(f, holdAll(vips, after(time.Hour))...)

	remote := b.udp(b.client, netip.AddrPort{})
	count := 0
	// seenAs waits until the flow that send uses shows the source want.
	seenAs := func(send func(to netip.AddrPort, text string), want netip.Addr) {
		t.Helper()
		to := b.client.IP4()
		if want.Is6() {
			to = b.client.IP6()
		}
		lab.Eventually(t, "the source is "+want.String(), func() error {
			count++
			text, buf := fmt.Sprint(count), make([]byte, 16)
			send(netip.AddrPortFrom(to, portOf(remote)), text)
			_ = remote.SetReadDeadline(time.Now().Add(time.Second))
			for {
				n, from, err := remote.ReadFromUDPAddrPort(buf)
				if err != nil {
					return err
				}
				if string(buf[:n]) == text {
					return is(from.Addr().Unmap() == want, "it is "+from.String())
				}
			}
		})
	}
	flow := func(h *lab.Host, from netip.Addr) func(netip.AddrPort, string) {
		c := b.udp(h, netip.AddrPortFrom(from, 0))
		return func(to netip.AddrPort, text string) { _, _ = c.WriteToUDPAddrPort([]byte(text), to) }
	}
	newFlows := func(to netip.AddrPort, text string) { flow(inside, netip.Addr{})(to, text) }

	s := in(b.host, func() (*SourceNAT, error) { return OpenSourceNAT(quiet, func() {}) })
	start(t, s.Run)
	sources := []netip.Prefix{lab.NetB.V4, lab.NetB.V6}
	want := []plumbing.Translation{{Sources: sources, Addr: vip4, Link: "eth0"}, {Sources: sources, Addr: vip6, Link: "eth0"}}
	s.Set(want)
	lab.Eventually(t, "the rules are in place", func() error {
		return is(s.Snapshot().Ready[vip4] && s.Snapshot().Ready[vip6], fmt.Sprint(s.Snapshot().Err))
	})
	seenAs(newFlows, vip4)
	seenAs(newFlows, vip6)
	seenAs(flow(b.host, lab.NetB.IP4(1)), lab.NetB.IP4(1)) // the host's own traffic
	b.host.Run("nft", "delete table inet "+snatTable.Name)
	seenAs(newFlows, vip4)

	long := flow(inside, netip.Addr{})
	seenAs(long, vip4)
	seenAs(long, vip6)
	s.Set(want[1:])
	lab.Eventually(t, "the address is given up", func() error { return is(!s.Snapshot().InUse[vip4], fmt.Sprint(s.Snapshot().Err)) })
	seenAs(long, inside.IP4())
	seenAs(long, vip6)
}
