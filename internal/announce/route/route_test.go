package route

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/test/lab"
)

var usual = config.Route{Table: 198, Protocol: 248}

func held(term uint64, open bool, addrs ...string) announce.VIP {
	v := announce.VIP{Config: &config.VIP{}, Term: term, Open: func() bool { return open }}
	for _, a := range addrs {
		v.Addresses = append(v.Addresses, announce.Address{Addr: netip.MustParseAddr(a)})
	}
	return v
}

func waitRoutes(t *testing.T, want ...string) {
	t.Helper()
	lab.Eventually(t, "the routes", func() error {
		routes, err := netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Protocol: 248}, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_PROTOCOL)
		var got []string
		for _, r := range routes {
			got = append(got, fmt.Sprint(r.Dst, " table ", r.Table, " metric ", r.Priority))
		}
		slices.Sort(got)
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("got %q, want %q", got, want)
		}
		return err
	})
}

func TestTheTableFollowsSet(t *testing.T) {
	if !lab.Inside(t) {
		return
	}
	self := lab.New(t).Self()
	const theirs = "203.0.113.9/32 table 198 metric 0"
	self.Run("ip", "route", "add", "203.0.113.9", "dev", "lo", "table", "198", "proto", "248")
	table := New(slog.New(slog.NewTextHandler(t.Output(), nil)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- table.Run(ctx) }()

	table.Configure(&config.Config{Route: usual})
	table.Set([]announce.VIP{held(1, true, "203.0.113.1", "2001:db8::1"), held(1, false, "203.0.113.2")})
	waitRoutes(t, "2001:db8::1/128 table 198 metric 15999999", "203.0.113.1/32 table 198 metric 15999999", theirs)
	table.Set([]announce.VIP{held(2, true, "2001:db8::1")})
	waitRoutes(t, "2001:db8::1/128 table 198 metric 15999998", theirs)
	table.Configure(&config.Config{Route: config.Route{Table: 1000, Protocol: 248}})
	waitRoutes(t, "2001:db8::1/128 table 1000 metric 15999998", theirs)

	self.Sysctl("net.ipv6.conf.vipd-route.disable_ipv6", "1")
	table.Set([]announce.VIP{held(3, true, "203.0.113.1", "2001:db8::1")})
	waitRoutes(t, "203.0.113.1/32 table 1000 metric 15999997", theirs)
	lab.Eventually(t, "a problem", func() error {
		if p := table.Warnings(); len(p) != 1 || p[0].Code != "route-failed" {
			return fmt.Errorf("got %+v", p)
		}
		return nil
	})
	cancel()
	if err := <-done; err != nil {
		t.Error(err)
	}
	waitRoutes(t, theirs)
}

func TestRepairAndCleanup(t *testing.T) {
	if !lab.Inside(t) {
		return
	}
	self := lab.New(t).Self()
	table := New(nil)
	table.Configure(&config.Config{Route: usual})
	table.Set([]announce.VIP{held(1, true, "203.0.113.1", "2001:db8::1")})
	want, _ := table.want.Get().entries()
	var k kernel
	defer k.close()
	for _, damage := range [][]string{{"link", "show"}, {"route", "flush", "table", "198"}, {"link", "set", LinkName, "down"}, {"link", "delete", LinkName}} {
		self.Run("ip", damage...)
		if err := k.repair(want); err != nil {
			t.Fatalf("after ip %s: %v", damage, err)
		}
		waitRoutes(t, "2001:db8::1/128 table 198 metric 15999999", "203.0.113.1/32 table 198 metric 15999999")
	}
	for range 2 {
		if err := Cleanup(); err != nil {
			t.Fatal(err)
		}
		waitRoutes(t)
	}
}
