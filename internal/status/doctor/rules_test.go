package doctor

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/api/apitest"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
)

// sound returns the facts of a node with nothing wrong.
func sound() *facts {
	status := apitest.Status()
	status.Warnings = nil
	status.VIPs[0].Standby = "lb1"
	for i := range status.Nodes {
		status.Nodes[i].Config = map[string]string{"failover": "a", "vip.web": "b"}
	}
	return &facts{
		cfg: &config.Config{
			Failover:  500 * time.Millisecond,
			VIPs:      map[string]*config.VIP{"web": {SNATSources: []netip.Prefix{netip.MustParsePrefix("2001:db8:1::/48")}}},
			Services:  map[string]*config.Service{"https": {VIP: "db", Forward: config.FullNAT}},
			Templates: map[string]*config.Template{"haproxy": {Target: "/etc/haproxy/haproxy.cfg"}},
		},
		status:       status,
		root:         fstest.MapFS{"proc/net/ip_vs": {}},
		readOnly:     map[string]bool{},
		endpoints:    map[string][]netip.Addr{"etcd:2379": {netip.MustParseAddr("192.0.2.11")}},
		links:        []link{{name: "eth0.7", index: 2, arp: true, arp32: true, hasIP6: true}},
		certificates: []certificate{{path: "/c.pem", expires: status.Time.Add(31 * 24 * time.Hour)}},
		commands:     []command{{program: "/bin/up", keys: []string{"vip.web.on_acquire"}, acts: true}},
	}
}

// files makes files on the host, from paths and texts in turn.
func files(pairs ...string) func(*facts) {
	return func(f *facts) {
		for i := 0; i < len(pairs); i += 2 {
			f.root.(fstest.MapFS)[strings.TrimPrefix(pairs[i], "/")] = &fstest.MapFile{Data: []byte(pairs[i+1] + "\n")}
		}
	}
}

func networkd(unit string, more ...string) func(*facts) {
	return files(append(more,
		"/run/systemd/netif/links/2", "ADMIN_STATE=configured\nNETWORK_FILE=/run/systemd/network/10-eth.network",
		"/run/systemd/network/10-eth.network", unit)...)
}

func checksFile(path, mount string) func(*facts) {
	return func(f *facts) {
		f.cfg.Checks = map[string]*config.Check{"c": {File: path}}
		files("/proc/self/mountinfo", mount)(f)
	}
}

