package bgp

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/test/lab"
)

var vip4, vip6 = lab.NetC.IP4(100), lab.NetC.IP6(100)

// rig is a speaker in this process, at .1 on a segment to which routers are added.
type rig struct {
	*Speaker
	t    *testing.T
	lab  *lab.Lab
	lan  *lab.Segment
	stop func()
}

// inRig runs body in a process and a network of its own.
func inRig(t *testing.T, body func(*rig)) {
	t.Parallel()
	if !lab.Inside(t) {
		return
	}
	l := lab.New(t)
	r := &rig{Speaker: New(slog.New(slog.NewTextHandler(t.Output(), nil)), func() {}), t: t, lab: l, lan: l.Segment(lab.NetA)}
	r.lan.Attach(l.Self(), 1)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := r.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	r.stop = func() { cancel(); running.Wait() }
	defer r.stop()
	body(r)
}

// bird starts a router with these lines in its session with us.
func (r *rig) bird(number int, session string) *lab.Routing {
	return r.lab.Router(fmt.Sprint("r", number), number, r.lan).Routing(lab.BIRD, `
		protocol device {}
		protocol bgp vipd { neighbor 192.0.2.1; passive; error wait time 1, 1; `+session+` }`)
}

const (
	onlyIPv4     = "local as 65000; neighbor as 65001; ipv4 { import all; export none; };"
	bothFamilies = onlyIPv4 + "ipv6 { import all; export none; };"
)

func peers(list ...config.BGPPeer) *config.BGP {
	c := &config.BGP{ASN: 65001, HoldTime: 90 * time.Second, MED: true, Peers: map[string]*config.BGPPeer{}}
	for _, p := range list {
		p.Port = 179
		c.Peers[p.Name] = &p
	}
	return c
}

func held(term uint64, addrs ...netip.Addr) announce.VIP {
	v := announce.VIP{Config: &config.VIP{Name: "web"}, Term: term, Open: func() bool { return true }}
	for _, a := range addrs {
		v.Addresses = append(v.Addresses, announce.Address{Addr: a})
	}
	return v
}

func (r *rig) waitProblem(code, text string) {
	r.t.Helper()
	lab.Eventually(r.t, code+" with "+text, func() error {
		problems := r.Warnings()
		if !slices.ContainsFunc(problems, func(p diag.Warning) bool { return string(p.Code) == code && strings.Contains(p.Message, text) }) {
			return fmt.Errorf("got %+v", problems)
		}
		return nil
	})
}

func (r *rig) waitCount(router *lab.Routing, want int) {
	r.t.Helper()
	lab.Eventually(r.t, "the router's table", func() error {
		if got := router.Ask("show route count"); !strings.Contains(got, fmt.Sprintf("Total: %d of", want)) {
			return fmt.Errorf("want %d routes: %s", want, got)
		}
		return nil
	})
}

func TestRoutesFollowSet(t *testing.T) {
	inRig(t, func(r *rig) {
		router := r.bird(254, bothFamilies)
		r.Set([]announce.VIP{held(1, vip4, vip6)})
		r.Configure(&config.Config{BGP: peers(config.BGPPeer{Name: "tor", Address: router.IP4()})})
		router.WaitRoutes(vip4, lab.BGPRoute{NextHop: lab.NetA.IP4(1), Path: "65001", MED: 15_999_999})
		router.WaitRoutes(vip6, lab.BGPRoute{NextHop: lab.NetA.IP6(1), Path: "65001", MED: 15_999_999})

		r.Set([]announce.VIP{held(2, vip4)})
		router.WaitRoutes(vip4, lab.BGPRoute{NextHop: lab.NetA.IP4(1), Path: "65001", MED: 15_999_998})
		router.WaitRoutes(vip6)

		var many []announce.VIP
		for i := range 2*batch + 1 {
			many = append(many, held(uint64(i), lab.NetC.IP6(i+1)))
		}
		r.Set(many)
		r.waitCount(router, len(many))
		r.Set(many[:batch])
		r.waitCount(router, batch)
		r.stop()
		r.waitCount(router, 0)
	})
}

