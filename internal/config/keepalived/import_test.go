package keepalived

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vipd-project/vipd/internal/config"
)

var update = flag.Bool("update", false, "rewrite the expected results in testdata")

// memory is a fileSystem of texts by path.
type memory map[string]string

func (m memory) read(path string) ([]byte, error) {
	if text, ok := m[path]; ok {
		return []byte(text), nil
	}
	return nil, fs.ErrNotExist
}

func (m memory) glob(pattern string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(path string) bool {
		ok, _ := filepath.Match(pattern, path)
		return !ok
	})
}

// importTexts imports each text as the file of a node: a, b and so on.
func importTexts(texts ...string) (Result, error) {
	files := memory{}
	var sources []Source
	for i, text := range texts {
		name := string(rune('a' + i))
		files[name], sources = text, append(sources, Source{Node: name, Path: name})
	}
	return importFrom(files, sources)
}

func (r Result) String() string {
	text := r.TOML
	for _, n := range r.Notes {
		text += fmt.Sprintf("\n# %s", n)
	}
	return text + "\n"
}

func readSample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestSamples(t *testing.T) {
	const farm = "testdata/farm/keepalived.conf"
	for name, sources := range map[string][]Source{
		"farm":    {{"lb1", farm}, {"lb2", farm}},
		"gateway": {{Path: "testdata/gateway/keepalived.conf"}},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := Import(sources)
			if err != nil {
				t.Fatal(err)
			}
			if *update {
				if err := os.WriteFile(filepath.Join("testdata", name, "want.toml"), []byte(result.String()), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if d := cmp.Diff(readSample(t, name+"/want.toml"), result.String()); d != "" {
				t.Errorf("-want +got:\n%s", d)
			}
		})
	}
}

// instance returns a vrrp_instance with one address and the given lines, from line 4 on.
func instance(lines ...string) string {
	return "vrrp_instance V {\ninterface eth0\nvirtual_ipaddress { 192.0.2.100 }\n" + strings.Join(lines, "\n") + "\n}\n"
}

// virtual returns an instance and a virtual server with the given lines, from line 7 on.
func virtual(lines ...string) string {
	return instance("nopreempt") + "virtual_server 192.0.2.100 80 {\n" + strings.Join(lines, "\n") + "\nprotocol TCP\n}\n"
}

const realServer = "real_server 198.51.100.1"

func checked(check string) string {
	return virtual("delay_loop 6", "real_server 198.51.100.1 80 {", check, "}")
}

// expect fails unless the result has each of wants, and none of those that start with "!".
func expect(t *testing.T, result Result, err error, wants ...string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	expectLossesMarked(t, result)
	for _, want := range wants {
		text, unwanted := strings.CutPrefix(want, "!")
		if strings.Contains(result.String(), text) == unwanted {
			t.Errorf("want %s in:\n%s", want, result)
		}
	}
}

// expectLossesMarked fails unless the TOML has a FILL IN for each loss, and none besides that for etcd.
func expectLossesMarked(t *testing.T, result Result) {
	t.Helper()
	losses := slices.DeleteFunc(slices.Clone(result.Notes), func(n Note) bool { return !n.Loss })
	if marks := strings.Count(result.TOML, "\n# FILL IN") - strings.Count(result.TOML, "[etcd]\n# FILL IN"); marks != len(losses) || result.Loses() != (marks > 0) {
		t.Errorf("%d losses have %d marks:\n%s", len(losses), marks, result)
	}
}

func TestALossIsMarkedWhereItBelongs(t *testing.T) {
	result, err := importTexts("static_routes {\n}\n" + instance("nopreempt", "use_ipvlan", "virtual_routes {\n203.0.113.0/24 dev eth0\n}", "virtual_ipaddress { 192.0.2.7 peer 192.0.2.8 }") +
		"virtual_server 192.0.2.1 80 {\nprotocol ICMP\n" + realServer + "\n}")
	expect(t, result, err,
		"says FILL IN.\n# FILL IN: static_routes is not",
		"in nodes.\n# FILL IN: use_ipvlan is not",
		"without \"peer 192.0.2.8\" (a:11)\naddresses = [",
		"for good\n\n# FILL IN: [service.192-0-2-1-80-icmp] is left out")
}