func TestRules(t *testing.T) {
	const (
		keep   = "[Network]\r\n KeepConfiguration = Yes \r"
		dropIn = "/etc/systemd/network/10-eth.network.d/vipd.conf"
	)
	mac := net.HardwareAddr{2, 0, 0, 0, 0, 9}
	for name, c := range map[string]struct {
		spoil      func(*facts)
		code, text string // no code: no finding
	}{
		"sound":       {func(*facts) {}, "", ""},
		"through VIP": {func(f *facts) { f.endpoints["lb:1"] = f.status.VIPs[2].Addresses[1:] }, "etcd-through-vip", "lb:1 is reached through the VIP web"},
		"etcd on a holder": {func(f *facts) {
			f.status.Etcd.Mode, f.status.Etcd.Members = api.EtcdEmbedded, 1
			f.cfg.Etcd.Members = map[string]netip.AddrPort{f.status.VIPs[0].Holder: {}}
		}, "etcd-on-vip-node", "only member is on lb"},
		"etcd on a node with no VIP": {func(f *facts) {
			f.status.Etcd.Mode, f.status.Etcd.Members = api.EtcdEmbedded, 1
			f.status.Nodes = append(f.status.Nodes, api.Node{Name: "vote"})
			f.cfg.Etcd.Members = map[string]netip.AddrPort{"vote": {}}
			f.vips = map[string]*config.VIP{"web": {Nodes: []string{"lb1", "lb2"}}}
		}, "", ""},
		"external etcd on loopback": {func(f *facts) {
			f.status.Etcd.Mode, f.status.Etcd.Members = api.EtcdExternal, 1
			f.vips = map[string]*config.VIP{"web": {}}
			f.endpoints["localhost:2379"] = []netip.Addr{netip.IPv6Loopback()}
		}, "etcd-on-vip-node", "only member is on lb2"},
		"slow disk": {func(f *facts) {
			f.cfg.Etcd.Endpoints, f.commits = []string{"a", "b"}, map[string]time.Duration{"a": time.Millisecond, "b": time.Second}
		}, "etcd-disk-slow", "at b takes 1s"},
		"slow etcd":    {func(f *facts) { f.status.Etcd.Latency = api.Duration(200 * time.Millisecond) }, "etcd-slow", `failover = "610ms"`},
		"versions":     {func(f *facts) { f.status.Nodes[0].Version = "1.1.0" }, "version-differs", "1.0.0 on lb2, lb3; 1.1.0 on lb1"},
		"files":        {func(f *facts) { f.status.Nodes[2].Config["vip.web"] = "c" }, "config-differs", "lb2 and lb3 differ in vip.web"},
		"a new VIP":    {func(f *facts) { f.status.Nodes[0].Config["vip.db"] = "c" }, "config-differs", "lb2 and lb1 differ in vip.db"},
		"a third vote": {func(f *facts) { delete(f.status.Nodes[2].Config, "vip.web") }, "", ""},
		"dead and old": {func(f *facts) { f.status.Nodes[3].Version, f.status.Nodes[3].Config["failover"] = "0.9", "c" }, "", ""},
		"no standby":   {func(f *facts) { f.status.VIPs[0].Standby = "" }, "no-standby", "take over db"},
		"not served":   {func(f *facts) { f.status.VIPs[1].Served = false }, "not-served", "vipctl why dns"},
		"a warning":    {func(f *facts) { f.status.Warnings = []diag.Warning{{Code: "bgp-session-down"}} }, "bgp-session-down", "TCP 179"},
		"in the status": {func(f *facts) {
			f.status.Nodes[0].Version = "1.1.0"
			f.status.Warnings = ClusterWarnings(f.cfg, f.status)
		}, "version-differs", "upgrade"},
		"another MAC": {func(f *facts) { f.answers = []answer{{"db", f.status.VIPs[0].Addresses[0], mac}} }, "address-conflict", "02:00:00:00:00:09 also answers for 192.0.2.101"},
		"another MAC, known": {func(f *facts) {
			f.answers = []answer{{vip: "db", mac: mac}}
			f.status.Warnings = []diag.Warning{{Code: "address-conflict", VIP: "db"}}
		}, "address-conflict", "keepalived"},

		"networkd":           {networkd("[Network]\n#KeepConfiguration=yes"), "networkd-strips", dropIn},
		"networkd, static":   {networkd("[Network]\nKeepConfiguration=static"), "networkd-strips", "eth0.7"},
		"networkd, section":  {networkd("[Link]\nKeepConfiguration=yes"), "networkd-strips", "eth0.7"},
		"networkd keeps":     {networkd(keep), "", ""},
		"networkd, mended":   {networkd("[Network]", dropIn, keep), "", ""},
		"networkd, undone":   {networkd(keep, dropIn, "[Network]\nKeepConfiguration=no"), "networkd-strips", "eth0.7"},
		"networkd, not ours": {files("/run/systemd/netif/links/2", "ADMIN_STATE=unmanaged"), "", ""},
		"NetworkManager":     {files("/run/NetworkManager/devices/2", "[device]\nmanaged=true"), "networkmanager-strips", "interface-name:eth0.7"},
		"unmanaged":          {files("/run/NetworkManager/devices/2", "[device]\nmanaged=false"), "", ""},

		"capability":    {func(f *facts) { f.unfit = errors.New("needs CAP_NET_RAW") }, "capability-missing", "CAP_NET_RAW"},
		"no IPVS":       {func(f *facts) { f.root = fstest.MapFS{} }, "module-missing", "modprobe ip_vs"},
		"no balancer":   {func(f *facts) { f.root, f.cfg.Services["https"].NoBalancer = fstest.MapFS{}, true }, "", ""},
		"arp_ignore 2":  {files("/proc/sys/net/ipv4/conf/all/arp_ignore", "2"), "sysctl", "net.ipv4.conf.all.arp_ignore = 1"},
		"arp_ignore 1":  {files("/proc/sys/net/ipv4/conf/eth0.7/arp_ignore", "1"), "", ""},
		"IPv6 off":      {files("/proc/sys/net/ipv6/conf/eth0.7/disable_ipv6", "1"), "sysctl", "net.ipv6.conf.eth0/7.disable_ipv6 = 0"},
		"source NAT":    {files(forwarding6, "0"), "sysctl", "snat_sources of web"},
		"vipd will set": {files(forwarding4, "0"), "", ""},
		"vipd may not":  {func(f *facts) { files(forwarding4, "0")(f); f.readOnly[forwarding4] = true }, "sysctl", "net.ipv4.ip_forward = 1"},

		"neighbours elsewhere": {func(f *facts) {
			files("/proc/sys/net/ipv4/conf/eth0.7/rp_filter", "1")(f)
			f.ways = []way{{vip: "db", addr: f.status.VIPs[0].Addresses[0], link: "eth0.7", arp: true, subnet: netip.MustParsePrefix("192.0.2.0/24"), near: []string{"eth1"}}}
		}, "rp-filter", "db to the hosts of 192.0.2.0/24 would leave by eth1"},
		"no rp_filter in IPv6": {func(f *facts) {
			files("/proc/sys/net/ipv4/conf/all/rp_filter", "1")(f)
			f.ways = []way{{vip: "web", addr: f.status.VIPs[2].Addresses[1], link: "eth0.7", arp: true, far: []string{"eth1"}}}
		}, "", ""},
		"one cause, many VIPs": {func(f *facts) {
			f.ways = []way{{vip: "db", routed: true}, {vip: "db", routed: true}, {vip: "web", routed: true}}
		}, "no-route-back", "from db, web have"},
		"a service's check, by name": {func(f *facts) {
			f.vips = map[string]*config.VIP{"db": {RequireServices: []string{"https"}}}
			f.cfg.Services["https"].Checks = []*config.Check{{Target: config.HostPort{Host: "db.example"}}}
			f.targets = map[string][]netip.Addr{"db.example": f.status.VIPs[0].Addresses}
		}, "check-through-vip", "guards db and is aimed at it (db.example)"},

		"expiring":   {func(f *facts) { f.certificates[0].expires = f.status.Time.Add(24 * time.Hour) }, "certificate-expiring", "2026-01-06"},
		"expired":    {func(f *facts) { f.certificates[0].expires = f.status.Time }, "certificate-expired", "/c.pem"},
		"unreadable": {func(f *facts) { f.certificates[0].err = errors.New("gone") }, "certificate-unreadable", "gone"},
		"hook":       {func(f *facts) { f.commands[0].err = errors.New("gone") }, "hook-cannot-run", "/bin/up (vip.web.on_acquire)"},
		"systemctl":  {func(f *facts) { f.commands[0].program = "systemctl" }, "hook-needs-root", "privileged"},
		"bfdd": {func(f *facts) {
			f.status.BGP = []api.BGPPeer{{Established: true, BFD: "up"}}
			files("/proc/7/cmdline", "/usr/lib/frr/watchfrr\x00-d\x00zebra\x00bfdd\x00")(f)
		}, "bfd-port-wanted", "3784"},
		"polkit":      {func(f *facts) { f.commands[0].program = "systemctl"; files(polkitRules, "")(f) }, "", ""},
		"host's tmp":  {checksFile("/tmp/down", "30 1 8:1 /var/tmp /tmp rw"), "", ""},
		"private tmp": {checksFile("/tmp/down", "30 1 8:1 /tmp/systemd-private-1-vipd.service-a/tmp /tmp rw"), "check-file-hidden", "check.c looks for /tmp/down"},
		"as root":     {func(f *facts) { f.commands[0].program, f.privileged = "systemctl", true }, "", ""},
		"as a check":  {func(f *facts) { f.commands[0].program, f.commands[0].acts = "systemctl", false }, "", ""},
		"template":    {func(f *facts) { f.readOnly["/etc/haproxy"] = true }, "template-unwritable", "/etc/haproxy"},
		"a gap":       {func(f *facts) { f.gaps = []error{errors.New("list the links")} }, "not-examined", "could not list the links"},
	} {
		f := sound()
		c.spoil(f)
		got := diagnose(f)
		if c.code == "" && len(got) == 0 {
			continue
		}
		if len(got) != 1 || string(got[0].Code) != c.code || got[0].Fix == "" || !strings.Contains(got[0].Message+got[0].Fix, c.text) {
			t.Errorf("%s: got %+v, want %q with %q", name, got, c.code, c.text)
		}
	}
}

func TestSystemctlBesidePolkitIsAdvice(t *testing.T) {
	f := sound()
	f.commands[0].program = "/usr/bin/systemctl"
	files(polkitRules, "")(f)
	if got := advise(f); len(got) != 1 || got[0].Code != diag.HookNeedsPolkit {
		t.Errorf("got %+v", got)
	}
	f.privileged = true
	if got := advise(f); len(got) > 0 {
		t.Errorf("as root, got %+v", got)
	}
}

func TestAMoveBetweenLikeSharesIsNoPile(t *testing.T) {
	f := sound()
	f.rebalance = map[string]string{"web": "lb3"}
	if got := advise(f); len(got) > 0 {
		t.Errorf("got %+v", got)
	}
}
