package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// awaitEtcdMembers waits until just these members work, and returns the leader.
func awaitEtcdMembers(t *testing.T, from *lab.Node, want string) (leader string) {
	t.Helper()
	lab.Eventually(t, "etcd's members to be "+want, func() error {
		result := from.Ctl("etcd", "list", "--json")
		var list api.EtcdMembers
		if err := json.Unmarshal([]byte(result.Stdout), &list); err != nil {
			return fmt.Errorf("%s: %w", result, err)
		}
		var working []string
		leader = ""
		for _, m := range list.Members {
			if m.Started && m.Up {
				working = append(working, m.Name)
			}
			if m.Leader {
				leader = m.Name
			}
		}
		if strings.Join(working, " ") != want || len(working) != len(list.Members) || leader == "" {
			return fmt.Errorf("%+v", list.Members)
		}
		return nil
	})
	return leader
}

func TestEmbeddedEtcdSurvives(t *testing.T) {
	t.Parallel()
	c := newWebCluster(t, lab.ClusterOptions{Embedded: 3}, "", "")
	whole := func() (holder, leader *lab.Node) {
		c.Up()
		return c.settle(), c.Node(awaitEtcdMembers(t, c.Nodes[0], "lb1 lb2 lb3"))
	}

	t.Log("the leadership leaves a node that is given the VIP")
	_, leader := whole()
	lab.Eventually(t, "the move", func() error { return leader.Ctl("move", "web", leader.Name).Err() })
	lab.Eventually(t, "the leadership to leave the holder", func() error {
		if holder, leader := whole(); holder == leader {
			return fmt.Errorf("%s has both", holder)
		}
		return nil
	})

	for _, role := range []string{"holder", "leader", "holder and leader"} {
		t.Log("power loss of the", role)
		victim, leader := whole()
		if role != "holder" {
			victim = leader
		}
		if role == "holder and leader" {
			lab.Eventually(t, "the move", func() error { return victim.Ctl("move", "web", victim.Name).Err() })
		}
		victim.PowerOff()
		c.settle()
	}

	t.Log("a rolling restart")
	for _, n := range c.Nodes {
		whole()
		if code := n.Daemon.Stop(); code != 0 || strings.Contains(n.Daemon.Output(), "without a complete handover") {
			t.Errorf("%s ended with %d:\n%s", n, code, n.Daemon.Output())
		}
	}

	t.Log("all three lose power, and come back with what was added at run time")
	whole()
	c.Nodes[0].MustCtl("vip", "add", "added", "--address", lab.NetA.IP4(101).String())
	lab.PowerOff(lab.HostsOf(c.Nodes...)...)
	whole()
	c.Client.Watch(lab.NetA.IP4(101)).WaitHolder()
	for _, n := range c.Nodes {
		for line := range strings.Lines(n.Daemon.Output()) {
			if !strings.Contains(line, "level=") || !strings.Contains(line, " msg=") {
				t.Errorf("%s logged a line that is not vipd's: %s", n, line)
			}
		}
	}
}

func TestEmbeddedEtcdIsMended(t *testing.T) {
	t.Parallel()
	c := newWebCluster(t, lab.ClusterOptions{Embedded: 3}, `failover = "1s"`, "")
	lb1, lb2, lb3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	lb1.Up()
	lb2.Up()
	awaitWords(lb1, "waits for lb3", "start vipd on every node in etcd.members")
	awaitWords(lb2, "waits for lb3")
	c.Up()
	c.settle()
	awaitEtcdMembers(t, lb1, "lb1 lb2 lb3")
	// As docs/etcd.md has it.
	tls := lb1.Path("state/etcd-tls")
	lb1.Run("etcdctl", "--endpoints", fmt.Sprintf("https://%s:9477", lb1.IP4()),
		"--cacert", tls+"/ca.pem", "--cert", tls+"/cert.pem", "--key", tls+"/key.pem", "get", "--prefix", "/vipd/")

	t.Log("a member comes back with another secret")
	secret, err := os.ReadFile(lb3.Path("secret"))
	if err != nil {
		t.Fatal(err)
	}
	lb3.Daemon.Stop()
	lb3.WriteFile("secret", strings.ToUpper(string(secret)))
	lb3.Up()
	lb3.Daemon.WaitOutput("it has another secret")
	if w := lb1.WaitWarning("etcd-other-secret"); !strings.Contains(w.Message, lb3.IP4().String()) {
		t.Errorf("the warning does not name the host: %+v", w)
	}
	lb3.WriteFile("secret", string(secret))
	if said := lb3.MustCtl("reload"); !strings.Contains(said, "etcd.secret_file") {
		t.Errorf("the reload does not name the secret: %s", said)
	}
	c.Up()
	awaitEtcdMembers(t, lb1, "lb1 lb2 lb3")

	page := openRemedy(t, c.Cluster, "The secret must change")
	holder := c.settle()
	releases := strings.Count(holder.Daemon.Output(), "released")
	lb1.WriteFile("secret", strings.ToUpper(string(secret)))
	mustRefuse(t, lb1, "would cut the node off", "reload")
	lb1.WriteFile("secret", string(secret))
	page.next()
	next, err := os.ReadFile(lb1.Path("secret.new"))
	if err != nil {
		t.Fatal(err)
	}
	lb2.WriteFile("secret.new", string(next))
	lb3.WriteFile("secret.new", string(next))
	page.next()
	awaitEtcdMembers(t, lb1, "lb1 lb2 lb3")
	if c.settle() != holder || strings.Count(holder.Daemon.Output(), "released") != releases {
		t.Errorf("the VIP did not stay on %s:\n%s", holder, holder.Daemon.Output())
	}

	page = openRemedy(t, c.Cluster, "One member of etcd has failed")
	lb3.Daemon.Stop()
	if err := os.RemoveAll(lb3.Path("state")); err != nil {
		t.Fatal(err)
	}
	c.Up() // it serves VIPs through the other two meanwhile
	awaitWords(lb3, "has lost its data", "vipctl etcd remove lb3")
	page.next()
	awaitEtcdMembers(t, lb3, "lb1 lb2 lb3")

	page = openRemedy(t, c.Cluster, "A machine is replaced")
	lb4 := c.AddNode()
	for _, n := range c.Nodes {
		file, err := os.ReadFile(n.ConfigPath())
		if err != nil {
			t.Fatal(err)
		}
		n.WriteFile(strings.TrimPrefix(n.ConfigPath(), n.Dir+"/"), strings.Replace(string(file),
			fmt.Sprintf("members.lb3 = %q", lb3.IP4()), fmt.Sprintf("members.lb4 = %q", lb4.IP4()), 1))
	}
	mustRefuse(t, lb3, "first run vipctl etcd remove lb3", "reload")
	lb3.PowerOff()
	lb4.Up() // with the old secret, which no longer gets in
	awaitWords(lb4, "has another secret")
	lb4.WriteFile("secret", string(next))
	awaitWords(lb1, "lb3 is down")
	page.next()
	awaitEtcdMembers(t, lb1, "lb1 lb2 lb4")
	lb1.WaitStatus("no warning of etcd", func(s *api.Status) error {
		if said := fmt.Sprint(s.Warnings); strings.Contains(said, "etcd-members") || strings.Contains(said, "lb3") {
			return errors.New(said)
		}
		return nil
	})

	t.Log("the new member's vote counts")
	c.settle()
	lb1.PowerOff()
	lab.Eventually(t, "a move", func() error { return lb4.Ctl("move", "web", "lb4").Err() })
	c.watches[0].WaitFor("lb4")
	expectCtl(t, lb4, 0, "etcd remove --json lb1", `"changed": true`)
}
