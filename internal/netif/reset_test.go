package netif_test

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/test/lab"

	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/test/netiftest"
)

func TestIdleClientsAreResetThroughAClosedFence(t *testing.T) {
	t.Parallel()
	b := netiftest.NewBench(t)
	hold, p := openFence(b), netif.Plumb(b)
	served := lab.NetA.IP4(101) // stays local by a route, as on a direct-routing server
	all := []netip.Addr{vip4, vip6, served}
	hold(all, time.Hour)
	p.Place(netiftest.OnEth0All(all)...)
	b.Host.Run("ip", "route", "add", "local", served.String(), "dev", "lo", "proto", "static", "metric", "1")

	listener := b.Host.Listen(":80") // of both families, so IPv4 is mapped
	connect := func(to netip.Addr) (client, server net.Conn) {
		client, err := b.Client.Dial(t.Context(), "tcp", netip.AddrPortFrom(to, 80).String())
		if err == nil {
			server, err = listener.Accept()
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = client.Close(), server.Close() })
		_ = client.(*net.TCPConn).SetKeepAlive(false)
		_ = server.(*net.TCPConn).SetKeepAlive(false)
		_ = client.SetDeadline(time.Now().Add(lab.Patience))
		return client, server
	}
	fates := map[netip.Addr]error{vip4: syscall.ECONNRESET, vip6: syscall.ECONNRESET, served: nil, b.Host.IP4(): nil}
	clients, servers := map[netip.Addr]net.Conn{}, map[netip.Addr]net.Conn{}
	for addr := range fates {
		clients[addr], servers[addr] = connect(addr)
	}

	hold(all, 0)
	p.Place()
	hold(vips, 0)
	for addr, want := range fates {
		if want == nil {
			_, _ = servers[addr].Write([]byte{1})
		}
		if _, err := clients[addr].Read(make([]byte, 1)); !errors.Is(err, want) {
			t.Errorf("the client of %s got %v, want %v", addr, err, want)
		}
	}
}
