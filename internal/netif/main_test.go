package netif

import (
	"log/slog"
	"net/netip"
	"testing"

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