func TestNodesWithoutNames(t *testing.T) {
	files := memory{
		"x/k.conf": instance("priority 1"), "y/k.conf": instance(),
		"one": "global_defs { router_id East }\n" + instance("priority 1"), "two": "global_defs { router_id West }\n" + instance(),
		"both": instance("@p priority 1", "@q priority 2"),
	}
	for paths, want := range map[string]string{"x/k.conf y/k.conf": `["y", "x"]`, "one two": `["west", "east"]`, "both": `["q", "p"]`} {
		var sources []Source
		for path := range strings.FieldsSeq(paths) {
			sources = append(sources, Source{Path: path})
		}
		result, err := importFrom(files, sources)
		expect(t, result, err, "\nprefer = "+want, "are stand-ins", "!\nnodes =")
	}
	if _, err := importFrom(files, []Source{{Path: "one"}, {Path: "both"}}); !strings.Contains(fmt.Sprint(err), "write NODE=both") {
		t.Errorf("got %v", err)
	}
}

const mail = "global_defs {\nsmtp_server 192.0.2.25\nnotification_email { ops@example.org }\n}\n"

var conversions = []struct {
	text  string
	wants []string
}{
	// Addresses and old spellings.
	{instance("virtual_ipaddress {\n224.0.0.1\nnonsense\n192.0.2.100\n}"), []string{"a:5: FILL IN: left out of vip.v.addresses: 224.0.0.1 is a multicast", "a:6: FILL IN", "a:7: FILL IN"}},
	{instance("virtual_ipaddress { 2001:db8::1 }", "virtual_ipaddress_excluded { 2001:db8::2 }"), []string{"a:4: note: 2001:db8::1 is left out", `"2001:db8::2"`}},
	{instance("virtual_ipaddress { 192.0.2.7/24 brd + label eth0:7 }"), []string{`{ address = "192.0.2.7/24", label = "eth0:7" }`, `a:4: note: 192.0.2.7 is carried over without "brd +"`}},
	{"vrrp_instance V {\ninterface eth1\nnotify_master x\n}", []string{"[vip.v]", `on_acquire = ["x"]`, `require = ["link-eth1"]`, "!addresses", "!left out"}},
	{"vrrp_instance V {\nnopreempt\n}", []string{"a:1: note: [vip.v] is left out", "!\n[vip"}},
	{instance("nopreempt") + strings.Replace(instance(), ".100", ".101", 1), []string{"a:6: note: a second vrrp_instance V is ignored", "!.101", "!: FILL IN"}},
	// Virtual MACs.
	{instance("nopreempt", "use_vmac", "virtual_router_id 51"), []string{"\nvirtual_mac = \"00:00:5e:00:01:33\"", "a:5: note: vipd calls its link", noLoss}},
	{"vrrp_instance V {\nuse_vmac\nvirtual_router_id 10\nvirtual_ipaddress { 2001:db8::1 }\n}", []string{`virtual_mac = "00:00:5e:00:02:0a"`}},
	{instance("use_vmac v0 02:0:0:0:1:", "virtual_router_id 7", "virtual_ipaddress {\n192.0.2.7 dev v0\n198.51.100.7 dev eth1\n}"), []string{
		`{ address = "192.0.2.7", interface = "eth0", virtual_mac = "02:00:00:00:01:07" }`, `{ address = "198.51.100.7", interface = "eth1" }`, "!\nvirtual_mac",
	}},
	{instance("use_vmac", "virtual_ipaddress_excluded { 2001:db8::2 }"), []string{`{ address = "192.0.2.100", virtual_mac = "00:00:5e:00:01:01" },` + "\n  \"2001:db8::2\","}},
	// Routes and rules.
	{instance("virtual_routes {\nsrc 192.0.2.100 to 203.0.113.9/24 gw 192.0.2.254 dev eth1 metric 5 table 7\ndefault via 2001:db8::1\nblackhole 198.51.100.0/24\n}"), []string{
		`{ to = "203.0.113.0/24", via = "192.0.2.254", interface = "eth1", source = "192.0.2.100", metric = 5, table = 7 }`,
		`{ to = "::/0", via = "2001:db8::1" }`, `{ to = "198.51.100.0/24", type = "blackhole" }`, `require = ["link-eth1"]`, "!a:5:", "!a:6:", "!a:7:",
	}},
	{instance("virtual_routes {\n203.0.113.0/24 dev eth1 scope link no_track\n}"), []string{`routes = [{ to = "203.0.113.0/24", interface = "eth1" }]`, "a:5: note", "!require"}},
	{instance("virtual_routes {\n203.0.113.0/24 via 192.0.2.1 or 192.0.2.2\ndefault dev eth0 table isp\n}"), []string{`a:5: FILL IN: "203.0.113.0/24 via`, "a:6: FILL IN", "!routes ="}},
	{instance("virtual_rules {\nfrom 192.0.2.100 lookup 7\nfwmark 0x10/0xf0 table 8\nto 203.0.113.0/24 priority 9 prohibit\nnot from all\n}"), []string{
		`{ from = "192.0.2.100", table = 7, priority = 16384 }`, `{ from = "0.0.0.0/0", fwmark = "0x10/0xf0", table = 8, priority = 16383 }`,
		`{ to = "203.0.113.0/24", type = "prohibit", priority = 9 }`, "a:8: FILL IN",
	}},
	// Keywords with no counterpart.
	{instance("nopreempt", "garp_master_delay 1", "garp_master_refresh 60"), []string{"!# a:"}},
	{instance("garp_master_refresh 2", "priorty 1", "Nopreempt", "dont_track_primary"), []string{"a:4: note", "a:5: note: priorty is ignored", "a:6: note", "a:7: note"}},
	{instance("track_scripts {\ns\n}"), []string{"a:4: FILL IN: track_scripts is left out"}},
	{mail + instance("nopreempt", "smtp_alert"), []string{"smtp://192.0.2.25:25/", "--mail-rcpt ops@example.org", "on_fault", "a:2: note: the hooks send this mail with curl", noLoss}},
	{mail + "global_defs {\nsmtp_alert\nno_email_faults\n}\n" + instance(), []string{"V - Entering MASTER state", "!on_fault"}},
	{mail + "global_defs { smtp_alert }\n" + instance("smtp_alert off"), []string{"!curl"}},
	{mail + "global_defs { router_id $(x) }\n" + instance("smtp_alert"), []string{" '$(x)' "}},
	{mail + "global_defs { smtp_alert_checker off }\n" + checked("TCP_CHECK"), []string{"!curl"}},
	{mail + "global_defs { smtp_alert off }\n" + checked("smtp_alert\nTCP_CHECK"), []string{"on_server_down", "of virtual server [192.0.2.100]:tcp:80 - DOWN", noLoss}},
	{mail + checked("TCP_CHECK"), []string{"on_server_up", "TCP CHECK succeed", noLoss}},
	{mail + virtual(realServer), []string{"!curl"}},
	{mail + virtual("smtp_alert", realServer), []string{"a:11: FILL IN: keepalived mails when a virtual server"}},
	{mail + instance("nopreempt"), []string{"!# a:"}},
	{instance("nopreempt", "smtp_alert"), []string{"!# a:"}},
	{instance("lvs_sync_daemon_interface eth1", "virtual_router_id 7"), []string{`sync = { interface = "eth1", id = 7 }`}},
	{instance("lvs_sync_daemon_interface", "eth1"), []string{"a:4: FILL IN: lvs_sync_daemon_interface has no link's name", "!\n[ipvs]"}},
	{"global_defs {\nlvs_sync_daemon\nlvs_sync_daemon eth1\nlvs_sync_daemon eth2\n}\n" + instance("nopreempt"), []string{"a:2: note: lvs_sync_daemon is ignored", `"eth1"`, "a:4: note: a second", noLoss}},
	{"global_defs { lvs_sync_daemon eth1 inst V id 9 port 1 }\n" + instance(), []string{"id = 9 }", "a:1: FILL IN: the sync daemon's port"}},
	{"global_defs {\nlvs_sync_daemon eth1\nlvs_timeouts udp 15 tcp 1\nlvs_timeouts tcpfin 30 tcp 7200\n}\n" + virtual(realServer), []string{
		`timeouts = { tcp = "2h", tcp_fin = "30s", udp = "15s" }`, "\nsync = ", "!# a:",
	}},
	{"global_defs { lvs_timeouts tcp 5x udp 0 sctp tcpfin }\n" + virtual(realServer), []string{`note: tcp "5x" is ignored`, `"sctp" is ignored`, `"tcpfin" is ignored`, "![ipvs]", noLoss}},
	{"global_defs { lvs_timeouts tcp 2678400 }\n" + virtual(realServer), []string{"a:1: FILL IN: the tcp timeout is cut", "\ntimeouts = { tcp"}},
	// Virtual servers.
	{virtual(realServer), []string{"[service.v-80]\nvip = \"v\"\nport = 80\nforward = \"nat\"\ncheck = false\n", "!# a:"}},
	{virtual("sorry_server 198.51.100.1"), []string{"a:6: note: virtual_server is ignored", "![service"}},
	{strings.Replace(virtual(realServer), "TCP", "ICMP", 1), []string{"a:8: FILL IN: [service.v-80-icmp] is left out", "!\n[service"}},
	{"virtual_server 192.0.2.1 80 { " + realServer + " }", []string{"\nprotocol = \"udp\"", "a:1: note: there is no protocol"}},
	{virtual("lvs_method TUN type gue", realServer), []string{`a:7: FILL IN: [service.v-80] is left out: "gue" needs tunnel_port`}},
	{virtual("lb_algo best", "lb_kind dr", realServer, realServer), []string{`a:7: note: "best" is no scheduler`, "a:8: note", `forward = "nat"`, "a:10: note: a second"}},
	{virtual("weight 3", "quorum 9", realServer, "real_server 198.51.100.2"), []string{`"198.51.100.1", weight = 3`, "min_healthy = 2"}},
	{virtual(realServer, "real_server 198.51.100.2 { lvs_method DR }"), []string{`servers = ["198.51.100.1"]`, "a:8: FILL IN: real_server 198.51.100.2 is left out"}},
	{virtual("quorum 2", realServer, "real_server 198.51.100.2 { weight 2 }"), []string{"a:7: FILL IN: quorum is not", "!min_healthy ="}},
	{virtual("lb_kind DR", realServer+" 81 { TCP_CHECK }"), []string{`tcp = ":81", interval = "1m", timeout = "5s", rise = 1, fall = 2, retry_interval = "1s" }`, `servers = ["198.51.100.1"]`, "!# a:"}},
	{virtual("retry 0", realServer+" { TCP_CHECK { nb_get_retry 5 } }"), []string{"fall = 2", `a:7: note: retry "0"`, "a:8: note: nb_get_retry is ignored"}},
	{checked("HTTP_GET {\nnb_get_retry 2\ndelay_before_retry 6\nurl { path / }\n}"), []string{"fall = 3 }", "!# a:"}},
	{virtual(realServer+" { TCP_CHECK }", "real_server 198.51.100.2"), []string{`"198.51.100.1", check = [{ tcp = ":", `, `"198.51.100.2", check = false }`, "!\ncheck =", noLoss}},
	{virtual(realServer+" { PING_CHECK }", realServer+"1 { TCP_CHECK }", realServer+"2 { TCP_CHECK }"), []string{
		"\ncheck = [{ tcp", `"198.51.100.1", check = [{ ping`, "\n  \"198.51.100.11\",\n  \"198.51.100.12\",", noLoss,
	}},
	{virtual(realServer+" {\nTCP_CHECK\nPING_CHECK\n}", realServer+"1 {\nPING_CHECK\nTCP_CHECK\n}"), []string{"\ncheck = [\n  { tcp", "!, check ="}},
	{virtual(realServer+" {\nMISC_CHECK\nTCP_CHECK { retry 5000 }\n}", realServer+"1 { TCP_CHECK }"), []string{
		"a:7: FILL IN: this server has the service's check", `{ address = "198.51.100.1" },`, `"198.51.100.11", check = [{ tcp`,
	}},
	{virtual("sorry_server 198.51.100.2", realServer+" { TCP_CHECK }"), []string{"backup = true, check = false }", "\ncheck = [{ tcp", noLoss}},
	{"virtual_server 192.0.2.1 53 {\n" + realServer + " { DNS_CHECK }\n" + realServer + "1 { PING_CHECK }\n}", []string{"\ncheck = false", ", check = [{ dns", ", check = [{ ping", noLoss}},
	{"virtual_server 2001:db8::1 80 { real_server 2001:db8:1::1 81 }", []string{`address = "2001:db8::1"`, `"[2001:db8:1::1]:81"`}},
	{"virtual_server 192.0.2.1 0 { " + realServer + " }", []string{"use fwmark", "![service"}},
	{instance() + "virtual_server fwmark 7 { " + realServer + " }", []string{"vip = \"v\"\nfwmark = 7"}},
	{"virtual_server_group g { 192.0.2.8/31 80 }\nvirtual_server group g { " + realServer + " }", []string{`address = "192.0.2.8"`, `address = "192.0.2.9"`}},
	{checked("TCP_CHECK {\nconnect_ip 203.0.113.1\nbindto 192.0.2.1\n}"), []string{`tcp = "203.0.113.1:80"`, "a:11: FILL IN: bindto is not"}},
	{checked("HTTP_GET {\nconnect_port 81\nurl { path /a }\nurl {\npath /b\ndigest 00\n}\n}"), []string{`"http://:81/a"`, `"http://:81/b"`, "a:14: note: digest is ignored", "!md5"}},
	{checked("SSL_GET { url {\ndigest 0123456789ABCDEF0123456789abcdef\n} }"), []string{`body_md5 = "0123456789abcdef0123456789abcdef"`, "!# a:"}},
	{checked("HTTP_GET { url {\nregex a{2}\n} }"), []string{`body = "a{2}"`}},
	{checked("HTTP_GET { url {\nregex \"\\s\\\\d\"\n} }"), []string{`body = "s\\d"`, "note: keepalived reads a single backslash"}},
	{checked("HTTP_GET { url {\nregex down\nregex_no_match\n} }"), []string{"regex is not carried over", "!body ="}},
	{checked("UDP_CHECK {\npayload 4142 a\nrequire_reply\n}"), []string{`udp = ":", send = "AB\U0000000A", expect = ""`}},
	{checked("DNS_CHECK { name example.org }"), []string{`dns = ":", query = "example.org"`}},
	{checked("PING_CHECK {\n}"), []string{"{ ping = true, interval", "!# a:"}},
	// Real servers' scripts.
	{virtual(realServer+` { notify_down "x 198.51.100.1" }`, `real_server 198.51.100.2 { notify_down "x 198.51.100.2" }`), []string{
		`on_server_down = ["sh", "-c", "x \"$VIPD_SERVER_HOST\""]`, `hook_timeout = "5m"`, "!on_server_up", noLoss,
	}},
	{virtual("lb_kind DR", realServer+" 81 { notify_down x }", "sorry_server 198.51.100.2"), []string{`"case $VIPD_SERVER in 198.51.100.1:80) x;; esac"`}},
	{checked("notify_up x\nTCP_CHECK"), []string{`= started ] || x"]`}},
	{checked("notify_up x\nTCP_CHECK { alpha }"), []string{`on_server_up = ["sh", "-c", "x"]`}},
	{"global_defs { rs_init_notifies }\n" + checked("notify_up x"), []string{`on_server_up = ["sh", "-c", "x"]`}},
	{virtual("omega", "ha_suspend", "quorum_up x", realServer+" { notify_down x }"), []string{"a:7: FILL IN: omega", "a:8: FILL IN: ha_suspend", "a:9: FILL IN: quorum_up"}},
	{virtual("omega", "ha_suspend", realServer), []string{"!# a:"}},
	{"virtual_server_group g { 192.0.2.8/31 80 }\nvirtual_server group g { " + realServer + " { notify_down x } }", []string{
		"hook_timeout = \"5m\"\n\n[service.192-0-2-9", "!hook_timeout = \"5m\"\n\n#",
	}},
	// Syntax.
	{instance("interface eth1;", "virtual_router_id 7;"), []string{"a:4: FILL IN: keepalived takes the semicolon", "a:5: FILL IN"}},
	{"vrrp_instance V{\nvirtual_ipaddress{\n192.0.2.1}}\n}", []string{`["192.0.2.1"]`, "!a:2: note", "a:4: note: this } closes nothing"}},
	{"vrrp_instance V {\nvirtual_ipaddress {\n192.0.2.1 \\\n dev eth7\n}", []string{`interface = "eth7"`, "a:1: FILL IN: the block of vrrp_instance is never closed"}},
	{"$A=192.0.${B}\n$B=2\n$IF=@a\n" + instance("virtual_ipaddress {\n$IF ${A}.7\n$A.8\n}"), []string{`"192.0.2.7"`, `"$A.8" is left out`}},
	{instance("virtual_ipaddress_excluded {\n~LST({A, B}, {1,2},{3,4}) ~SEQx(C, 0x10, -6, 10) 2001:db8:${A}::${B}:${C}\n}"), []string{"db8:1::2:10", "db8:1::2:a", "db8:3::4:a"}},
	{instance("include none/*.conf"), []string{"a:4: FILL IN: include none/*.conf matches no file"}},
	{instance("auth_pass hunter2", "\x1b[2J"), []string{"!hunter2", "!\x1b"}},
}

