package arp

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/test/lab"
)

const reachFailover = 500 * time.Millisecond

// reaching is a Reacher on eth0 of the first host:
//
//	host .1   peer .2   gateway .254
//	  └─────────┴──────────┘
type reaching struct {
	*Reacher
	*lab.Lab
	t                   *testing.T
	lan                 *lab.Segment
	host, peer, gateway *lab.Host
	told                atomic.Pointer[announce.Reach] // as of the last call of changed
}

func newReaching(t *testing.T) *reaching {
	t.Parallel()
	r := &reaching{Lab: lab.New(t), t: t}
	r.lan = r.Segment(lab.NetA)
	r.host, r.peer, r.gateway = r.lan.Host("host", 1), r.lan.Host("peer", 2), r.lan.Host("gateway", 254)
	r.told.Store(&announce.Reach{})
	r.Reacher = NewReacher(slog.New(slog.DiscardHandler), func() { r.told.Store(new(r.Results()["eth0"])) })
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- r.host.Do(func() error { return r.Run(ctx) }) }()
	t.Cleanup(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return r
}

func (r *reaching) ip(args string) { r.host.Run("ip", strings.Fields(args)...) }

func (r *reaching) ask(peers ...netip.Addr) {
	r.Set(Neighbours{Failover: reachFailover, Links: []string{"eth0"}, Peers: peers})
}

func describe(r announce.Reach) string {
	word := func(a *announce.Answer) string {
		if a == nil {
			return "-"
		}
		return fmt.Sprint(a.Answered)
	}
	text := word(r.Gateway) + " " + word(r.Anybody)
	if r.Deaf {
		text += " deaf"
	}
	return text
}

// expect waits for "GATEWAY ANYBODY", or any of several, and then for a doubt to be met.
func (r *reaching) expect(want ...string) {
	r.t.Helper()
	check := func(doubt time.Time) {
		r.t.Helper()
		lab.Eventually(r.t, fmt.Sprintf("%q", want), func() error {
			got := *r.told.Load()
			stale := func(a *announce.Answer) bool { return a != nil && a.AsOf.Before(doubt) }
			if !slices.Contains(want, describe(got)) || stale(got.Gateway) || stale(got.Anybody) {
				return fmt.Errorf("it is %q: %+v, %+v", describe(got), got.Gateway, got.Anybody)
			}
			return nil
		})
	}
	check(time.Time{})
	r.mu.Lock()
	n := r.want
	r.mu.Unlock()
	n.Doubt = time.Now()
	r.Set(n)
	check(n.Doubt)
}

func TestADeadPortIsNoticedEachWay(t *testing.T) {
	for name, lost := range map[string]lab.Direction{"both": lab.BothWays, "in": lab.Inbound, "out": lab.Outbound} {
		for _, family := range []string{"IPv4", "IPv6"} {
			t.Run(name+" "+family, func(t *testing.T) {
				r := newReaching(t)
				gateway, peer := r.gateway.IP4(), r.peer.IP4()
				if family == "IPv6" {
					r.ip("-4 address flush dev eth0")
					gateway, peer = r.gateway.IP6(), r.peer.IP6()
				}
				r.ip("route add default via " + gateway.String())
				r.ask(r.peer.IP4(), r.peer.IP6())
				// The peer's announcements and questions must not pass for answers.
				chatter := vip("chatter", always, announce.Address{Addr: peer, Link: "eth0"})
				announcer := run(t, r.peer)
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				go func() {
					for ; ctx.Err() == nil; time.Sleep(reachFailover / 10) {
						chatter.Epoch++
						announcer.Set([]announce.VIP{chatter})
					}
				}()
				r.expect("true true")
				heal := r.host.Eth0().Kill(lost)
				if lost == lab.Outbound {
					r.expect("false false")
				} else {
					r.expect("false false deaf")
				}
				heal()
				r.expect("true true")
			})
		}
	}
}

