package main

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

// contender is a group of hosts that keeps a VIP with one tool.
type contender interface {
	fmt.Stringer
	addresses() []netip.Addr
	hosts() []*lab.Host
	// settle starts what is not running, waits until the group is ready for a
	// fault, and returns the holder and its daemon.
	settle() (*lab.Host, *lab.Process)
}

// vipd is a cluster whose VIP is called web.
type vipd struct {
	*lab.Cluster
	label string
	vips  []netip.Addr
}

// newVipd builds three nodes with one VIP. A zero failover leaves the default.
func newVipd(t lab.TB, failover time.Duration, addresses ...netip.Addr) *vipd {
	v := &vipd{label: "vipd, defaults", vips: addresses}
	config := vipTable("web", addresses...)
	if failover != 0 {
		v.label = fmt.Sprint("vipd, failover ", failover)
		config = failoverKey(failover) + config
	}
	v.Cluster = newCluster(t, 3, config)
	return v
}

func failoverKey(d time.Duration) string { return fmt.Sprintf("failover = \"%v\"\n", d) }

func vipTable(name string, addresses ...netip.Addr) string {
	var quoted []string
	for _, a := range addresses {
		quoted = append(quoted, `"`+a.String()+`"`)
	}
	return fmt.Sprintf("[vip.%s]\ninterface = \"eth0\"\naddresses = [%s]\n", name, strings.Join(quoted, ", "))
}

func newCluster(t lab.TB, nodes int, config string) *lab.Cluster {
	return newClusterWith(t, lab.ClusterOptions{Nodes: nodes, Config: config})
}

func newClusterWith(t lab.TB, options lab.ClusterOptions) *lab.Cluster {
	options.Disk.Under, options.Disk.Slowable = *disk, options.Disk.Slowable || *syncDelay > 0
	c := lab.NewCluster(t, options)
	if *syncDelay > 0 {
		c.SlowDisks(*syncDelay)
	}
	c.Pace = lab.Fine
	return c
}

func (v *vipd) String() string          { return v.label }
func (v *vipd) addresses() []netip.Addr { return v.vips }
func (v *vipd) hosts() []*lab.Host      { return lab.HostsOf(v.Nodes...) }

func (v *vipd) settle() (*lab.Host, *lab.Process) {
	v.Up()
	holder := v.Settle("web")
	return holder.Host, holder.Daemon
}