func TestConversions(t *testing.T) {
	for _, c := range conversions {
		t.Run(c.wants[0], func(t *testing.T) {
			result, err := importTexts(c.text)
			expect(t, result, err, c.wants...)
		})
	}
}

func TestAServersAddressWithinAnArgument(t *testing.T) {
	for address, args := range map[string]map[string]string{
		"192.0.2.1": {
			"192.0.2.1": "@", "-h192.0.2.1": "-h@", "--host=192.0.2.1": "'--host='@", "http://192.0.2.1:81/a b": "http://@':81/a b'",
			"192.0.2.1,192.0.2.10,192.0.2.1": "@,192.0.2.10,@", "192.0.2.100": "192.0.2.100", "10.192.0.2.1": "10.192.0.2.1", "": "''",
		},
		"2001:db8::1": {"http://[2001:db8::1]/": "'http://['@']/'", "-a2001:db8::1": "-a@", "2001:db8::1a": "2001:db8::1a", "2001:db8::1:2": "2001:db8::1:2"},
	} {
		s := server{statement: &statement{words: []string{"real_server", address}}, addr: netip.MustParseAddr(address)}
		for arg, want := range args {
			if got := s.shellLine([]string{"x", arg}); got != "x "+strings.ReplaceAll(want, "@", `"$VIPD_SERVER_HOST"`) {
				t.Errorf("%q: got %s, want x %s", arg, got, want)
			}
		}
	}
	result, err := importTexts(virtual("~SEQ(N, 1, 2) real_server 198.51.100.${N} { MISC_CHECK { misc_path \"x -h198.51.100.${N}\" } }"))
	expect(t, result, err, "\n"+`check = [{ exec = ["sh", "-c", "exec x -h\"$VIPD_SERVER_HOST\""]`, noLoss)
}