func TestIsolatedPorts(t *testing.T) {
	r := newReaching(t)
	r.Isolate(r.host.Eth0(), r.peer.Eth0())
	r.ask(r.peer.IP4(), r.peer.IP6())
	r.expect("- false")
	r.host.Gateway(r.gateway)
	r.expect("true true")
}

func TestASilentGateway(t *testing.T) {
	r := newReaching(t)
	r.host.Gateway(r.gateway)
	heal := r.gateway.Eth0().Kill(lab.BothWays)
	r.ask(r.peer.IP4())
	r.expect("false true")
	heal()
	r.expect("true true")
}

func TestALinkWithOnlyLinkLocalAddresses(t *testing.T) {
	r := newReaching(t)
	r.ip("address flush dev eth0 scope global")
	r.ip("address add 192.0.2.100/24 dev eth0 metric 9475")
	r.ip("address add 2001:db8::100/64 dev eth0 metric 9476")
	r.peer.Eth0().AddAddress(netip.MustParsePrefix("fe80::2/64"))
	r.ask(r.peer.IP4(), r.peer.IP6(), netip.MustParseAddr("fe80::1"), netip.MustParseAddr("fe80::2"))
	r.expect("- true")
	if own := r.Results()["eth0"].Own; len(own) != 1 || !own[0].IsLinkLocalUnicast() {
		t.Errorf("its own addresses are %v", own)
	}
	r.ip("route add default via 192.0.2.254")
	r.expect("true true")
	for _, h := range []*lab.Host{r.peer, r.gateway} {
		if learnt := h.Run("ip", "neigh"); strings.Contains(learnt, ".100 ") || strings.Contains(learnt, "::100 ") {
			t.Errorf("%s learnt a VIP:\n%s", h, learnt)
		}
	}
	r.host.Eth0().Kill(lab.BothWays)
	r.expect("false false deaf")
}

func TestALossyLinkIsAnswered(t *testing.T) {
	r := newReaching(t)
	r.host.Gateway(r.gateway)
	r.Drop(lab.Flow{Percent: 20})
	r.ask(r.peer.IP4(), r.peer.IP6())
	r.expect("true true")
	// Five rounds are lost by chance about once in 500,000.
	lab.Consistently(t, "an answer", 6*reachFailover, func() error {
		if got := r.Results()["eth0"]; !got.Anybody.Answered {
			return fmt.Errorf("it is %q", describe(got))
		}
		return nil
	})
}

func TestAFirewallThatDropsByDefault(t *testing.T) {
	r := newReaching(t)
	const chain = "table inet wall { chain %[1]s { type filter hook %[1]s priority 0; policy drop; ct state established accept; %s }; }"
	r.host.Run("nft", fmt.Sprintf(chain, "input", ""))
	r.host.Run("nft", fmt.Sprintf(chain, "output", ""))
	r.peer.Run("nft", fmt.Sprintf(chain, "input", "icmpv6 type nd-neighbor-solicit accept;"))
	r.ask(r.peer.IP6())
	r.expect("- true")
	r.host.Gateway(r.gateway)
	r.expect("true true")
}

func TestTheGatewayIsFound(t *testing.T) {
	for name, c := range map[string]struct{ commands, want string }{
		"none":              {"", "invalid IP"},
		"IPv4 first":        {"route add default via 2001:db8::254; route add default via 192.0.2.254", "192.0.2.254"},
		"on another link":   {"route add default via 198.51.100.254; route add default via 2001:db8:b::254", "invalid IP"},
		"behind another":    {"route add default via 198.51.100.254; route add default via 192.0.2.254 metric 9", "192.0.2.254"},
		"behind another 6":  {"route add default via 2001:db8:b::254; route add default via fe80::9 dev eth0 metric 2000", "fe80::9"},
		"by source":         {"route add default via 198.51.100.254; route add default via 192.0.2.254 table 7; rule add from 192.0.2.0/24 table 7", "192.0.2.254"},
		"by source 6":       {"route add default via 2001:db8:b::254; route add default via 2001:db8::254 table 7; -6 rule add from 2001:db8::/64 table 7", "2001:db8::254"},
		"IPv6 for IPv4":     {"-4 route add default via inet6 fe80::9 dev eth0", "fe80::9"},
		"this host's VIP 6": {"route add default via fe80::9 dev eth0; address add fe80::9/128 dev eth0 metric 9475", "invalid IP"},
		"this host's VIP":   {"route add default via 192.0.2.100; address add 192.0.2.100/32 dev eth0 metric 9475", "invalid IP"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			host := l.Segment(lab.NetA).Host("host", 1)
			l.Segment(lab.NetB).Attach(host, 1)
			for command := range strings.FieldsFuncSeq(c.commands, func(r rune) bool { return r == ';' }) {
				host.Run("ip", strings.Fields(command)...)
			}
			host.Must(func() error {
				var book addressBook
				defer book.close()
				sites, err := survey(&book, []string{"eth0", "lo", "absent"})
				if got := sites["eth0"].gateway; err == nil && (got.String() != c.want || len(sites) != 1) {
					err = fmt.Errorf("the gateway is %v, of %v", got, sites)
				}
				return err
			})
		})
	}
}

