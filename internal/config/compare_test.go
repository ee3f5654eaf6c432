package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// edited returns the configuration with every key after replacing old with new, in pairs.
func edited(t *testing.T, pairs ...string) *Config {
	t.Helper()
	return mustParse(t, strings.NewReplacer(pairs...).Replace(fullText(t)))
}

func TestDiff(t *testing.T) {
	after := edited(t,
		`"300ms"`, `"1s"`, `"8s"`, `"9s"`, `"json"`, `"text"`, `"warn"`, `"info"`,
		`"192.0.2.100"`, `"192.0.2.101"`, `"/bin/up", "web"`, `"/bin/up", "--token=x"`,
		`nodes = ["lb1", "lb2"]`, `nodes = ["lb2", "lb1"]`, `"0s"`, `"never"`, "[vip.api]", "[vip.app]",
		`"198.51.100.11:8443",`, "", "rise = 4", "rise = '4'", "med = false", "",
	)
	want := []string{
		"failover changed from 300ms to 1s",
		"log_level changed from warn to info",
		"log_format changed from json to text (needs a restart)",
		"etcd.ttl changed from 8s to 9s (needs a restart)",
		"vip.api removed",
		"vip.web.addresses changed from [{address = 192.0.2.100/32, interface = eth0}] to [{address = 192.0.2.101/32, interface = eth0}]",
		"vip.web.nodes changed from [lb1, lb2] to [lb2, lb1]",
		"vip.web.preempt_after removed: 0s",
		"vip.web.on_acquire changed",
		"vip.app added",
		"service.https.servers changed: without [198.51.100.11:8443]",
		"bgp.med changed from false to true",
	}
	var got []string
	for _, c := range Diff(edited(t), after) {
		got = append(got, c.String())
	}
	if d := cmp.Diff(want, got); d != "" {
		t.Errorf("-want +got:\n%s", d)
	}
}

func TestDiffLeavesDefaultsOutOfAListsItems(t *testing.T) {
	const vip = "[vip.web]\naddresses = \"192.0.2.100\"\n"
	got := Diff(mustParse(t, vip), mustParse(t, vip+`routes = [{ to = "203.0.113.0/24", via = "192.0.2.254" }, { to = "default", type = "blackhole", metric = 9, table = 100 }]`))
	const want = "[vip.web.routes added: [{to = 203.0.113.0/24, via = 192.0.2.254, table = 254}, {to = 0.0.0.0/0, metric = 9, table = 100, type = blackhole}]]"
	if fmt.Sprint(got) != want {
		t.Errorf("got %v", got)
	}
}

// Whichever line is taken out of the file, Diff must notice.
func TestDiffSeesEveryKey(t *testing.T) {
	text := fullText(t)
	before, compared := mustParse(t, text), 0
	for _, at := range regexp.MustCompile(`(?m)^\w+ = .*$`).FindAllStringIndex(text, -1) {
		after, err := Parse(testPath, []byte(text[:at[0]]+text[at[1]:]))
		if err != nil {
			continue // the key is required
		}
		compared++
		if same := len(Diff(before, after)) == 0; same != cmp.Equal(before, after, sameValues) {
			t.Errorf("Diff is wrong about %s", text[at[0]:at[1]])
		}
	}
	if compared < 60 {
		t.Errorf("only %d keys were compared", compared)
	}
}

func TestRestartKeys(t *testing.T) {
	var got []string
	for _, k := range Reference()[0].Keys {
		if k.Restart {
			got = append(got, k.Name)
		}
	}
	if want := "node cluster peer_address control_socket state_dir http log_format"; strings.Join(got, " ") != want {
		t.Errorf("got %v", got)
	}
}

func TestWhatAReloadAppliesOfEtcd(t *testing.T) {
	const members = "[etcd]\nsecret_file = 'a'\nmembers.a = '192.0.2.1'\n"
	for _, c := range []struct {
		before, after string
		restart       bool
	}{
		{members, strings.Replace(members, ".1", ".2", 1), false},
		{members, strings.Replace(members, "'a'", "['a', 'b']", 1), false},
		{members, members + "ttl = '9s'", true},
		{"", members, true},
		{members, "[etcd]\nendpoints = '192.0.2.1'", true},
	} {
		before, beforeErr := Parse("vipd.toml", []byte(c.before))
		after, afterErr := Parse("vipd.toml", []byte(c.after))
		if beforeErr != nil || afterErr != nil {
			t.Fatal(beforeErr, afterErr)
		}
		changes := Diff(before, after)
		if len(changes) == 0 || slices.ContainsFunc(changes, func(change Change) bool { return change.Restart != c.restart }) {
			t.Errorf("%q: %v", c.after, changes)
		}
		if left := Diff(WithRunning(after, before), after); len(left) > 0 != c.restart {
			t.Errorf("%q: a reload leaves %v", c.after, left)
		}
	}
}

func TestSecretsDiff(t *testing.T) {
	path := filepath.Join(t.TempDir(), "password")
	c := &Config{Etcd: Etcd{PasswordFile: path}, BGP: &BGP{Peers: map[string]*BGPPeer{"tor": {Name: "tor", PasswordFile: path}}}}
	read := func(content string) Secrets {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return ReadSecrets(c)
	}
	before := read("one")
	if changes := before.Diff(read("one\n")); len(changes) > 0 {
		t.Errorf("a final newline gives %v", changes)
	}
	if changes := before.Diff(read("two")); len(changes) != 2 || changes[0].Key != "bgp.peer.tor.password_file" || changes[1].Key != "etcd.password_file" {
		t.Errorf("another password gives %v", changes)
	}
}

