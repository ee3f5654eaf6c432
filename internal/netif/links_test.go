package netif

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/vipd-project/vipd/test/lab"

	"github.com/vipd-project/vipd/internal/sys/wake"
	"github.com/vipd-project/vipd/test/netiftest"
)

func outcome(link string, err error) string {
	if unusable, ok := errors.AsType[*UnusableError](err); ok {
		return string(unusable.Reason)
	}
	return link
}

func TestResolve(t *testing.T) {
	h := newHost()
	for i, l := range []link{
		{name: "lo", up: true, carrier: true},
		{name: "dead", up: true},
		{name: "wide", up: true, carrier: true},
		{name: "narrow", up: true, carrier: true},
		{name: "off"},
	} {
		l.index = i + 1
		h.addLink(l)
	}
	for _, own := range [][2]string{
		{"dead", "192.0.2.2/24"}, {"wide", "192.0.2.1/24"}, {"narrow", "192.0.2.129/25"},
		{"dead", "198.51.100.1/24"}, {"wide", "2001:db8::1/64"},
	} {
		h.addAddress(linkAddr{netip.MustParsePrefix(own[1]), h.links[own[0]].index}, unmarked)
	}
	h.addAddress(linkAddr{netip.MustParsePrefix("203.0.113.2/24"), h.links["wide"].index}, markFenced)

	for _, c := range []struct {
		addr, configured string
		routed           bool
		want             string
	}{
		{"192.0.2.100", "", false, "wide"},
		{"192.0.2.200", "", true, "narrow"},
		{"2001:db8::100", "", false, "wide"},
		{"192.0.2.100", "narrow", false, "narrow"},
		{"203.0.113.2", "wide", false, "wide"},
		{"203.0.113.3", "", false, "no-subnet"}, // a VIP's subnet does not count
		{"203.0.113.3", "", true, "lo"},
		{"198.51.100.9", "", true, "no-carrier"},
		{"192.0.2.100", "off", false, "link-down"},
		{"192.0.2.100", "absent", true, "link-missing"},
		{"192.0.2.1", "narrow", false, "host-address"},
	} {
		if got := outcome(h.resolve(netip.MustParseAddr(c.addr), c.configured, c.routed)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestLinksFollowTheKernel(t *testing.T) {
	t.Parallel()
	b := netiftest.NewBench(t)
	news := wake.NewSignal()
	p := Plumb(b)
	links := netiftest.In(b.Host, func() (*Links, error) { return OpenLinks(p.Addresses, func() { news.Send() }) })
	netiftest.Start(t, links.Run)
	p.Place(netiftest.OnEth0All(vips)...)
	eth0 := b.Host.Eth0()
	for _, step := range []struct {
		do   func()
		want string
	}{
		{func() {}, "eth0"},
		{eth0.Unplug, "no-carrier"},
		{eth0.Plug, "eth0"},
		{func() { p.Place(); b.Host.Run("ip", "address", "add", vip4.String(), "dev", "lo") }, "host-address"},
		{func() { b.Host.Run("ip", "address", "del", netiftest.Single(vip4).String(), "dev", "lo") }, "eth0"},
		{func() { b.Host.Run("ip", "link", "del", "eth0") }, "no-subnet"},
		{eth0.Recreate, "eth0"},
	} {
		step.do()
		for outcome(links.Resolve(vip4, "", false)) != step.want {
			select {
			case <-news:
			case <-time.After(lab.Patience):
				t.Fatalf("never told of %s", step.want)
			}
		}
	}
}