// The hold closes while the router is away and opens later, and nobody calls Set.
func TestAClosedHoldIsNotSentOnReconnecting(t *testing.T) {
	inRig(t, func(r *rig) {
		router := r.bird(254, bothFamilies)
		var closed atomic.Bool
		lapsing := held(1, vip4)
		lapsing.Open = func() bool { return !closed.Load() }
		r.Set([]announce.VIP{lapsing, held(1, vip6)})
		r.Configure(&config.Config{BGP: peers(config.BGPPeer{Name: "tor", Address: router.IP4()})})
		r.waitCount(router, 2)
		router.Kill()
		r.waitProblem("bgp-session-down", "tor")
		closed.Store(true)
		router.Up()
		router.WaitVia(vip6, r.lab.Self())
		if got := strings.Join(strings.Fields(router.Ask("show protocols all vipd")), " "); !strings.Contains(got, "Import updates: 0 ") {
			t.Errorf("the router was sent an IPv4 route: %s", got)
		}
		closed.Store(false)
		router.WaitVia(vip4, r.lab.Self())
	})
}

func TestAFailingSessionSaysWhy(t *testing.T) {
	inRig(t, func(r *rig) {
		self := r.lab.Self()
		silent := r.lan.Host("silent", 247)
		silent.Listen(":179")
		c := peers(
			config.BGPPeer{Name: "closed", Address: r.lan.Host("closed", 248).IP4()},
			config.BGPPeer{Name: "silent", Address: silent.IP4()},
			config.BGPPeer{Name: "far", Address: lab.NetB.IP4(1)},
			config.BGPPeer{Name: "unplugged", Interface: "eth9"},
			config.BGPPeer{Name: "their-as", Address: r.bird(250, bothFamilies).IP4(), ASN: 65009},
			config.BGPPeer{Name: "our-as", Address: r.bird(251, bothFamilies+"neighbor as 65009;").IP4()},
			config.BGPPeer{Name: "same-as", Address: r.bird(252, bothFamilies+"local as 65001;").IP4()},
			config.BGPPeer{Name: "password", Address: r.bird(253, bothFamilies+`password "theirs";`).IP4(), PasswordFile: self.WriteFile("ours", "ours\n")},
			config.BGPPeer{Name: "empty", Address: lab.NetA.IP4(249), PasswordFile: self.WriteFile("empty", "\n")},
		)
		c.HoldTime = 3 * time.Second
		r.Configure(&config.Config{BGP: c})
		for _, why := range []string{
			"closed (192.0.2.248) is down: connect: connection refused",
			"did not open the session within 3s",
			"network is unreachable",
			"looking for the router on eth9",
			"refused the router: as number mismatch expected 65009, received 65000",
			"our-as (192.0.2.251) is down: the router refused the session",
			"for iBGP, give the peer asn = 65001",
			"its password differs",
			"must be 1 to 80 bytes",
		} {
			r.waitProblem("bgp-session-down", why)
		}
		if r.Unfit() == nil {
			t.Errorf("a session is up: %+v", r.Peers())
		}
		r.Configure(&config.Config{BGP: nil})
		lab.Eventually(t, "BGP to be off", func() error {
			if left := r.Peers(); len(left) > 0 {
				return fmt.Errorf("%+v", left)
			}
			return nil
		})
	})
}

