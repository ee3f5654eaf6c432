package main

import (
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

func init() {
	const failover = 500 * time.Millisecond
	freeze := signalAll(syscall.SIGSTOP)
	for _, s := range []struct {
		name, when string
		anycast    bool
		strike     fault
		bar        time.Duration
	}{
		{"bgp-sigterm", "the holder is stopped", false, terminate, 50 * time.Millisecond},
		{"bgp-freeze", "the holder freezes, with no BFD", false, freeze, failover + 100*time.Millisecond},
		{"bgp-power", "the holder loses power, with no BFD", false, powerLoss, failover + 100*time.Millisecond},
		{"bgp-anycast", "an anycast node freezes, with BFD at 100 ms x 3", true, freeze, 400 * time.Millisecond},
	} {
		register(scenario{name: s.name, about: "the time until a router forwards to a live node when " + s.when, run: func(t lab.TB) {
			for _, suite := range lab.Suites {
				passed := lab.Scope(func(t lab.TB) {
					r := newRouted(t, suite, failover, s.anycast)
					var times samples
					for run := range *runs {
						times = append(times, r.reroute(t, s.strike, pauseFor(run, failover)))
					}
					row(r.String(), times)
					atMost("worst, in ms", "%.1f", ms(times.worst()), ms(s.bar))
				})
				if !passed {
					t.Errorf("%s failed", suite)
				}
			}
		}})
	}
}

// routed is three nodes that announce a VIP to a router by BGP.
type routed struct {
	*lab.RoutedCluster
	anycast bool
}

var routedVIP = lab.NetC.IP4(100)

func newRouted(t lab.TB, suite lab.Suite, failover time.Duration, anycast bool) *routed {
	config := failoverKey(failover) + fmt.Sprintf(`
		vip.web = { addresses = ["%s"], announce = ["bgp"], anycast = %t }
		[bgp]
		asn = 65001
		[bgp.peer.tor]
		address = "192.0.2.254"
		`, routedVIP, anycast)
	var more []string
	if anycast {
		config += `bfd = { interval = "100ms", multiplier = 3 }`
		if suite == lab.FRR {
			more = []string{"fast BFD"}
		}
	}
	return &routed{newCluster(t, 3, config).Routed(suite, more...), anycast}
}

func (r *routed) String() string          { return "vipd behind " + string(r.Tor.Suite) }
func (r *routed) addresses() []netip.Addr { return []netip.Addr{routedVIP} }
func (r *routed) hosts() []*lab.Host      { return lab.HostsOf(r.Nodes...) }

func (r *routed) settle() (*lab.Host, *lab.Process) {
	r.Up()
	for _, n := range r.Nodes {
		n.WaitStatus("its session", func(s *api.Status) error {
			if !slices.ContainsFunc(s.BGP, func(p api.BGPPeer) bool { return p.Established && (p.BFD == "" || p.BFD == "up") }) {
				return fmt.Errorf("%+v", s.BGP)
			}
			return nil
		})
	}
	if !r.anycast {
		holder := r.Settle("web")
		r.Tor.WaitVia(routedVIP, holder.Host)
		return holder.Host, holder.Daemon
	}
	r.Tor.WaitVia(routedVIP, r.hosts()...)
	time.Sleep(calm) // for the router to spread the traffic anew
	w := r.Outside.Watch(routedVIP)
	defer w.Stop()
	chosen := r.Node(w.WaitHolder())
	return chosen.Host, chosen.Daemon
}

// reroute returns the time from a fault to another node's first answer. An
// outage would say too little: a frozen anycast node's kernel goes on answering.
func (r *routed) reroute(t lab.TB, strike fault, pause func()) time.Duration {
	var (
		at     time.Time
		victim *lab.Process
	)
	w := watchFault(r.Outside, r, func(h *lab.Host, daemon *lab.Process) {
		at, victim = time.Now(), daemon
		strike(h, daemon)
	}, pause)
	w.Stop()
	if !victim.Exited() {
		victim.Kill()
	}
	return untilTurn(t, w, at)
}