func TestAddressesAreListedAgainOnlyWhenTheHostsOwnChange(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("host")
	var book addressBook
	defer book.close()
	read := func() (addresses []hostAddress) {
		host.Must(func() (err error) {
			addresses, err = book.read()
			return err
		})
		return addresses
	}
	before := read()
	host.Run("ip", "address", "add", "192.0.2.100/32", "dev", "lo", "metric", "9475")
	if after := read(); &after[0] != &before[0] {
		t.Error("a VIP had them listed again")
	}
	host.Run("ip", "address", "add", "192.0.2.1/32", "dev", "lo")
	if after := read(); len(after) != len(before)+1 {
		t.Errorf("they were %v, and are %v", before, after)
	}
}

func TestALinkMadeAnewAndThenDropped(t *testing.T) {
	r := newReaching(t)
	r.ask(r.peer.IP4())
	r.expect("- true")
	r.host.Eth0().Recreate()
	r.expect("- true")
	r.Set(Neighbours{Failover: reachFailover})
	lab.Eventually(t, "the sockets to close", func() error {
		if open := strings.TrimSpace(r.host.Run("ss", "-H", "--packet")); open != "" || len(r.Results()) > 0 {
			return fmt.Errorf("there are %q and %v", open, r.Results())
		}
		return nil
	})
}

func TestAProxyIsNoRivalAndHidesNoDeadPort(t *testing.T) {
	r := newReaching(t)
	r.Segment(lab.NetB).Attach(r.gateway, 254)
	for key, value := range map[string]string{
		"ipv4.ip_forward": "1", "ipv4.conf.eth0.proxy_arp": "1", "ipv4.neigh.eth0.proxy_delay": "0",
		"ipv6.conf.all.forwarding": "1", "ipv6.conf.eth0.proxy_ndp": "1", "ipv6.neigh.eth0.proxy_delay": "0",
	} {
		r.gateway.Sysctl("net."+key, value)
	}
	r.gateway.Run("ip", "route", "add", vips[0].Addr.String(), "dev", "eth1")
	r.gateway.Run("ip", "-6", "neigh", "add", "proxy", vips[1].Addr.String(), "dev", "eth0")
	for _, proxied := range vips { // shows that the proxy does answer
		r.ask()
		r.expect("- -")
		r.ask(proxied.Addr)
		r.expect("- true")
	}
	owned := announce.Address{Addr: r.peer.IP6(), Link: "eth0"}
	lab.Eventually(t, "the owner to answer", func() error {
		return r.host.Do(func() error {
			answers, err := Probe(t.Context(), append([]announce.Address{owned}, vips...))
			if answers[vips[0].Addr] != nil || answers[vips[1].Addr] != nil {
				t.Errorf("the proxy counts as a rival: %v", answers)
			}
			if err == nil && answers[owned.Addr] == nil {
				err = fmt.Errorf("the answers are %v", answers)
			}
			return err
		})
	})
	r.host.Eth0().Kill(lab.BothWays)
	r.expect("- false deaf")
}
