package netif_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/test/lab"
	"github.com/vipd-project/vipd/test/netiftest"
)

// inside ── NetB ── host ── NetA ── client
func TestSourceNAT(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	outer, inner := l.Segment(lab.NetA), l.Segment(lab.NetB)
	b := &netiftest.Bench{T: t, LAN: outer, Host: l.Router("host", 1, outer, inner), Client: outer.Host("client", 50)}
	inside := inner.Host("inside", 60)
	inside.Gateway(b.Host)
	hold := openFence(b)
	netif.Plumb(b).Place(netiftest.OnEth0All(vips)...)
	hold(vips, time.Hour)

	remote := b.UDP(b.Client, netip.AddrPort{})
	count := 0
	// seenAs waits until the flow that send uses shows the source want.
	seenAs := func(send func(to netip.AddrPort, text string), want netip.Addr) {
		t.Helper()
		to := b.Client.IP4()
		if want.Is6() {
			to = b.Client.IP6()
		}
		lab.Eventually(t, "the source is "+want.String(), func() error {
			count++
			text, buf := fmt.Sprint(count), make([]byte, 16)
			send(netip.AddrPortFrom(to, netiftest.PortOf(remote)), text)
			_ = remote.SetReadDeadline(time.Now().Add(time.Second))
			for {
				n, from, err := remote.ReadFromUDPAddrPort(buf)
				if err != nil {
					return err
				}
				if string(buf[:n]) == text {
					return netiftest.Is(from.Addr().Unmap() == want, "it is "+from.String())
				}
			}
		})
	}
	flow := func(h *lab.Host, from netip.Addr) func(netip.AddrPort, string) {
		c := b.UDP(h, netip.AddrPortFrom(from, 0))
		return func(to netip.AddrPort, text string) { _, _ = c.WriteToUDPAddrPort([]byte(text), to) }
	}
	newFlows := func(to netip.AddrPort, text string) { flow(inside, netip.Addr{})(to, text) }

	s := netiftest.In(b.Host, func() (*netif.SourceNAT, error) { return netif.OpenSourceNAT(quiet, func() {}) })
	netiftest.Start(t, s.Run)
	sources := []netip.Prefix{lab.NetB.V4, lab.NetB.V6}
	want := []plumbing.Translation{{Sources: sources, Addr: vip4, Link: "eth0"}, {Sources: sources, Addr: vip6, Link: "eth0"}}
	s.Set(want)
	lab.Eventually(t, "the rules are in place", func() error {
		return netiftest.Is(s.Snapshot().Ready[vip4] && s.Snapshot().Ready[vip6], fmt.Sprint(s.Snapshot().Err))
	})
	seenAs(newFlows, vip4)
	seenAs(newFlows, vip6)
	seenAs(flow(b.Host, lab.NetB.IP4(1)), lab.NetB.IP4(1)) // the host's own traffic
	b.Host.Run("nft", "delete table inet "+netif.SNATTable.Name)
	seenAs(newFlows, vip4)

	long := flow(inside, netip.Addr{})
	seenAs(long, vip4)
	seenAs(long, vip6)
	s.Set(want[1:])
	lab.Eventually(t, "the address is given up", func() error { return netiftest.Is(!s.Snapshot().InUse[vip4], fmt.Sprint(s.Snapshot().Err)) })
	seenAs(long, inside.IP4())
	seenAs(long, vip6)
}
