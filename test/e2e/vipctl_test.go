package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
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

// expectWarningEverywhere waits until each node has a warning with that code and all of the texts.
func expectWarningEverywhere(t *testing.T, nodes []*lab.Node, code diag.Code, texts ...string) {
	t.Helper()
	for _, n := range nodes {
		n.WaitStatus(fmt.Sprintf("the warning %s with %q", code, texts), func(s *api.Status) error {
			if !slices.ContainsFunc(s.Warnings, func(w diag.Warning) bool { return w.Code == code && containsAll(w.Message, texts...) }) {
				return errors.New("there is none")
			}
			return nil
		})
	}
}

func containsAll(s string, texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(s, text) })
}

// awaitStatusCode waits until vipctl status exits with that code on each node.
func awaitStatusCode(t *testing.T, nodes []*lab.Node, code int, texts ...string) {
	t.Helper()
	for _, n := range nodes {
		lab.Eventually(t, fmt.Sprintf("status on %s to exit %d with %q", n, code, texts), func() error {
			if r := n.Ctl("status"); r.Code != code || !containsAll(r.Stdout, texts...) {
				return errors.New(r.String())
			}
			return nil
		})
	}
}

// awaitMoveLine waits for the one warning in a node's log that tells of a move, and checks its words.
func awaitMoveLine(t *testing.T, n, from, to *lab.Node, texts ...string) {
	t.Helper()
	start := fmt.Sprintf("level=WARN msg=moved vip=web from=%s to=%s ", from, to)
	n.Daemon.WaitOutput(start)
	log := n.Daemon.Output()
	line, _, _ := strings.Cut(log[strings.LastIndex(log, start):], "\n")
	if !containsAll(line, texts...) || regexp.MustCompile(`seat|term|withdrew`).MatchString(line) {
		t.Errorf("%s logged %s; want %q", n, line, texts)
	}
}
