package lab

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/api"
)

// Cluster is the usual arrangement, on one segment with the subnets of NetA:
//
//	lb1 .1   lb2 .2   lb3 .3   etcd1 .201 ...   client .250
//	  └────────┴────────┴──────────┴───────────────┘
//
// The numbers from 100 to 199 are left for VIPs. With TwoNetworks, etcd is on a second
// segment with the subnets of NetB instead, and the nodes reach it by their eth1.
type Cluster struct {
	*Lab
	LAN *Segment
	// Management carries etcd and the beats. It is LAN unless there are TwoNetworks.
	Management *Segment
	Nodes      []*Node
	Etcd       *Etcd // nil if it is embedded
	Client     *Host

	options ClusterOptions
}

// ClusterOptions says what NewCluster builds.
type ClusterOptions struct {
	Nodes int // default 3
	// Config is every node's file, without the [etcd] table, which the lab appends.
	Config string
	// EtcdKeys are more lines for the [etcd] table, such as `ttl = "2s"`.
	EtcdKeys string
	Etcd     EtcdOptions
	// Embedded is how many nodes, from lb1 on, run embedded etcd in place of
	// an external one.
	Embedded int
	// TwoNetworks keeps etcd and the beats off the VIPs' link, as careful sites do.
	TwoNetworks bool
	// Disk is that of the nodes and of etcd's members.
	Disk DiskOptions
}

// NewCluster builds a cluster and starts its etcd, but not yet vipd: see Up.
func NewCluster(t TB, options ClusterOptions) *Cluster {
	t.Helper()
	c := &Cluster{Lab: New(t), options: options}
	c.LAN = c.Segment(NetA)
	if c.Management = c.LAN; options.TwoNetworks {
		c.Management = c.Segment(NetB)
	}
	c.Client = c.LAN.Host("client", 250)
	if options.Embedded == 0 {
		options.Etcd.Disk = options.Disk
		c.Etcd = c.Management.Etcd(options.Etcd)
	}
	for range cmp.Or(options.Nodes, 3) {
		c.AddNode()
	}
	return c
}

// AddNode adds the next node, configured like the others and not yet started.
func (c *Cluster) AddNode() *Node {
	c.t.Helper()
	number := len(c.Nodes) + 1
	n := c.LAN.Host(fmt.Sprint("lb", number), number).Node(c.TOML(c.options.Config))
	n.fitDisk(c.options.Disk)
	if c.Management != c.LAN {
		c.Management.Attach(n.Host, number)
	}
	if c.Etcd == nil {
		n.WriteFile("secret", "a secret that only this lab's nodes share\n")
	}
	c.Nodes = append(c.Nodes, n)
	return n
}

// SlowDisks is SlowDisk for every host that has etcd's data.
func (c *Cluster) SlowDisks(delay time.Duration) (heal func()) {
	c.t.Helper()
	hosts := HostsOf(c.Nodes...)
	if c.Etcd != nil {
		hosts = c.Etcd.Hosts()
	}
	for _, h := range hosts {
		h.SlowDisk(delay)
	}
	return func() { c.SlowDisks(0) }
}

// AddGateway gives the nodes a default route through a new host on LAN, number 254.
func (c *Cluster) AddGateway() *Host {
	c.t.Helper()
	gateway := c.Router("gateway", 254, c.LAN)
	for _, n := range c.Nodes {
		n.Gateway(gateway)
	}
	return gateway
}

// TOML returns config with the cluster's [etcd] table, for Node.Configure.
func (c *Cluster) TOML(config string) string {
	config += "\n"
	if c.Etcd != nil {
		config += c.Etcd.TOML()
	} else {
		config += "[etcd]\nsecret_file = \"secret\"\n"
		for i := 1; i <= c.options.Embedded; i++ {
			config += fmt.Sprintf("members.lb%d = \"%s\"\n", i, c.Management.IP4(i))
		}
	}
	return config + c.options.EtcdKeys + "\n"
}

// Up starts vipd wherever it is not running, and waits until every node sees
// all the others alive.
func (c *Cluster) Up() {
	c.t.Helper()
	for _, n := range c.Nodes {
		if !n.Powered() {
			n.PowerOn()
		}
		if !n.Running() {
			n.Launch()
		}
	}
	for _, n := range c.Nodes {
		n.WaitStatus("every node alive", func(s *api.Status) error {
			for _, want := range c.Nodes {
				if !slices.ContainsFunc(s.Nodes, func(got api.Node) bool { return got.Name == want.Name && got.Alive }) {
					return fmt.Errorf("%s is not", want)
				}
			}
			return nil
		})
	}
}

// Settle waits until every running node agrees that a VIP is served and by whom,
// and the seat has all the witnesses that it can have. It returns the holder.
func (c *Cluster) Settle(vip string) (holder *Node) {
	c.t.Helper()
	running := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.Running() })
	witnesses := min(2, len(running)-1)
	gone := func(name string) bool {
		return !slices.ContainsFunc(running, func(n *Node) bool { return n.Name == name })
	}
	Eventually(c.t, "the nodes to agree on "+vip, func() error {
		var agreed string
		for _, n := range running {
			v, _ := n.Status().FindVIP(vip)
			agreed = cmp.Or(agreed, v.Holder)
			if gone(v.Holder) || v.Holder != agreed || !v.Served || (n.Name == agreed && v.State != api.Holding) ||
				len(v.Witnesses) != witnesses || slices.ContainsFunc(v.Witnesses, gone) {
				return fmt.Errorf("%s says %+v", n, v)
			}
		}
		holder = c.Node(agreed)
		return nil
	})
	return holder
}

// Node returns the node with that name.
func (c *Cluster) Node(name string) *Node {
	c.t.Helper()
	i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name == name })
	if i < 0 {
		c.t.Fatalf("lab: no node is called %q", name)
	}
	return c.Nodes[i]
}

// Others returns every node but one.
func (c *Cluster) Others(n *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(other *Node) bool { return other == n })
}

// HostsOf returns the hosts of nodes, for a fault.
func HostsOf(nodes ...*Node) []*Host {
	var hosts []*Host
	for _, n := range nodes {
		hosts = append(hosts, n.Host)
	}
	return hosts
}
