package main

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

const (
	failover = 300 * time.Millisecond
	ttl      = 2 * time.Second
	// bound is docs/holding.md's limit on the time from the last fault's end
	// until every VIP is served. It counts from when etcd and BGP work again.
	bound = 4*ttl + 4*failover

	linger = 2 * time.Second

	httpPort = 9476
)

// vip is one VIP and the client's view of its two addresses.
type vip struct {
	name, announce string
	addresses      [2]netip.Addr
	watches        [2]*lab.Watch
}

// farNet lies beyond the router. There are only three IPv4 ranges for
// documentation, so it has the half of NetC that the routed VIP is not in.
var farNet = lab.Net{V4: netip.MustParsePrefix("203.0.113.128/25"), V6: netip.MustParsePrefix("2001:db8:f::/64")}

// shape is a kind of cluster.
type shape string

const (
	five  shape = "five"  // with a three-member etcd of its own
	mixed shape = "mixed" // the same, with lb1 and lb2 of the first release
	pair  shape = "pair"  // two nodes with embedded etcd and a referee, and no BGP
)

var shapes = []shape{five, mixed, pair}

// cluster is the system under test:
//
//	 ┌───────┬──────┬─────────┐                               NetB: etcd and beats
//	lb1 ... lb5   etcd1 ... etcd3   client   tor (BIRD)   outside
//	 └───────┴────────────────────────┴───────┘ └───────────┘ NetA: VIPs and BGP; farNet
type cluster struct {
	*lab.Cluster
	t       lab.TB
	shape   shape
	vips    []*vip
	referee *lab.Host
	// elder is never restarted, so that a leak has the whole run to show in. A pair has none.
	elder *lab.Node
}

func newCluster(t lab.TB, shape shape) *cluster {
	c := &cluster{t: t, shape: shape, vips: []*vip{
		{name: "web", announce: "arp", addresses: [2]netip.Addr{lab.NetA.IP4(100), lab.NetA.IP6(100)}},
		{name: "api", announce: "bgp", addresses: [2]netip.Addr{lab.NetC.IP4(100), lab.NetC.IP6(100)}},
	}}
	options := lab.ClusterOptions{
		Nodes: 5, TwoNetworks: true, EtcdKeys: fmt.Sprintf("ttl = %q", ttl), Disk: lab.DiskOptions{Slowable: true},
		Etcd: lab.EtcdOptions{Members: 3, Flags: []string{"--heartbeat-interval=50", "--election-timeout=500"}},
	}
	if shape == pair {
		options.Nodes, options.Embedded, c.vips = 2, 2, c.vips[:1]
	}
	c.Cluster = lab.NewCluster(t, options)
	for i, n := range c.Nodes {
		if shape == mixed && i < 2 {
			if n.Programs = lab.FirstRelease(t); n.Programs == "" {
				t.Fatalf("this checkout lacks the first release")
			}
		}
		c.configure(n, failover)
		n.OnBoot(n.AnswerCalls)
	}
	far := c.Segment(farNet)
	router, outside := c.Router("tor", 254, c.LAN), far.Host("outside", 2)
	far.Attach(router, 1)
	c.referee = router
	for _, h := range append(lab.HostsOf(c.Nodes...), outside) {
		h.Gateway(router)
	}
	if shape != pair {
		c.elder = c.Nodes[4]
		router.Routing(lab.BIRD, c.birdConfig())
	}
	c.Up()

	c.Pace = lab.Pace{Probe: 10 * time.Millisecond, Solicit: 5 * time.Millisecond}
	for _, v := range c.vips {
		for i, addr := range v.addresses {
			if v.announce == "arp" {
				v.watches[i] = c.Client.Watch(addr)
			} else {
				v.watches[i] = outside.Watch(addr)
				v.watches[i].JudgeOn(c.Client.Eth0())
			}
			v.watches[i].AllowOverlaps() // they are reported with the faults that led to them
			v.watches[i].WaitHolder()
		}
	}
	return c
}

func (c *cluster) configure(n *lab.Node, failover time.Duration) {
	var text strings.Builder
	fmt.Fprintf(&text, "failover = %q\nhttp = \"127.0.0.1:%d\"\n", failover, httpPort)
	if c.shape != pair {
		text.WriteString("[bgp]\nasn = 65001\n[bgp.peer.tor]\naddress = \"192.0.2.254\"\n")
	}
	for _, v := range c.vips {
		// On eth0, a routed VIP answers neighbour discovery too, and so the judge can see it.
		fmt.Fprintf(&text, "[vip.%s]\naddresses = [%q, %q]\ninterface = \"eth0\"\nannounce = [%q]\n", v.name, v.addresses[0], v.addresses[1], v.announce)
		if v.announce == "arp" && n.Programs == "" {
			fmt.Fprintf(&text, "linger = %q\n", linger)
		}
		if c.shape == pair {
			text.WriteString("referee = \"gateway\"\n")
		}
	}
	n.Configure(c.TOML(text.String()))
}

// etcdHosts returns the hosts of etcd's members.
func (c *cluster) etcdHosts() []*lab.Host {
	if c.Etcd == nil {
		return lab.HostsOf(c.Nodes...)
	}
	return c.Etcd.Hosts()
}

func (c *cluster) birdConfig() string {
	var text strings.Builder
	text.WriteString(`router id 192.0.2.254;
protocol device {}
protocol kernel { ipv4 { export all; }; }
protocol kernel { ipv6 { export all; }; }
template bgp vipd {
	local 192.0.2.254 as 65000;
	passive on;
	error wait time 1, 1;
	ipv4 { import all; export none; };
	ipv6 { import all; export none; };
}
`)
	for _, n := range c.Nodes {
		fmt.Fprintf(&text, "protocol bgp %s from vipd { neighbor %v as 65001; }\n", n.Name, n.IP4())
	}
	return text.String()
}
