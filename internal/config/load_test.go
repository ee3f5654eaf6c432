package config

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const testPath = "/etc/vipd/vipd.toml"

var (
	ip     = netip.MustParseAddr
	prefix = netip.MustParsePrefix
	ipPort = netip.MustParseAddrPort

	sameValues = cmp.Options{
		cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}, netip.AddrPort{}),
		cmpopts.EquateEmpty(),
		cmp.Transformer("text", func(r *regexp.Regexp) string { return fmt.Sprint(r) }),
	}
)

func fullText(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/full.toml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func mustParse(t testing.TB, text string) *Config {
	t.Helper()
	c, err := Parse(testPath, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// problems returns the mistakes that err lists.
func problems(t *testing.T, err error) []Problem {
	t.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("got %v, want an *Error", err)
	}
	return e.Problems
}

// expectOne fails unless err is a single mistake that contains want.
func expectOne(t *testing.T, err error, want string) {
	t.Helper()
	if got := problems(t, err); len(got) != 1 || !strings.Contains(got[0].String(), want) {
		t.Errorf("got:\n%v\nwant one mistake with: %s", err, want)
	}
}

// writeFiles writes files into a new folder and returns its vipd.toml.
func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "vipd.toml")
}

// usual fills in a check's default timers.
func usual(c Check) *Check {
	c.Interval, c.Timeout, c.Rise, c.Fall = time.Second, time.Second, 2, 3
	return &c
}