func TestEachNodeKeepsItsServers(t *testing.T) {
	result, err := importTexts(virtual(realServer, realServer+"1", realServer+"2"), virtual(realServer+"1 { weight 2 }", realServer))
	expect(t, result, err, noLoss, `servers = [
  "198.51.100.1",
  { address = "198.51.100.11", node = "a" },
  { address = "198.51.100.12", node = "a" },
  { address = "198.51.100.11", weight = 2, node = "b" },
]`)
}

func TestEachNodeKeepsItsServersScripts(t *testing.T) {
	result, err := importTexts(checked("notify_down x"), checked("notify_down y\nnotify_up z"))
	expect(t, result, err, "case $VIPD_NODE in a) x;; b) y;; esac", "case $VIPD_NODE in a) ;; b) [", noLoss)
}

func TestServersScriptsThatOutgrowACommand(t *testing.T) {
	result, err := importTexts(virtual("~SEQ(N, 200) " + realServer + " ${N} { notify_down " + strings.Repeat("x", 1000) + "${N} }"))
	expect(t, result, err, "FILL IN: on_server_down is left out", "!on_server_down =")
}

// Left to the check of the output, each would be compiled first, and cost the whole check.
func TestCostlyExpressionsAreRefused(t *testing.T) {
	matching := func(pattern string) string { return checked("HTTP_GET { url {\nregex \"" + pattern + "\"\n} }") }
	folded := func(n int) string { return "(?i)" + strings.Repeat("[B-\U0001e942]", n) }
	for want, pattern := range map[string]string{"500000 steps": folded(2000), "16 KiB": folded(100_000), "Perl syntax": "(?=x)"} {
		result, err := importTexts(matching(pattern))
		expect(t, result, err, "a:10: FILL IN: regex is not carried over", want, `http = "http:///"`, "!body =")
	}
	var files []string
	for i := range 26 { // each fits alone
		files = append(files, matching(fmt.Sprint(strings.Repeat("x{1000}", 20), i)))
	}
	result, err := importTexts(files...)
	expect(t, result, err, "z:10: FILL IN: regex is not carried over", "!a:10: FILL IN")
}