func TestALinkLocalSessionIsSignedOrDown(t *testing.T) {
	for name, c := range map[string]struct {
		password   string
		unnumbered bool
	}{"link-local": {`password "ours";`, false}, "unnumbered": {`password "ours";`, true}, "the router has none": {"", true}} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(r *rig) {
				self, router := r.lab.Self(), r.lab.Router("tor", 254, r.lan)
				self.Eth0().AddAddress(netip.MustParsePrefix("fe80::1/64"))
				router.Run("ip", "address", "flush", "dev", "eth0", "scope", "link")
				router.Eth0().AddAddress(netip.MustParsePrefix("fe80::254/64"))
				tor := router.Routing(lab.BIRD, `protocol device {}
					protocol bgp vipd { neighbor fe80::1; interface "eth0"; passive; `+bothFamilies+c.password+` }`)
				peer := config.BGPPeer{Name: "tor", Source: netip.MustParseAddr("fe80::1"), PasswordFile: self.WriteFile("ours", "ours\n")}
				if peer.Interface = "eth0"; !c.unnumbered {
					peer.Address, peer.Interface = netip.MustParseAddr("fe80::254%eth0"), ""
				}
				r.Set([]announce.VIP{held(1, vip6)})
				if r.Configure(&config.Config{BGP: peers(peer)}); c.password == "" {
					r.waitProblem("bgp-session-down", "its password differs")
				} else {
					r.waitCount(tor, 1)
				}
			})
		})
	}
}

func TestAnUnnumberedRouterIsFoundBehindAStatefulFirewall(t *testing.T) {
	inRig(t, func(r *rig) {
		router, host := r.lab.Router("tor", 254, r.lan), r.lan.Host("host", 9)
		r.lab.Self().Run("nft", `table inet wall { chain input { type filter hook input priority 0; policy drop;
			ct state established,related accept; icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert } accept; }; }`)
		r.lab.Self().Run("ip", "neigh", "replace", "fe80::9", "lladdr", host.Eth0().MAC.String(), "dev", "eth0", "nud", "stale", "router")
		host.Eth0().AddAddress(netip.MustParsePrefix("fe80::9/64"))
		lab.Eventually(t, "the router, and not the host", func() error {
			found, err := findRouter(t.Context(), "eth0")
			if err == nil && !router.HasAddress(found.WithZone("")) {
				t.Fatalf("found %v", found)
			}
			return err
		})
	})
}

func TestAnUnnumberedRouterIsFoundByItsAdvertisementAlone(t *testing.T) {
	inRig(t, func(r *rig) {
		router := r.lab.Router("tor", 254, r.lan).Routing(lab.BIRD, `router id 192.0.2.254;
			protocol device {}
			protocol radv { interface "eth0" { min delay 1; }; }`)
		r.lab.Self().Run("nft", `table inet wall { chain input { type filter hook input priority 0; policy drop; icmpv6 type nd-router-advert accept; }; }`)
		lab.Eventually(t, "the router", func() error {
			found, err := findRouter(t.Context(), "eth0")
			if err == nil && !router.HasAddress(found.WithZone("")) {
				t.Fatalf("found %v", found)
			}
			return err
		})
	})
}

func TestWhatCannotBeSentIsReported(t *testing.T) {
	inRig(t, func(r *rig) {
		link := r.lab.Self().Eth0()
		own6 := netip.PrefixFrom(link.IP6, 64)
		link.RemoveAddress(own6)
		narrow, wide := r.bird(253, onlyIPv4), r.bird(254, bothFamilies)
		r.Set([]announce.VIP{held(1, vip4, vip6)})
		r.Configure(&config.Config{BGP: peers(config.BGPPeer{Name: "narrow", Address: narrow.IP4()}, config.BGPPeer{Name: "wide", Address: wide.IP4()})})
		r.waitProblem("bgp-route-unsent", "narrow (192.0.2.253) gets no IPv6 routes: the router has not enabled IPv6")
		r.waitProblem("bgp-route-unsent", "wide (192.0.2.254) gets no IPv6 routes: the link that has 192.0.2.1 has no IPv6 address")
		narrow.WaitVia(vip4, r.lab.Self())
		link.AddAddress(own6)
		wide.WaitVia(vip6, r.lab.Self())
	})
}

func TestGobgpCannotEndTheProcess(t *testing.T) {
	events := make(chan event, 2)
	l := listener{events: events}
	l.Fatal("one", nil)
	l.Panic("two", nil)
	l.Panic("with nobody listening", nil)
	for range 2 {
		if e := <-events; e.err == nil {
			t.Errorf("got %+v, want the end of the session", e)
		}
	}
}