func TestEveryKey(t *testing.T) {
	const s = time.Second
	arp := []Method{AnnounceARP}
	want := &Config{
		Path: testPath, Node: "lb1", Cluster: "edge", Failover: 300 * time.Millisecond,
		PeerAddress: ip("192.0.2.1"), PeerPort: 9000, ControlSocket: "/run/edge.sock", StateDir: "/etc/vipd/state",
		HTTP: "127.0.0.1:9476", LogLevel: slog.LevelWarn, LogFormat: LogJSON,
		Etcd: Etcd{
			Endpoints: []string{"https://192.0.2.11:2379", "https://etcd.example.org:443"}, TTL: 8 * s,
			CAFile: "/etc/vipd/ca.pem", CertFile: "/etc/vipd/cert.pem", KeyFile: "/keys/key.pem",
			Username: "Vipd", PasswordFile: "/etc/vipd/password",
		},
		VIPs: map[string]*VIP{
			"web": {
				Name: "web", Interface: "eth0",
				Addresses: []Address{{Prefix: prefix("192.0.2.100/32"), Interface: "eth0"}, {Prefix: prefix("2001:db8::100/64"), Interface: "eth0"}, {Prefix: prefix("203.0.113.2/30"), Interface: "eth1"}},
				Announce:  []Method{AnnounceARP, AnnounceUPnP, AnnounceExec},
				Exec:      Provider{Command{"/etc/vipd/bin/fip", "assign"}, Command{"fip", " mine "}, 5 * s, 2 * s},
				Nodes:     []string{"lb1", "lb2"}, Prefer: []string{"lb2"}, PreemptAfter: new(time.Duration), Avoid: []string{"db"},
				RequireChecks: []string{"proxy"}, RequireServices: []string{"https"}, KeepWithoutQuorum: true,
				SNATSources:    []netip.Prefix{prefix("198.51.100.0/24")},
				BeforeAnnounce: Command{"/bin/before"}, OnAcquire: Command{"/bin/up", "web"}, OnRelease: Command{"/bin/down"}, HookTimeout: 3 * s, OnConflict: ConflictWait,
			},
			"db":     {Name: "db", Pool: "public", Announce: arp, HookTimeout: 10 * s, OnConflict: ConflictWait},
			"api":    {Name: "api", Resolve: "api.example.org", Announce: arp, HookTimeout: 10 * s, OnConflict: ConflictWait},
			"leased": {Name: "leased", DHCP: &DHCP{Hostname: "leased"}, Interface: "eth0", Announce: arp, HookTimeout: 10 * s, OnConflict: ConflictWait},
			"dns": {
				Name: "dns", Addresses: []Address{{Prefix: prefix("203.0.113.53/32")}}, Anycast: true,
				Announce: []Method{AnnounceBGP, AnnounceRoute}, HookTimeout: 10 * s, OnConflict: ConflictWait,
				BGP: RouteAttributes{[]uint32{65000<<16 | 100, 0xffffff01}, [][3]uint32{{65000, 1, 2}}, 200, 2},
			},
		},
		Pools: map[string]*Pool{"public": {"public", []Range{
			{ip("192.0.2.200"), ip("192.0.2.220")}, {ip("2001:db8::200"), ip("2001:db8::2ff")}, {ip("203.0.113.129"), ip("203.0.113.254")},
		}, 2 * time.Hour}},
		Checks: map[string]*Check{
			"proxy": {
				Name: "proxy", Kind: CheckHTTP, URL: &url.URL{Scheme: "https", Host: "127.0.0.1:8404", Path: "/health"},
				Status: []int{200, 204}, Body: regexp.MustCompile("^ok"), Host: "example.org", CAFile: "/etc/vipd/web-ca.pem",
				Interval: 3 * s, Timeout: 2 * s, Rise: 4, Fall: 5,
			},
			"ssh":    {Name: "ssh", Kind: CheckTCP, Target: HostPort{"::1", 22}, Interval: s / 10, Timeout: s / 10, Rise: 2, Fall: 3},
			"echo":   usual(Check{Name: "echo", Kind: CheckUDP, Target: HostPort{"127.0.0.1", 7}, Send: "ping\n", Expect: regexp.MustCompile("ping")}),
			"names":  usual(Check{Name: "names", Kind: CheckDNS, Target: HostPort{"127.0.0.1", 53}, Query: "example.org"}),
			"rpc":    usual(Check{Name: "rpc", Kind: CheckGRPC, Target: HostPort{"localhost", 50051}, Service: "Orders"}),
			"script": usual(Check{Name: "script", Kind: CheckExec, Exec: Command{"true"}}),
			"flag":   usual(Check{Name: "flag", Kind: CheckFile, File: "/run/ready"}),
			"uplink": usual(Check{Name: "uplink", Kind: CheckLink, Link: "eth1"}),
			"leader": {Name: "leader", Kind: CheckEtcdKey, EtcdKey: "/service/pg/leader", Equals: "lb1", OwnName: true, Interval: s, Timeout: s, Rise: 1, Fall: 1},
			"site":   {Name: "site", Kind: CheckEtcdKey, EtcdKey: "/site", Equals: "East", Interval: s, Timeout: s, Rise: 1, Fall: 1},
		},
		Services: map[string]*Service{
			"https": {
				Name: "https", VIP: "web", Ports: []uint16{443, 8443}, Protocol: TCP, Scheduler: "mh", SchedulerFlags: []string{"mh-port"},
				Forward: FullNAT, Persistence: 5 * time.Minute, DrainTimeout: time.Minute, MinHealthy: 2, NodePort: 6443,
				OnServerUp: Command{"up"}, OnServerDown: Command{"down"}, HookTimeout: time.Minute,
				Checks: []*Check{usual(Check{Name: "https", Kind: CheckHTTP, URL: &url.URL{Scheme: "https", Host: ":8443", Path: "/healthz"}, Insecure: true, BodyMD5: "0123456789abcdef0123456789abcdef"})},
				Servers: []Server{
					{Address: ipPort("198.51.100.11:8443"), Weight: 1},
					{Address: ipPort("198.51.100.12:0"), MaxConnections: 10},
					{Address: ipPort("[2001:db8:1::19]:8443"), Weight: 1, Backup: true},
				},
			},
			"marked": {
				Name: "marked", Address: ip("203.0.113.80"), FWMark: 7, Protocol: TCP, Scheduler: "wlc",
				Forward: Tunnel, TunnelType: TunnelGUE, TunnelPort: 6080, DrainTimeout: 30 * s, MinHealthy: 1, HookTimeout: 10 * s,
			},
			"proxied": {
				Name: "proxied", VIP: "web", Ports: []uint16{53}, Protocol: UDP, NoBalancer: true, Scheduler: "wlc", DrainTimeout: 30 * s, MinHealthy: 1, HookTimeout: 10 * s,
				Checks: []*Check{usual(Check{Name: "proxied", Kind: CheckTCP}), usual(Check{Name: "proxied", Kind: CheckExec, Exec: Command{"probe"}})},
				Labels: map[string]string{"Mode": "tcp"},
			},
		},
		IPVS: IPVS{Sync: &Sync{"eth1", 9}, Timeouts: Timeouts{TCP: time.Hour, TCPFin: 30 * time.Second, UDP: 15 * time.Second}},
		BGP: &BGP{ASN: 4200000001, RouterID: ip("192.0.2.1"), HoldTime: 3 * s, GracefulRestart: 2 * time.Minute, Peers: map[string]*BGPPeer{
			"tor1": {Name: "tor1", Address: ip("192.0.2.254"), Port: 1179, Source: ip("192.0.2.1"), ASN: 65000, PasswordFile: "/etc/vipd/bgp-password", Multihop: 2},
			"tor2": {Name: "tor2", Interface: "eth1", Port: 179, BFD: &BFD{50 * time.Millisecond, 4}},
		}},
		Route: Route{254, 99},
		Templates: map[string]*Template{"haproxy": {
			"haproxy", "/etc/vipd/haproxy.cfg.tmpl", "/etc/haproxy/haproxy.cfg", Command{"haproxy", "-c", "-f"}, Command{"systemctl", "reload", "haproxy"},
		}},
	}
	got := mustParse(t, fullText(t))
	if d := cmp.Diff(want, got, sameValues); d != "" {
		t.Errorf("-want +got:\n%s", d)
	}
	wantFiles := "/etc/vipd/bgp-password /etc/vipd/ca.pem /etc/vipd/cert.pem /etc/vipd/haproxy.cfg.tmpl /etc/vipd/password /etc/vipd/web-ca.pem /keys/key.pem"
	if files := strings.Join(got.Files(), " "); files != wantFiles {
		t.Errorf("Files() = %s", files)
	}
}

