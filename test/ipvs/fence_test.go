//go:build ipvs

package ipvs

import (
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/netif/fence"
	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/test/lab"
)

// client ── NetA ── director ── NetB ── real
func TestTheFenceStopsWhatIPVSCarries(t *testing.T) {
	l := lab.New(t)
	front, back := l.Segment(lab.NetA), l.Segment(lab.NetB)
	director, client, backend := l.Router("director", 1, front, back), front.Host("client", 50), back.Host("real", 21)
	backend.Gateway(director)
	service := netip.AddrPortFrom(lab.NetA.IP4(100), 53)
	director.Eth0().AddAddress(netip.PrefixFrom(service.Addr(), 32))
	director.Run("ipvsadm", "-A", "-u", service.String(), "-s", "rr")
	director.Run("ipvsadm", "-a", "-u", service.String(), "-r", backend.IP4().String(), "-m")

	var f *fence.Fence
	director.Must(func() (err error) {
		f, err = fence.Open(slog.New(slog.DiscardHandler))
		return err
	})
	defer f.Close()
	socket := func(h *lab.Host) (c *net.UDPConn) {
		h.Must(func() (err error) {
			c, err = net.ListenUDP("udp4", &net.UDPAddr{Port: int(service.Port())})
			return err
		})
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
	atClient, atDirector, atBackend := socket(client), socket(director), socket(backend)
	legs := []struct {
		name     string
		from, at *net.UDPConn
		to       netip.AddrPort
	}{
		{"a request", atClient, atBackend, service},
		{"a local client's request", atDirector, atBackend, service},
		{"a reply", atBackend, atClient, netip.AddrPortFrom(client.IP4(), service.Port())},
	}

	for _, until := range []clock.Instant{clock.Now().Add(time.Hour), 0} {
		if err := f.Sync([]fence.Hold{{Addr: service.Addr(), Until: until}}); err != nil {
			t.Fatal(err)
		}
		for _, leg := range legs {
			wait := lab.Patience
			if until == 0 {
				wait = 500 * time.Millisecond
			}
			_, _ = leg.from.WriteToUDPAddrPort([]byte{1}, leg.to) // the fence may refuse it
			_ = leg.at.SetReadDeadline(time.Now().Add(wait))
			if _, err := leg.at.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) != (until == 0) {
				t.Errorf("%s, with the fence open %t: %v", leg.name, until != 0, err)
			}
		}
	}
}
