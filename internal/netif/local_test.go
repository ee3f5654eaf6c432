package netif

import (
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/test/netiftest"
)

func TestAnIPv6AddressTakesPacketsOncePlaced(t *testing.T) {
	t.Parallel()
	b := netiftest.NewBench(t)
	p, kernel := Plumb(b), netiftest.In(b.Host, func() (*netlink.Handle, error) { return netlink.NewHandle(unix.NETLINK_ROUTE) })
	defer kernel.Close()
	var addrs []netip.Addr
	for next := netip.MustParseAddr("2001:db8::1:0"); len(addrs) < 200; next = next.Next() {
		addrs = append(addrs, next)
		p.Place(netiftest.OnEth0All(addrs)...)
		if routes, err := kernel.RouteGet(next.AsSlice()); err != nil || routes[0].Type != unix.RTN_LOCAL {
			t.Fatalf("%v is placed, and its route is %v (%v)", next, routes, err)
		}
	}
}