func TestDefaults(t *testing.T) {
	host, _ := hostName()
	want := &Config{
		Node: host, Cluster: "default", Failover: 500 * time.Millisecond, PeerPort: 9475,
		ControlSocket: "/run/vipd/vipd.sock", StateDir: "/var/lib/vipd", LogFormat: LogText,
		Etcd:  Etcd{Endpoints: []string{"http://192.0.2.11:2379", "http://[2001:db8::12]:2379"}, TTL: 5 * time.Second},
		Route: Route{198, 248},
		VIPs: map[string]*VIP{"default": {
			Name: "default", Addresses: []Address{{Prefix: prefix("192.0.2.100/32")}, {Prefix: prefix("2001:db8::100/128")}},
			Announce: []Method{AnnounceARP}, HookTimeout: 10 * time.Second, OnConflict: ConflictWait,
		}},
	}
	got, err := FromFlags([]string{"192.0.2.100", "2001:db8::100"}, []string{"192.0.2.11,2001:db8::12"})
	if err != nil {
		t.Fatal(err)
	}
	if d := cmp.Diff(want, got, sameValues); d != "" {
		t.Errorf("-want +got:\n%s", d)
	}
}

func TestFlagMistakesNameTheFlag(t *testing.T) {
	_, err := FromFlags([]string{"224.0.0.1", `"]`}, []string{"ftp://x"})
	want := `--address: 224.0.0.1 is a multicast address; use a unicast one
--address: "\"]" is not an IP address
--endpoints: "ftp://x" is not an endpoint; write it like "https://192.0.2.11:2379"`
	if fmt.Sprint(err) != want {
		t.Errorf("got:\n%v", err)
	}
}

func TestExample(t *testing.T) {
	c, err := Load("../../vipd.toml.example")
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]netip.AddrPort{"lb1": ipPort("192.0.2.1:9477"), "lb2": ipPort("192.0.2.2:9477"), "lb3": ipPort("192.0.2.3:9477")}
	if d := cmp.Diff(want, c.Etcd.Members, sameValues); d != "" {
		t.Error(d)
	}
}

