//go:build ipvs

package ipvs

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

func TestMain(m *testing.M) {
	lab.Enter()
	// Loading these on demand would stall an emulated kernel while the daemons'
	// timers run. It may fail where they are built in; a missing one fails its test.
	_ = exec.Command("modprobe", "-qa", "ip_vs_rr", "ip_vs_wrr", "ip_vs_wlc", "nft_chain_nat", "nft_masq", "nft_ct", "sctp", "ipip", "fou", "ip_gre", "ip_vs_sh").Run()
	m.Run()
}

// Each service has a port of its own.
const (
	portFullNAT uint16 = 8001 + iota
	portNAT
	portDirect
	portTunnel
	portWeights
	portUDP
	portSCTP
	portMark
	portSticky
	portRuntime
	portNodesDirect
	portNodesNAT
	portTunnels
	portLimits
	portHashed
)

// modes are the ports of the four ways of forwarding.
var modes = map[string]uint16{"fullnat": portFullNAT, "nat": portNAT, "direct": portDirect, "tunnel": portTunnel}

func web(port uint16) netip.AddrPort   { return netip.AddrPortFrom(lab.NetA.IP4(100), port) }
func web6(port uint16) netip.AddrPort  { return netip.AddrPortFrom(lab.NetA.IP6(100), port) }
func nodes(port uint16) netip.AddrPort { return netip.AddrPortFrom(lab.NetA.IP4(101), port) }

// The timers are long because the kernel may be emulated.
const file = `
failover = "30s"

[ipvs]
sync = { interface = "eth1", id = 1 }

[vip.web]
addresses = ["192.0.2.100", "2001:db8::100", "198.51.100.100"]

[vip.nodes]
addresses = ["192.0.2.101"]

[service.fullnat]
vip = "web"
port = 8001
forward = "fullnat"
scheduler = "rr"
CHECK
servers = ["192.0.2.11", "192.0.2.12", "2001:db8::11", "2001:db8::12"]

[service.nat]
vip = "web"
port = 8002
forward = "nat"
scheduler = "rr"
CHECK
servers = ["198.51.100.11", "198.51.100.12"]

[service.direct]
vip = "web"
port = 8003
forward = "direct"
scheduler = "rr"
CHECK
servers = ["192.0.2.11", "192.0.2.12"]

[service.tunnel]
vip = "web"
port = 8004
forward = "tunnel"
scheduler = "rr"
CHECK
servers = ["192.0.2.11", "192.0.2.12"]

[service.weights]
vip = "web"
port = 8005
forward = "fullnat"
scheduler = "wrr"
drain_timeout = "10m"
check = false
servers = [{ address = "192.0.2.11", weight = 3 }, "192.0.2.12"]

[service.udp]
vip = "web"
port = 8006
protocol = "udp"
forward = "fullnat"
scheduler = "rr"
check = false
servers = ["192.0.2.11", "192.0.2.12", "2001:db8::11", "2001:db8::12"]

[service.sctp]
vip = "web"
port = 8007
protocol = "sctp"
forward = "nat"
scheduler = "rr"
check = false
servers = ["198.51.100.11", "198.51.100.12"]

[service.mark]
vip = "web"
fwmark = 7
forward = "fullnat"
scheduler = "rr"
check = false
servers = ["192.0.2.11", "192.0.2.12"]

[service.sticky]
vip = "web"
port = 8009
forward = "direct"
scheduler = "rr"
persistence = "1h"
drain_timeout = "10m"
CHECK
servers = ["192.0.2.11", "192.0.2.12"]

[service.runtime]
vip = "web"
port = 8010
forward = "fullnat"
scheduler = "rr"
check = false
servers = [{ address = "192.0.2.11", backup = true }]

[service.nodes-direct]
vip = "nodes"
port = 8011
node_port = 8011
forward = "direct"
scheduler = "rr"
check = false

[service.nodes-nat]
vip = "nodes"
port = 443
node_port = 8012
forward = "fullnat"
scheduler = "rr"
check = false
`

const check = `check = { tcp = ":", interval = "3s", timeout = "3s", rise = 1, fall = 3 }`

