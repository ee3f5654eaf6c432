package config

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func fileWithServer(node, listens, keys string) []byte {
	return fmt.Appendf(nil, `node = %q
		service.web = { address = "192.0.2.100", forward = "nat", %s, servers = [{ address = "198.51.100.1"%s }] }`, node, listens, keys)
}

func TestAServersOwnCheck(t *testing.T) {
	load := func(node, keys string) *Config {
		t.Helper()
		c, err := Parse(testPath, fileWithServer(node, "port = 80", keys))
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	plain := load("a", "")
	for keys, differs := range map[string]bool{", check = true": false, ", check = false": true, `, check = { exec = ["probe", "hunter2"] }`: true} {
		c := load("a", keys)
		changes := Diff(plain, c)
		if len(changes) > 0 != differs || maps.Equal(Digest(plain), Digest(c)) == differs || strings.Contains(fmt.Sprint(changes), "hunter2") {
			t.Errorf("%s: the digest is %v, and the changes %v", keys, Digest(c), changes)
		}
	}

	const keys = `, node = "a", check = { etcd_key = "/leader" }`
	a, b := load("a", keys), load("b", keys)
	if !maps.Equal(Digest(a), Digest(b)) || !maps.Equal(Definitions(a), Definitions(b)) {
		t.Error("two nodes disagree about one file")
	}
	for c, want := range map[*Config]CheckKind{a: CheckEtcdKey, b: CheckTCP} {
		if last := maps.Collect(c.AllChecks())["service.web.check"]; last.Kind != want {
			t.Errorf("the last check on %s is %s, want %s", c.Node, last.Kind, want)
		}
	}

	_, err := Parse(testPath, fileWithServer("a", "fwmark = 1, check = false", `, check = { tcp = ":" }`))
	expectOne(t, err, "nor the check has a port")
}
