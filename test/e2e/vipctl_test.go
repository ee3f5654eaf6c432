package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// calmCluster builds a cluster whose timers are long enough that a busy
// machine moves nothing, so that every move has the cause that the test gave it.
func calmCluster(t *testing.T, nodes int, config string) *lab.Cluster {
	t.Helper()
	return lab.NewCluster(t, lab.ClusterOptions{Nodes: nodes, Config: calmTimers + config, EtcdKeys: `ttl = "4s"`})
}

const calmTimers = "failover = \"3s\"\n"

// expectCtl runs vipctl, checks its exit status and that it said each of the
// texts, and returns what it said.
func expectCtl(t *testing.T, n *lab.Node, code int, line string, texts ...string) string {
	t.Helper()
	result := n.Ctl(strings.Fields(line)...)
	said := result.Stdout + result.Stderr
	if result.Code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) }) {
		t.Fatalf("vipctl %s on %s: want exit status %d and %q, got %d:\n%s", line, n, code, texts, result.Code, said)
	}
	return said
}

// ctlJSON runs vipctl --json and decodes its result, whatever the exit status.
func ctlJSON[T any](t *testing.T, n *lab.Node, line string) (value T) {
	t.Helper()
	result := n.Ctl(strings.Fields(line + " --json")...)
	if err := json.Unmarshal([]byte(result.Stdout), &value); err != nil {
		t.Fatalf("vipctl %s on %s: %v\n%s", line, n, err, result)
	}
	return value
}

// waitBarred waits until n says that a node is kept from the VIP for that reason.
func waitBarred(n *lab.Node, vip, node, code string) {
	n.WaitVIP(vip, node+" kept from "+vip+" as "+code, func(v api.VIP) bool {
		return slices.ContainsFunc(v.Candidates, func(c api.Candidate) bool { return c.Node == node && string(c.Reason.Code) == code })
	})
}

// waitEligible waits until n says that the node could hold the VIP.
func waitEligible(n *lab.Node, vip, node string) {
	n.WaitVIP(vip, node+" fit for "+vip, func(v api.VIP) bool {
		return slices.ContainsFunc(v.Candidates, func(c api.Candidate) bool { return c.Node == node && c.Fit })
	})
}
