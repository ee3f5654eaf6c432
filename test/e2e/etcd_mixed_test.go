package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/sys/testkit"
	"github.com/vipd-project/vipd/test/lab"
)

const endpointsDisagree diag.Code = "etcd-endpoints-disagree"

// A loneEtcd is a member that has joined no other. Two with one token have the same ids.
type loneEtcd struct{ *lab.Host }

func startLoneEtcd(t *testing.T, c *webCluster, number int, token string) *loneEtcd {
	e := &loneEtcd{Host: c.Management.Host(fmt.Sprint("lone", number), number)}
	e.Start("etcd", "--data-dir", token, "--initial-cluster-token", token, "--logger", "zap", "--log-level", "error",
		"--listen-client-urls", "http://0.0.0.0:2379", "--advertise-client-urls", "http://0.0.0.0:2379",
		"--listen-peer-urls", "http://127.0.0.1:2380")
	lab.Eventually(t, "etcd to work", func() error { return e.Try("etcdctl", "--endpoints", e.url(), "get", "x").Err() })
	return e
}

func (e *loneEtcd) url() string { return fmt.Sprintf("http://%s:2379", e.IP4()) }

func (e *loneEtcd) keys() string {
	return e.Run("etcdctl", "--endpoints", e.url(), "get", "--prefix", "--keys-only", "/vipd/")
}

func (c *webCluster) useEndpoints(urls ...string) {
	for _, n := range c.Nodes {
		n.Configure(fmt.Sprintf("failover = \"2s\"\n[vip.web]\naddresses = [%q, %q]\n[etcd]\nttl = \"2s\"\nendpoints = [\"%s\"]\n",
			webAddresses[0], webAddresses[1], strings.Join(urls, `", "`)))
	}
}

func waitWithoutEtcd(n *lab.Node) {
	n.WaitStatus("no etcd, and why", func(s *api.Status) error {
		i := slices.IndexFunc(s.Warnings, func(w diag.Warning) bool { return w.Code == endpointsDisagree })
		if s.Etcd.Reachable || i < 0 || s.Warnings[i].Fix == "" {
			return errors.New("not so")
		}
		return nil
	})
}

func TestANodeKeepsToItsEtcdCluster(t *testing.T) {
	t.Parallel()
	for name, token := range map[string]string{"other ids": "second", "the same ids": "first"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newSplitCluster(t, 3, "")
			c.Etcd.Kill()
			first, second := startLoneEtcd(t, c, 210, "first"), startLoneEtcd(t, c, 211, token)
			c.useEndpoints(first.url())
			c.Up()
			holder := c.settle()
			n := c.Others(holder)[0]
			staysOut := func() {
				t.Helper()
				lab.Consistently(t, "an unused second cluster", 3*time.Second, func() error {
					if keys := second.keys(); keys != "" {
						return fmt.Errorf("it has %s", keys)
					}
					return nil
				})
				waitWithoutEtcd(n)
			}

			t.Log("a standby gets the mixed list, and then loses the first cluster")
			c.useEndpoints(first.url(), second.url())
			n.Daemon.Stop()
			c.Up()
			c.settle()
			heal := c.Cut(n.Host, first.Host)
			staysOut()

			t.Log("it restarts")
			n.Daemon.Stop()
			n.Up()
			staysOut()

			t.Log("it restarts with no memory, and then finds which cluster the others use")
			n.Daemon.Stop()
			testkit.Must(t, os.RemoveAll(n.Path("state")))
			n.Up()
			staysOut()
			heal()
			c.Up()
			n.WaitWarning(endpointsDisagree)
			if c.settle() != holder || strings.Contains(holder.Daemon.Output(), "released") || second.keys() != "" {
				t.Error("the holder let go, or the second cluster was used")
			}
		})
	}
}

func TestANewClusterRefusesUnjoinedMembers(t *testing.T) {
	t.Parallel()
	c := newSplitCluster(t, 1, "")
	c.Etcd.Kill()
	n, first, second := c.Nodes[0], startLoneEtcd(t, c, 210, "same"), startLoneEtcd(t, c, 211, "same")
	c.useEndpoints(first.url(), second.url())
	n.Up()
	waitWithoutEtcd(n)

	t.Log("two addresses of one member are no disagreement")
	n.Daemon.Stop()
	c.useEndpoints(first.url(), fmt.Sprintf("http://[%s]:2379", first.IP6()))
	n.Up()
	c.settle()
	if warnings := fmt.Sprint(n.Status().Warnings); strings.Contains(warnings, "etcd-") {
		t.Error(warnings)
	}
}

func TestAReplacedEtcdIsUsedOnceAllEndpointsAgree(t *testing.T) {
	t.Parallel()
	c := newWebCluster(t, lab.ClusterOptions{Nodes: 2, TwoNetworks: true, Etcd: lab.EtcdOptions{Members: 3}}, `failover = "2s"`, "")
	c.Up()
	holder := c.settle()
	for _, n := range c.Nodes {
		n.WaitStatus("all of etcd", func(s *api.Status) error {
			if s.Etcd.MembersUp != 3 {
				return errors.New("not yet")
			}
			return nil
		})
	}
	c.Etcd.Kill()
	replace := func(m *lab.EtcdMember) {
		testkit.Must(t, os.RemoveAll(m.DataDir()))
		m.Launch("--initial-cluster-token", "replacement")
	}
	replace(c.Etcd.Members[0])
	replace(c.Etcd.Members[1])
	for _, n := range c.Nodes {
		waitWithoutEtcd(n)
	}
	c.watches[0].WaitFor(holder.Name)

	replace(c.Etcd.Members[2])
	lab.Eventually(t, "a seat in the new etcd", func() error {
		if seats, _ := c.Etcd.Records("/vipd/default/seat/"); len(seats) == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	c.Up()
	c.settle()
}