func TestDropIns(t *testing.T) {
	path := writeFiles(t, map[string]string{
		"vipd.toml":            "[vip.web]\naddresses = ['192.0.2.100']\n[bgp.peer.tor]\naddress = '192.0.2.254'",
		"conf.d/host.toml":     "state_dir = 'state'\n[VIP.Web]\ninterface = 'eno1'",
		"conf.d/ASN.TOML":      "bgp.asn = 65001",
		"conf.d/host.toml~":    "not TOML",
		"conf.d/.#host.toml":   "not TOML",
		"conf.d/old.toml/keep": "",
	})
	c, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if c.VIPs["web"].Addresses[0].Interface != "eno1" || c.BGP.ASN != 65001 || len(c.BGP.Peers) != 1 ||
		c.StateDir != filepath.Join(filepath.Dir(path), "state") {
		t.Errorf("got %+v", c)
	}
}

func TestKeyInTwoFiles(t *testing.T) {
	path := writeFiles(t, map[string]string{"vipd.toml": "\n[etcd]\nttl = '5s'", "conf.d/a.toml": "etcd.TTL = '5s'"})
	_, err := Load(path)
	expectOne(t, err, "conf.d/a.toml:1: etcd.ttl: is given twice, first at "+path+":3")
}

func TestUnreadable(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{
		filepath.Join(dir, "none.toml"): "none.toml: no such file or directory; `vipd init`",
		dir:                             "is a directory",
		"/dev/null":                     "the file is empty",
		"/dev/zero":                     "larger than 16 MiB",
	} {
		_, err := Load(path)
		expectOne(t, err, want)
	}
}

func manyAddresses(n int) string {
	var b strings.Builder
	for i := range n {
		if i%20 == 0 {
			fmt.Fprintf(&b, "]\n[vip.v%d]\naddresses = [", i/20)
		}
		fmt.Fprintf(&b, "'2001:db8::%x',", i+1)
	}
	return b.String()[2:] + "]"
}

func TestLimits(t *testing.T) {
	if c := mustParse(t, manyAddresses(MaxAddresses)); len(c.VIPs) != 1000 {
		t.Errorf("got %d VIPs", len(c.VIPs))
	}
	for want, text := range map[string]string{
		":2002: the VIPs have more than 20,000 addresses": manyAddresses(2 * MaxAddresses),
		"vip: the VIPs have more than 20,000 addresses":   manyAddresses(MaxAddresses) + "\n[vip.last]\naddresses = '192.0.2.1'",
		"nested more than 16 deep":                        "a = " + strings.Repeat("[", 1<<20),
		"are nested more than 16":                         strings.Repeat("a.", 1<<20) + "a = 1",
		"longer than 255 bytes":                           "[" + strings.Repeat("a", 1<<20) + "]",
	} {
		_, err := Parse(testPath, []byte(text))
		expectOne(t, err, want)
	}
	nearlyFull := &reading{values: maxValues - 3}
	nearlyFull.parse(testPath, []byte("a = [1, 2, 3]"))
	expectOne(t, nearlyFull.err(), "more than 500,000 values")

	half := "#" + strings.Repeat("x", MaxSize/2)
	_, err := Load(writeFiles(t, map[string]string{"vipd.toml": half, "conf.d/a.toml": half}))
	expectOne(t, err, "a.toml: the configuration is larger than 16 MiB")

	_, err = Parse(testPath, []byte("vip.a.addresses = '"+strings.Repeat("x,", 250)+"'"))
	if !strings.HasSuffix(fmt.Sprint(err), "\nand 50 more") {
		t.Errorf("250 mistakes gave %d lines", len(problems(t, err)))
	}
}

func BenchmarkParse(b *testing.B) {
	for _, n := range []int{MaxAddresses / 10, MaxAddresses} {
		b.Run(fmt.Sprint(n, "-addresses"), func(b *testing.B) {
			text := manyAddresses(n)
			for b.Loop() {
				mustParse(b, text)
			}
		})
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(fullText(f))
	for _, m := range mistakes {
		f.Add(m.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse(testPath, []byte(text))
		if err != nil {
			for _, p := range problems(t, err) {
				if p.Message == "" || p.Line > len(text)+1 || strings.Contains(p.Message, "%!") && !strings.Contains(text, "%") {
					t.Errorf("garbled: %v", p)
				}
			}
			return
		}
		again := mustParse(t, text)
		if changes := Diff(c, again); len(changes) > 0 || !cmp.Equal(Digest(c), Digest(again)) {
			t.Errorf("two readings differ: %v", changes)
		}
	})
}
