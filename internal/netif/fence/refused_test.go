package fence

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/test/lab"
	"github.com/vipd-project/vipd/test/netiftest"
)

func TestARefusedAddressIsAdvertisedAndCarriesNothingForTheHost(t *testing.T) {
	t.Parallel()
	p := newPath(newBench(t))
	f := p.fence()
	for i, refused := range vips {
		f.Configure(time.Second, Links{Refused: []netip.Addr{refused}})
		p.sync(f, holdAll(vips, after(time.Hour))...)
		p.expectShut("refused", refused)
		p.expectOpen("beside a refused one", vips[1-i])
		lab.Eventually(t, "an answer for "+refused.String(), func() error { return netiftest.Is(answers(p.Client, refused), "none") })
	}

	p.Host.Run("nft", "-f", p.Host.WriteFile("saved", "flush ruleset\n"+p.Ruleset()))
	p.Host.Run("nft", "flush ruleset")
	p.sync(f, holdAll(vips, after(time.Hour))...)
	p.expectShut("refused, after a flush", vip6)

	p.sync(f, holdAll(vips, 0)...)
	if answers(p.Client, vip6) {
		t.Errorf("%s is refused and closed, and answers neighbour discovery", vip6)
	}
	p.sync(f, Hold{Addr: vip4, Until: after(time.Hour)})
	p.expectOpen("refused, but not ours", vip6)

	f.Configure(time.Second, Links{})
	p.sync(f, holdAll(vips, after(time.Hour))...)
	p.expectOpen("refused no more", vips...)
}

func TestALinkLocalAddressIsRefusedOnItsLinkOnly(t *testing.T) {
	t.Parallel()
	b, other, addr := onTwoLinks(t)
	both := []netip.Addr{addr.WithZone("eth0"), addr.WithZone("eth1")}
	f := b.fence()
	for i := range both {
		f.Configure(time.Second, Links{Refused: both[i : i+1]})
		b.sync(f, holdAll(both, after(time.Hour))...)
		clients := []*lab.Host{b.Client, other}
		ping := func(h *lab.Host) error { return h.Try("ping", "-c1", "-W0.3", fmt.Sprint(addr.WithZone("eth0"))).Err() }
		lab.Eventually(t, "an echo on the other link", func() error { return ping(clients[1-i]) })
		lab.Eventually(t, "an advertisement", func() error { return netiftest.Is(answers(clients[i], addr), "none") })
		if ping(clients[i]) == nil {
			t.Errorf("%s is refused, and echoes", both[i])
		}
	}
}

// The kernel sends its errors from the VIP where the host has no other address to send them from.
func TestARefusedAddressReportsWhatItCannotForward(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	one, two := l.Segment(lab.NetA), l.Segment(lab.NetB)
	b := &bench{&netiftest.Bench{T: t, LAN: one, Host: l.Router("host", 1, one, two), Client: one.Host("client", 50)}}
	own := []netip.Addr{lab.NetA.IP4(1), lab.NetA.IP6(1)}
	b.Host.Run("ip", "link", "set", "eth1", "mtu", "1400")
	b.Client.Route(lab.NetB.V4, own[0])
	b.Client.Route(lab.NetB.V6, own[1])
	f := b.fence()
	f.Configure(time.Second, Links{Refused: own})
	b.sync(f, holdAll(own, after(time.Hour))...)
	for i, beyond := range []netip.Addr{lab.NetB.IP4(60), lab.NetB.IP6(60)} {
		for _, flag := range []string{"-t1", "-s1420"} {
			lab.Eventually(t, fmt.Sprintf("an error from %s for ping %s", own[i], flag), func() error {
				said := b.Client.Try("ping", "-n", "-c1", "-W0.3", "-Mdo", flag, beyond.String()).Stdout
				return netiftest.Is(strings.Contains(said, "From "+own[i].String()) || strings.Contains(b.Client.Run("ip", "route", "get", beyond.String()), "mtu 1400"), said)
			})
		}
		if b.Client.Try("ping", "-c1", "-W0.3", own[i].String()).Err() == nil {
			t.Errorf("%s is refused, and echoes", own[i])
		}
	}
}
