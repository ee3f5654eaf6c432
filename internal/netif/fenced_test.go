package netif_test

import (
	"log/slog"
	"net/netip"
	"time"

	"github.com/vipd-project/vipd/internal/netif/fence"
	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/internal/sys/testkit"
	"github.com/vipd-project/vipd/test/lab"
	"github.com/vipd-project/vipd/test/netiftest"
)

var (
	vip4, vip6 = lab.NetA.IP4(100), lab.NetA.IP6(100)
	vips       = []netip.Addr{vip4, vip6}
	quiet      = slog.New(slog.DiscardHandler)
)

// openFence returns a function that holds exactly addrs, for d from now, in a new fence.
func openFence(b *netiftest.Bench) (hold func(addrs []netip.Addr, d time.Duration)) {
	f := netiftest.In(b.Host, func() (*fence.Fence, error) { return fence.Open(quiet) })
	b.T.Cleanup(func() { _ = f.Close() })
	return func(addrs []netip.Addr, d time.Duration) {
		b.T.Helper()
		var holds []fence.Hold
		until := clock.Now().Add(d)
		for _, addr := range addrs {
			holds = append(holds, fence.Hold{Addr: addr, Until: until})
		}
		testkit.Must(b.T, f.Sync(holds))
	}
}
