package keepalived

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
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

func checked(check string) string {
	return virtual("retry 0", "real_server 198.51.100.1 80 {", check, "}")
}

// expect fails unless the result has each of wants, and none of those that start with "!".
func expect(t *testing.T, result Result, err error, wants ...string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range wants {
		text, unwanted := strings.CutPrefix(want, "!")
		if strings.Contains(result.String(), text) == unwanted {
			t.Errorf("want %s in:\n%s", want, result)
		}
	}
}

func TestPriorities(t *testing.T) {
	for name, c := range map[string]struct{ files, wants []string }{
		"preemption is the default": {
			[]string{instance("priority 90"), instance()},
			[]string{`nodes = ["b", "a"]`, `prefer = ["b", "a"]`, `preempt_after = "0s"`, "!# a:", "!# b:"},
		},
		"nopreempt":            {[]string{instance("priority 101", "nopreempt"), instance()}, []string{`prefer = ["a", "b"]`, "!preempt_after"}},
		"nopreempt and MASTER": {[]string{instance("priority 101", "nopreempt", "state MASTER"), instance()}, []string{"preempt_after"}},
		"all equal":            {[]string{instance(), instance()}, []string{"!prefer"}},
		"a tie":                {[]string{instance("priority 101"), instance(), instance()}, []string{"c:1: b and c have the same priority"}},
		"mixed preemption": {
			[]string{instance("priority 102"), instance("priority 101", "nopreempt"), instance()}, []string{"b:4: b preempts otherwise than a"},
		},
		"other names for one VIP": {
			[]string{instance(), strings.Replace(instance("priority 101"), " V ", " W ", 1)}, []string{`prefer = ["b", "a"]`, "![vip.w]"},
		},
		"one name for two VIPs": {
			[]string{instance(), strings.Replace(instance(), ".100", ".101", 1)}, []string{"[vip.v-2]", `nodes = ["a"]`, `nodes = ["b"]`},
		},
		"links differ":    {[]string{instance(), instance("interface eno1")}, []string{"b:4: vip.v.interface would differ on b"}},
		"timers differ":   {[]string{instance("advert_int 0.1"), instance()}, []string{`failover = "300ms"`, "b:1: this instance fails over after 3s"}},
		"services differ": {[]string{virtual(), instance()}, []string{"a:6: not every node has this"}},
		"one file":        {[]string{instance("priority 101")}, []string{"a:4: priority and preemption are not carried over", "!prefer ="}},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := importTexts(c.files...)
			expect(t, result, err, c.wants...)
		})
	}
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