func TestDigest(t *testing.T) {
	ours := Digest(edited(t))
	otherHost, err := Parse("/opt/vipd/vipd.toml", []byte(strings.NewReplacer(
		`node = "lb1"`, `node = "lb2"`, "192.0.2.1:9000", "192.0.2.2", "eth0", "eno1", "eth1", "eno2",
		"4200000001", "4200000002", "cert.pem", "lb2.pem", `"warn"`, `"debug"`,
	).Replace(fullText(t))))
	if err != nil {
		t.Fatal(err)
	}
	if got := DigestDifferences(ours, Digest(otherHost)); len(got) > 0 {
		t.Errorf("hosts that agree differ in %v", got)
	}
	changed := edited(t, `"300ms"`, `"1s"`, `"8s"`, `"9s"`, "192.0.2.100", "192.0.2.101", "weight = 0", "weight = 2", "[vip.api]", "[vip.app]")
	if got := fmt.Sprint(DigestDifferences(ours, Digest(changed))); got != "[etcd failover service.https vip.api vip.app vip.web]" {
		t.Errorf("got %s", got)
	}
}

func TestDigestOfManyVIPs(t *testing.T) {
	many := Digest(mustParse(t, manyAddresses(4000)))
	if len(many) > 24 {
		t.Errorf("200 VIPs gave %d sections", len(many))
	}
	for _, n := range []int{3999, 20} {
		if got := fmt.Sprint(DigestDifferences(many, Digest(mustParse(t, manyAddresses(n))))); got != "[vip.*]" {
			t.Errorf("against %d addresses: %s", n, got)
		}
	}
}

func TestParseVIP(t *testing.T) {
	const keys = "addresses = '192.0.2.7'\nrequire = 'proxy'\navoid = 'web'\n"
	c := edited(t)
	vip, err := c.ParseVIP(" New ", keys)
	if err != nil {
		t.Fatal(err)
	}
	if d := cmp.Diff(mustParse(t, fullText(t)+"[vip.new]\n"+keys), c.WithVIPs(vip), sameValues); d != "" {
		t.Errorf("-in the file +at run time:\n%s", d)
	}
	if c.VIPs["new"] != nil {
		t.Error("WithVIPs changed the original")
	}
	for _, m := range []struct{ name, fragment, want string }{
		{"a/b", keys, "cannot have '/'"},
		{"web", keys, "of this name already"},
		{"x", "", "vip.x: needs one of addresses"},
		{"x", "addresses = [", "lacks a value"},
		{"x", "addresses = '192.0.2.100'", "already in vip.web"},
		{"x", "addresses = '192.0.2.200'", "already in pool.public"},
		{"x", "addresses = '192.0.2.11'", "is in etcd.endpoints"},
		{"x", "pool = 'pubic'", `did you mean "public"?`},
		{"x", keys + "before_announce = 'sh'", "only a node's own file"},
		{"x", keys + "On-Acquire = 'sh'", "only a node's own file"},
		{"x", keys + "on_release = 'sh'", "only a node's own file"},
		{"x", keys + "announce = 'exec'", "only a node's own file"},
		{"x", keys + "announce = 'exec'\nexec.assign = 'sh'", "only a node's own file"},
		{"x", keys + "[check.c]\nexec = 'sh'", `unknown key "check"`},
		{"x", keys + strings.Repeat("#", maxFragment), "64 KiB"},
	} {
		_, err := c.ParseVIP(m.name, m.fragment)
		expectOne(t, err, m.want)
	}
}

func TestALinkLocalAddressIsGivenOncePerLink(t *testing.T) {
	c := mustParse(t, gateway+"[vip.b]\ninterface = 'eth1'\naddresses = ['fe80::1', { address = 'fe80::1', interface = 'eth2' }]\n"+
		"[bgp]\nasn = 65001\n[bgp.peer.tor]\nasn = 65000\naddress = 'fe80::2%eth4'\nsource = 'fe80::1'")
	if _, err := c.ParseVIP("c", "addresses = 'fe80::1'\ninterface = 'eth3'"); err != nil {
		t.Error(err)
	}
	for link, want := range map[string]string{"eth2": "fe80::1%eth2 is already in vip.b", "eth4": "is in bgp.peer.tor.source"} {
		_, err := c.ParseVIP("c", "addresses = 'fe80::1'\ninterface = "+Quote(link))
		expectOne(t, err, want)
	}
}

// A command added to [vip] later must not become settable from etcd by oversight.
func TestEveryVIPCommandIsRefusedAtRunTime(t *testing.T) {
	c := mustParse(t, "")
	for _, table := range vipKind.tables {
		for _, k := range table.Keys {
			if k.Type == commandKind.name {
				key := strings.TrimPrefix(table.Path+"."+k.Name, ".")
				if _, err := c.ParseVIP("x", key+" = 'sh'"); !strings.Contains(fmt.Sprint(err), "runs a program") {
					t.Errorf("%s: %v", key, err)
				}
			}
		}
	}
}

// Nodes of two releases must agree on a service that uses none of the newer one's keys.
func TestDigestOfAServiceIsAsReleased(t *testing.T) {
	c := mustParse(t, "service.s = { address = '192.0.2.1', port = 80, forward = 'nat', servers = '198.51.100.1', check = { http = 'http://:80/' } }")
	if got := Digest(c)["service.s"]; got != "b8944fa4" {
		t.Errorf("got %s", got)
	}
}