// farm is three directors and four servers. The VIP's third address is the
// gateway of the servers behind NAT.
//
//	client .250    a .11    b .12    etcd
//	   └────┬────────┴────────┴───────┘     192.0.2.0/24, 2001:db8::/64
//	  lb1 lb2 lb3
//	        └────────┬────────┐             198.51.100.0/24, and connection sync
//	              nat-a .11  nat-b .12
type farm struct {
	*lab.Cluster
	a, b, natA, natB *server
	config           string
}

func newFarm(t *testing.T) *farm {
	f := &farm{config: strings.ReplaceAll(file, "CHECK", check)}
	f.Cluster = lab.NewCluster(t, lab.ClusterOptions{Config: f.config, EtcdKeys: `ttl = "20s"`})
	f.Pace = lab.Pace{Probe: 250 * time.Millisecond, Solicit: 250 * time.Millisecond}
	back := f.Segment(lab.NetB)
	for i, n := range f.Nodes {
		back.Attach(n.Host, i+1)
		newServer(n.Host, portNodesDirect, portNodesNAT)
	}
	front := func(name string, number int) *server {
		s := newServer(f.LAN.Host(name, number), portFullNAT, portDirect, portTunnel, portWeights, portMark, portSticky, portRuntime, portTunnels, portLimits, portHashed)
		s.serveUDP(t, netip.AddrPortFrom(s.IP4(), portUDP))
		s.serveUDP(t, netip.AddrPortFrom(s.IP6(), portUDP))
		// What direct routing and tunnels ask of a server.
		s.Sysctl("net.ipv4.conf.all.arp_ignore", "1")
		s.Sysctl("net.ipv4.conf.all.arp_announce", "2")
		s.Sysctl("net.ipv4.conf.all.rp_filter", "0")
		s.Sysctl("net.ipv4.conf.default.rp_filter", "0")
		s.Run("ip", "-batch", s.WriteFile("tunnel", fmt.Sprintf(
			"link add in0 up type ipip local %s\naddress add 192.0.2.100/32 dev in0\n", s.IP4())))
		return s
	}
	behind := func(name string, number int) *server {
		s := newServer(back.Host(name, number), portNAT)
		s.serveSCTP(t, portSCTP)
		s.Route(lab.NetA.V4, lab.NetB.IP4(100))
		return s
	}
	f.a, f.b, f.natA, f.natB = front("a", 11), front("b", 12), behind("nat-a", 11), behind("nat-b", 12)
	f.Up()
	return f
}

// reload changes a node's file, until the next reload.
func (f *farm) reload(n *lab.Node, oldNew ...string) {
	n.Configure(f.TOML(strings.NewReplacer(oldNew...).Replace(f.config)))
	n.MustCtl("reload")
}

// waitServer waits until a node's status has a server that passes check. An
// absent one is given as the zero Server.
func waitServer(n *lab.Node, service, address, what string, check func(api.Server) bool) {
	n.WaitStatus(fmt.Sprintf("%s of %s %s", address, service, what), func(status *api.Status) error {
		var found api.Server
		for _, s := range status.Services {
			for _, server := range s.Servers {
				if s.Name == service && server.Address == address {
					found = server
				}
			}
		}
		if !check(found) {
			return fmt.Errorf("it is %+v", found)
		}
		return nil
	})
}

// waitKernel waits until one of a host's files in /proc/net has, or lacks, a text.
func waitKernel(t *testing.T, h *lab.Host, name, text string, present bool) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("%s in %s of %s is %t", text, name, h, present), func() error {
		return h.Do(func() error {
			table, err := os.ReadFile("/proc/thread-self/net/" + name)
			if err == nil && strings.Contains(string(table), text) != present {
				err = fmt.Errorf("it has:\n%s", table)
			}
			return err
		})
	})
}

// hex is an IPv4 address and port as those files print it, with sep between them.
func hex(a netip.AddrPort, sep string) string {
	return fmt.Sprintf("%X%s%04X", a.Addr().AsSlice(), sep, a.Port())
}