var conversions = []struct {
	text  string
	wants []string
}{
	// Tracking and scripts.
	{"vrrp_script s {\nscript x\nweight 5\n}\n" + instance("track_script {\ns\n}"), []string{"a:9: s is not carried over: with weight 5", "!require ="}},
	{"vrrp_script s {\nscript x\nweight 5\n}\n" + instance("track_script { s weight 0 }"), []string{`require = ["s"]`, `exec = ["x"]`}},
	{"vrrp_script s {\nscript x\nweight 0 reverse\n}\n" + instance("track_script { s }"), []string{"that a check fails", "!require ="}},
	{"vrrp_script s { interval 1 }\n" + instance("track_script { s }"), []string{"a:1: [check.s] is left out", "a:5: left out of vip.v.require"}},
	{instance("track_script { s }"), []string{"a:4: there is no vrrp_script s"}},
	{instance("track_interface { eth1 weight -5 }"), []string{"with weight -5", "!require ="}},
	{instance("track_process { p }", "dont_track_primary", "priorty 1"), []string{"a:4: track_process is not", "a:5: dont_track", "a:6: priorty is not"}},
	{instance(`notify_master "/x 'a b' c\ d \x41\101\t \"q r\""`), []string{`on_acquire = ["/x", "a b", "c d", "AA\U00000009", "q r"]`}},
	{instance(`notify_master "/x 'a;b'"`, "notify /y"), []string{`["sh", "-c", "/x 'a;b'; /y INSTANCE V MASTER 100"]`, `["/y", "INSTANCE", "V", "BACKUP", "100"]`}},
	{instance(`notify_master "/x a#b!c" nobody # comment`), []string{`["/x", "a#b!c"]`, `a:4: "nobody" after the script names a user`}},
	{instance("notify_backup /x", "notify_stop /x"), []string{`on_release = ["/x"]`, "!notify_stop"}},
	// Addresses and old spellings.
	{instance("virtual_ipaddress {\n224.0.0.1\nnonsense\n192.0.2.100\n}"), []string{"a:5: left out of vip.v.addresses: 224.0.0.1 is a multicast", "a:6: ", "a:7: "}},
	{"vrrp_instance V {\nnotify x\n}", []string{"a:1: vrrp_instance V is left out", "![vip"}},
	{instance("lvs_sync_daemon_interface eth1", "virtual_router_id 7"), []string{`sync = { interface = "eth1", id = 7 }`}},
	{"global_defs { lvs_sync_daemon eth1 inst V id 9 port 1 }\n" + instance(), []string{"id = 9 }", "a:1: the sync daemon's port"}},
	// Virtual servers.
	{virtual(), []string{"[service.v-80]\nvip = \"v\"\nport = 80\nforward = \"nat\"\ncheck = false\n", "!# a:"}},
	{strings.Replace(virtual(), "TCP", "ICMP", 1), []string{"a:8: [service.v-80-icmp] is left out", "!\n[service"}},
	{"virtual_server 192.0.2.1 80", []string{"\nprotocol = \"udp\"", "a:1: there is no protocol"}},
	{virtual("lvs_method TUN type gue"), []string{`a:7: [service.v-80] is left out: "gue" needs tunnel_port`}},
	{virtual("lb_algo best"), []string{"a:7: left out of service.v-80.scheduler"}},
	{virtual("real_server 198.51.100.1", "real_server 198.51.100.2 { lvs_method DR }"), []string{`servers = ["198.51.100.1"]`, "a:8: real_server 198.51.100.2 is left out"}},
	{virtual("quorum 2", "real_server 198.51.100.1", "real_server 198.51.100.2 { weight 2 }"), []string{"a:7: quorum is not", "!min_healthy ="}},
	{virtual("lb_kind DR", "real_server 198.51.100.1 81 { TCP_CHECK }"), []string{`tcp = ":81"`, `servers = ["198.51.100.1"]`, "a:6: a failed check is tried again after the usual 1m"}},
	{virtual("real_server 198.51.100.1 { TCP_CHECK }", "real_server 198.51.100.2"), []string{"a:7: this check is not carried over", "!check ="}},
	{"virtual_server 2001:db8::1 80 { real_server 2001:db8:1::1 81 }", []string{`address = "2001:db8::1"`, `"[2001:db8:1::1]:81"`}},
	{"virtual_server 192.0.2.1 0 {\n}", []string{"use fwmark", "![service"}},
	{instance() + "virtual_server fwmark 7 {\n}", []string{"vip = \"v\"\nfwmark = 7"}},
	{"virtual_server_group g { 192.0.2.8/31 80 }\nvirtual_server group g", []string{`address = "192.0.2.8"`, `address = "192.0.2.9"`}},
	{checked("TCP_CHECK {\nconnect_ip 203.0.113.1\nbindto 192.0.2.1\n}"), []string{`tcp = "203.0.113.1:80"`, "a:11: bindto is not"}},
	{checked("HTTP_GET {\nconnect_port 81\nurl { path /a }\nurl {\npath /b\ndigest 00\n}\n}"), []string{`"http://:81/a"`, `"http://:81/b"`, "a:14: digest is not"}},
	{checked("HTTP_GET { url {\nregex a{2}\n} }"), []string{`body = "a{2}"`}},
	{checked("HTTP_GET { url {\nregex down\nregex_no_match\n} }"), []string{"regex is not carried over", "!body ="}},
	{checked("UDP_CHECK {\npayload 4142 a\nrequire_reply\n}"), []string{`udp = ":", send = "AB\U0000000A", expect = ""`}},
	{checked("DNS_CHECK { name example.org }"), []string{`dns = ":", query = "example.org"`}},
	{checked("PING_CHECK {\n}"), []string{"a:9: PING_CHECK is not carried over", "check = false"}},
	// Syntax.
	{"vrrp_instance V{\nvirtual_ipaddress{\n192.0.2.1}}\n}", []string{`["192.0.2.1"]`, "a:4: this } closes nothing"}},
	{"vrrp_instance V {\nvirtual_ipaddress {\n192.0.2.1 \\\n dev eth7\n}", []string{`interface = "eth7"`, "a:1: the block of vrrp_instance is never closed"}},
	{"$A=192.0.${B}\n$B=2\n$IF=@a\n" + instance("virtual_ipaddress {\n$IF ${A}.7\n$A.8\n}"), []string{`"192.0.2.7"`, `"$A.8" is left out`}},
	{instance("virtual_ipaddress {\n~LST({A, B}, {1,2},{3,4}) ~SEQx(C, 0x10, -6, 10) 2001:db8:${A}::${B}:${C}\n}"), []string{"db8:1::2:10", "db8:1::2:a", "db8:3::4:a"}},
	{instance("include none/*.conf"), []string{"a:4: include none/*.conf matches no file"}},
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

func TestFilesAsSaved(t *testing.T) {
	clean := readSample(t, "gateway/keepalived.conf")
	want, _ := importTexts(clean)
	for name, saved := range map[string]string{
		"BOM and CRLF":        "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"tabs":                strings.ReplaceAll(clean, "   ", "\t"),
		"no-break spaces":     strings.ReplaceAll(clean, "   ", "\u00a0"),
		"comments":            strings.ReplaceAll(clean, "\n", " ! it's caf\xe9 {\n"),
		"braces on next line": strings.ReplaceAll(clean, " {\n", "\n{\n"),
	} {
		if got, err := importTexts(saved); err != nil || got.TOML != want.TOML || len(got.Notes) != len(want.Notes) {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestLimits(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "found no vrrp_instance",
		"include a":               "does one refer to itself?",
		"$A=${A}\n$A":             "does one refer to itself?",
		"~SEQ(A, 1, 0, 2) x":      "more than 500000 lines",
		"~SEQ(A, 2000000000) x":   "more than 500000 lines",
		strings.Repeat("a {", 99): "nested more than 32 deep",
		"virtual_server_group g { 2001:db8::/64 80 }\nvirtual_server group g": "more than 20000 addresses",
		instance("virtual_ipaddress {\n~SEQx(A, 20001) 2001:db8::${A}\n}"):    "vipd's limit is 20000",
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
		for _, n := range result.Notes {
			if n.file == "" || n.line == 0 {
				t.Errorf("a note has no line: %s", n)
			}
		}
	})
}
