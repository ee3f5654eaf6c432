// Package netiftest has what the tests of netif and of the fence share.
package netiftest

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/test/lab"
)

// A Bench is a host under test and a client:
//
//	host .1 ──── client .50
type Bench struct {
	T            testing.TB
	LAN          *lab.Segment
	Host, Client *lab.Host
}

// NewBench builds a Bench that lasts as long as the test.
func NewBench(t testing.TB) *Bench {
	lan := lab.New(t).Segment(lab.NetA)
	return &Bench{t, lan, lan.Host("host", 1), lan.Host("client", 50)}
}

// In makes something on a thread that is in h.
func In[T any](h *lab.Host, open func() (T, error)) (made T) {
	h.Must(func() (err error) {
		made, err = open()
		return err
	})
	return made
}

// Start runs a part until stop is called or the test ends.
func Start(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// Single returns the prefix that holds only addr.
func Single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// Many returns n IPv6 addresses, the family with room for them.
func Many(n int) (addrs []netip.Addr) {
	for addr := netip.MustParseAddr("2001:db8::1:0"); len(addrs) < n; addr = addr.Next() {
		addrs = append(addrs, addr)
	}
	return addrs
}

func (b *Bench) UDP(h *lab.Host, local netip.AddrPort) *net.UDPConn {
	c := In(h, func() (*net.UDPConn, error) { return net.ListenUDP("udp", net.UDPAddrFromAddrPort(local)) })
	b.T.Cleanup(func() { _ = c.Close() })
	return c
}

// PortOf returns the local port of c.
func PortOf(c *net.UDPConn) uint16 { return c.LocalAddr().(*net.UDPAddr).AddrPort().Port() }

// Is turns a condition into the error that lab.Eventually wants.
func Is(ok bool, otherwise string) error {
	if ok {
		return nil
	}
	return errors.New(otherwise)
}

func (b *Bench) Ruleset() string { return b.Host.Run("nft", "list", "ruleset") }

func (b *Bench) ExpectContains(text string, parts ...string) {
	b.T.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.T.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// OnEth0All asks for each of addrs, alone in its prefix, on eth0.
func OnEth0All(addrs []netip.Addr) (list []plumbing.Address) {
	for _, addr := range addrs {
		list = append(list, plumbing.Address{Prefix: Single(addr), Link: "eth0"})
	}
	return list
}

func (b *Bench) ExpectAddresses(present bool, addrs ...netip.Addr) {
	b.T.Helper()
	for _, addr := range addrs {
		if b.Host.HasAddress(addr) != present {
			b.T.Errorf("%s: present is %t, want %t", addr, !present, present)
		}
	}
}
