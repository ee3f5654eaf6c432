package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// expectRun runs vipd in this process, and returns its standard output. It
// fails unless the status is as given and the two outputs have all of wants.
func expectRun(t *testing.T, args []string, status int, wants ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	got := execute(args, &stdout, &stderr)
	output := stdout.String() + stderr.String()
	if got != status {
		t.Fatalf("vipd %v exited %d, want %d:\n%s", args, got, status, output)
	}
	for _, want := range wants {
		if !strings.Contains(output, want) {
			t.Errorf("vipd %v did not say %q:\n%s", args, want, output)
		}
	}
	return stdout.String()
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCheck(t *testing.T) {
	dir := t.TempDir()
	check := []string{"check", "--config", writeFile(t, dir, "vipd.toml", `
vip.web.addresses = "192.0.2.100"
template.t = { source = "t.tmpl", target = "t" }`)}

	expectRun(t, check, 0, "vipd.toml: ok", "warning: "+dir+"/t.tmpl does not exist", "stands alone")
	expectRun(t, append(check, "--print"), 0, "failover = 500ms\npeer_address = :9475\n", "vip.web.addresses = [192.0.2.100/32]\n")
	writeFile(t, dir, "t.tmpl", "\n{{ .Node ")
	expectRun(t, check, exitConfig, "template.t", "t.tmpl:2")
}

func TestCheckWarnsOfBFDWithMultihop(t *testing.T) {
	path := writeFile(t, t.TempDir(), "vipd.toml", `
bgp.asn = 65001
bgp.peer.tor = { address = "192.0.2.254", multihop = 2, bfd = true }`)
	expectRun(t, []string{"check", "--config", path}, 0, "vipd.toml: ok", "warning: bgp.peer.tor has multihop")
}

func TestCheckWarnsOfBFDWithGracefulRestart(t *testing.T) {
	path := writeFile(t, t.TempDir(), "vipd.toml", `
bgp = { asn = 65001, graceful_restart = "30s", peer.tor = { address = "192.0.2.254", bfd = true } }`)
	expectRun(t, []string{"check", "--config", path}, 0, "vipd.toml: ok", "warning: bgp.peer.tor has bfd, which cancels graceful_restart")
}

func TestCheckWarnsOfAServiceAtAVIPThatAcceptsNothing(t *testing.T) {
	for _, at := range []string{`vip = "gate"`, `address = "192.0.2.100"`} {
		path := writeFile(t, t.TempDir(), "vipd.toml", `vip.gate = { addresses = ["192.0.2.100"], accept = false }
service.web = { `+at+`, port = 80, forward = "nat", servers = ["192.0.2.11"] }`)
		expectRun(t, []string{"check", "--config", path}, 0, "vipd.toml: ok", "warning: vip.gate has accept = false")
	}
}

func TestCheckWarnsOfAServerThatNoHolderHas(t *testing.T) {
	path := writeFile(t, t.TempDir(), "vipd.toml", `vip.web = { addresses = ["192.0.2.100"], nodes = ["lb1", "lb2"] }
service.web = { vip = "web", port = 80, forward = "nat", servers = [{ address = "192.0.2.11", node = "lb11" }] }`)
	expectRun(t, []string{"check", "--config", path}, 0, "vipd.toml: ok", "warning: service.web has 192.0.2.11 for the node lb11 alone")
}

func TestAStrayArgumentNamesItsFlag(t *testing.T) {
	expectRun(t, []string{"check", "my.toml"}, exitUsage, `--config "my.toml"`)
	expectRun(t, []string{"run", "192.0.2.100/24"}, exitUsage, `--address "192.0.2.100/24"`)
}

func TestCheckWarnsOfSeveralNodesWithoutEtcd(t *testing.T) {
	for keys, want := range map[string]string{
		`nodes = ["lb1", "lb2"]`:  "vip.web names lb1, lb2 in nodes",
		`prefer = ["lb2", "lb1"]`: "vip.web names lb2, lb1 in prefer",
		`nodes = ["lb1"]`:         "",
		"nodes = ['lb1', 'lb2']\nanycast = true\nannounce = 'route'": "",
		"nodes = ['lb1', 'lb2']\n[etcd]\nendpoints = '192.0.2.11'":   "",
	} {
		path := writeFile(t, t.TempDir(), "vipd.toml", "[vip.web]\naddresses = '192.0.2.100'\n"+keys)
		var output strings.Builder
		status := execute([]string{"check", "--config", path}, &output, &output)
		if got := output.String(); status != 0 || !strings.Contains(got, want) || strings.Contains(got, "each host would hold") != (want != "") {
			t.Errorf("%s: exit status %d, want 0 and %q:\n%s", keys, status, want, got)
		}
	}
}
