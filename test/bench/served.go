package main

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

func init() {
	register(scenario{name: "dead-port", about: "the holder's switch port keeps its carrier and passes nothing; etcd and beats are on another network", run: deadPort})
	register(scenario{name: "lost-standby", about: "the holder is stopped a second after its standby lost etcd", run: lostStandby})
	register(scenario{name: "conflict", about: "from another host's letting the address go until vipd answers", run: conflict})
}

const defaultFailover = 500 * time.Millisecond

func twoNetworks(t lab.TB) *vipd { return twoNetworksWith(t, defaultFailover, lab.NetA.IP4(100)) }

func twoNetworksWith(t lab.TB, failover time.Duration, addresses ...netip.Addr) *vipd {
	c := newClusterWith(t, lab.ClusterOptions{Config: failoverKey(failover) + vipTable("web", addresses...), TwoNetworks: true})
	c.AddGateway()
	return &vipd{c, fmt.Sprint("vipd, failover ", failover), addresses}
}

func deadPort(t lab.TB) {
	v := twoNetworks(t)
	k := newKeepalived(t, v.LAN, time.Second, lab.NetA.IP4(101))
	results := map[contender]samples{}
	for run := range *runs {
		for _, c := range []contender{v, k} {
			var heal func()
			kill := func(h *lab.Host, _ *lab.Process) { heal = h.Eth0().Kill(lab.BothWays) }
			results[c] = append(results[c], outage(v.Client, kill)(c, pauseFor(run, time.Second)))
			heal()
		}
	}
	row(v.String(), results[v])
	row(k.String(), results[k])
	atMost("the worst of vipd's", "%.0f ms", ms(results[v].worst()), ms(2*defaultFailover))
	costs, writes := measureIdle(v.Etcd, v.hosts())
	row("idle, with its link being tried", fmt.Sprintf("%v, %d etcd writes", costs[0], writes))
}

func lostStandby(t lab.TB) {
	v := twoNetworks(t)
	var outages, stops samples
	for run := range *runs {
		var heal func()
		outages = append(outages, outage(v.Client, func(h *lab.Host, daemon *lab.Process) {
			standby := v.Node(h.Name).WaitVIP("web", "a standby", func(vip api.VIP) bool { return vip.Standby != "" }).Standby
			heal = v.Cut(v.Node(standby).Host, v.Etcd.Hosts()...)
			time.Sleep(time.Second)
			began := time.Now()
			daemon.Stop()
			stops = append(stops, time.Since(began))
		})(v, pauseFor(run, defaultFailover)))
		heal()
	}
	row("the client's outage", outages)
	row("until vipd has exited", stops)
	atMost("the worst outage", "%.0f ms", ms(outages.worst()), 2000)
}

func conflict(t lab.TB) {
	v := twoNetworks(t)
	stranger, prefix := v.LAN.Host("stranger", 50), netip.PrefixFrom(v.vips[0], 32)
	var delays samples
	for run := range *runs {
		stranger.Eth0().AddAddress(prefix)
		w := v.Client.Watch(v.vips[0]) // an old one would see no turn if the last holder holds again
		v.Up()
		v.Nodes[0].WaitWarning("address-in-use")
		pauseFor(run, defaultFailover)()
		letGo := time.Now()
		stranger.Eth0().RemoveAddress(prefix)
		w.WaitFor(v.Settle("web").Name)
		delays = append(delays, untilTurn(t, w, letGo))
		w.Stop()
		for _, n := range v.Nodes {
			n.Daemon.Stop()
		}
	}
	row(v.String(), delays)
	atMost("the worst of those", "%.0f ms", ms(delays.worst()), 1000)
}