func TestFilesAsSaved(t *testing.T) {
	clean := readSample(t, "gateway/keepalived.conf")
	want, _ := importTexts(clean)
	lineNumber := regexp.MustCompile(`\(a:\d+\)`)
	for name, saved := range map[string]string{
		"BOM and CRLF":        "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"tabs":                strings.ReplaceAll(clean, "   ", "\t"),
		"no-break spaces":     strings.ReplaceAll(clean, "   ", "\u00a0"),
		"comments":            strings.ReplaceAll(clean, "\n", " ! it's caf\xe9 {\n"),
		"braces on next line": strings.ReplaceAll(clean, " {\n", "\n{\n"),
	} {
		if got, err := importTexts(saved); err != nil || lineNumber.ReplaceAllString(got.TOML, "") != lineNumber.ReplaceAllString(want.TOML, "") || len(got.Notes) != len(want.Notes) {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestLimits(t *testing.T) {
	for text, want := range map[string]string{
		"":                          "found no vrrp_instance",
		"include a":                 "does one refer to itself?",
		"$A=${A}\n$A":               "does one refer to itself?",
		"~SEQ(A, 1, 0, 2) x":        "more than 500000 lines",
		"~SEQ(A, 2000000000) x":     "more than 500000 lines",
		strings.Repeat("a {", 99):   "nested more than 32 deep",
		strings.Repeat("a ", 1<<20): "longer than 1 MiB",
		"~SEQ(A, 1001) " + strings.Repeat("a ", 1000):                               "more than 1,000,000 words",
		"virtual_server_group g { 2001:db8::/64 80 }\nvirtual_server group g":       "more than 20000 addresses",
		instance("virtual_ipaddress_excluded {\n~SEQx(A, 20001) 2001:db8::${A}\n}"): "vipd's limit is 20000",
	} {
		if _, err := importTexts(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

// The budgets start nearly spent, to keep the test short.
func TestExpansionIsCharged(t *testing.T) {
	for text, work := range map[string]*budget{
		"~SEQ(A,999) ~SEQ(B,999)":            {lines: maxLines - 1000},
		"$A=${A}${A}${A}\n$A":                {bytes: 4*config.MaxSize - 10_000},
		"~SEQ(A,99) include nothing-in-here": {files: maxFiles - 10},
	} {
		e := expander{files: memory{"a": text, "nothing-in-here": ""}, work: work, defined: map[string]string{}}
		if err := e.file("a", 0); !strings.Contains(fmt.Sprint(err), "more than") || strings.Contains(err.Error(), "deep") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func FuzzImport(f *testing.F) {
	for _, name := range []string{"gateway/keepalived.conf", "farm/keepalived.conf", "farm/conf.d/web.conf", "farm/conf.d/mail.conf"} {
		f.Add(readSample(f, name), instance())
	}
	for _, c := range conversions {
		f.Add(c.text, c.text)
	}
	for _, c := range slices.Concat(elections, trackings, scripts) {
		f.Add(c.files[0], c.files[len(c.files)-1])
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		result, err := importTexts(a, b)
		if err != nil {
			// Giving up is for thousands of mistakes, which take a loop or a range to make.
			if strings.Contains(err.Error(), "would be refused") && !strings.ContainsAny(a+b, "~/-") {
				t.Fatal(err)
			}
			return
		}
		if _, err := config.Parse("vipd.toml", []byte(result.TOML)); err != nil {
			t.Fatalf("%v\n%s", err, result.TOML)
		}
		expectLossesMarked(t, result)
		for _, n := range result.Notes {
			if n.file == "" || n.line == 0 {
				t.Errorf("a note has no line: %s", n)
			}
		}
	})
}
