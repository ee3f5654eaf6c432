package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// awaitWords waits until a node's warnings, with their fixes, have all of words.
func awaitWords(n *lab.Node, words ...string) {
	n.WaitStatus(fmt.Sprintf("%q", words), func(s *api.Status) error {
		said := fmt.Sprint(s.Warnings)
		if slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(said, w) }) {
			return fmt.Errorf("it says %s", said)
		}
		return nil
	})
}

func mustRefuse(t *testing.T, n *lab.Node, words string, args ...string) {
	t.Helper()
	if result := n.Ctl(args...); result.Err() == nil || !strings.Contains(result.Stderr, words) {
		t.Fatalf("vipctl %q: want a refusal with %q, got %s", args, words, result)
	}
}

// etcd has a network of its own, so that the old members can come back where they share only the VIP's link with the survivor.
func TestOneSurvivorRecovers(t *testing.T) {
	t.Parallel()
	c := newWebCluster(t, lab.ClusterOptions{Embedded: 3, TwoNetworks: true}, "", "")
	lb1, lb2, lb3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	holding := func(v api.VIP) bool { return v.State == api.Holding }
	c.Up()
	c.settle()
	lb1.MustCtl("vip", "add", "added", "--address", lab.NetA.IP4(101).String())
	c.Settle("added")
	lab.Eventually(t, "the move", func() error { return lb2.Ctl("move", "web", "lb2").Err() })
	c.settle()
	mustRefuse(t, lb1, "etcd works", "etcd", "recover", "--force")

	t.Log("the others go on without lb1, to terms that it never sees, and then lose power")
	lb1.Links()[1].Unplug()
	lab.Eventually(t, "the move", func() error { return lb3.Ctl("move", "web", "lb3").Err() })
	lab.Eventually(t, "the move", func() error { return lb2.Ctl("move", "web", "lb2").Err() })
	lost := lb2.WaitVIP("web", "lb2 to hold", holding).Term
	lab.PowerOff(lb2.Host, lb3.Host)
	awaitWords(lb1, "vipctl etcd recover --force", "vipctl takeover --force")
	lb1.WaitStatus("the others to count as dead", func(s *api.Status) error {
		if slices.ContainsFunc(s.Nodes, func(n api.Node) bool { return n.Alive && n.Name != "lb1" }) {
			return fmt.Errorf("%+v", s.Nodes)
		}
		return nil
	})

	page := openRemedy(t, c.Cluster, "Most members of etcd are lost")
	page.next()
	c.watches[0].WaitFor("lb1")
	mustRefuse(t, lb1, "--force", "etcd", "recover")
	page.next()
	serves := func() {
		lb1.WaitVIP("web", "a term above every earlier one", func(v api.VIP) bool { return holding(v) && v.Term > lost })
		lb1.WaitVIP("added", "the VIP that was added at run time", holding)
		c.watches[0].Reset()
		c.watches[0].WaitFor("lb1")
	}
	serves()

	t.Log("the recovery outlasts a restart")
	lb1.Daemon.Kill()
	lb1.Up()
	serves()

	t.Log("the old members come back as a majority of their own, and the link tells them that the VIP is taken")
	lb2.Up()
	lb3.Up()
	awaitWords(lb2, "already answers for")

	t.Log("they stand down once they reach the survivor")
	lb1.Links()[1].Plug()
	awaitWords(lb2, "vipctl etcd add lb2")
	awaitWords(lb3, "vipctl etcd add lb3")
	if strings.Contains(lb1.Daemon.Output(), "history-changed") {
		t.Errorf("the survivor went back to the old cluster:\n%s", lb1.Daemon.Output())
	}
	page.next()
	awaitEtcdMembers(t, lb1, "lb1 lb2 lb3")
	c.settle()

	t.Log("they have the records, and their votes count")
	lb1.PowerOff()
	c.settle()
	c.Settle("added")
}

func TestOneOfTwoMachinesRecovers(t *testing.T) {
	p := newTwoMachines(t, lab.NetA.IP4(100), `referee = "gateway"`, lab.ClusterOptions{Embedded: 2, EtcdKeys: `ttl = "3s"`})
	holder, survivor := p.whole()
	lost := holder.WaitVIP("web", "its term", func(v api.VIP) bool { return v.Term > 0 }).Term
	holder.PowerOff()
	p.alone(survivor)
	p.watch.Reset()
	expectCtl(t, survivor, 0, "etcd recover --force --json", `"changed": true`)
	survivor.WaitVIP("web", "the seat", func(v api.VIP) bool {
		return v.Served && v.Holder == survivor.Name && v.Term > lost && v.From == holder.Name
	})

	// A member that is added before it runs must not cost the survivor its majority.
	expectCtl(t, survivor, 0, "etcd add --json "+holder.Name, `"changed": true`)
	survivor.MustCtl("vip", "add", "added", "--address", lab.NetA.IP4(101).String())
	p.whole()
	p.watch.ExpectUndisturbed()
	awaitEtcdMembers(t, survivor, "lb1 lb2")
	survivor.WaitStatus("two votes", func(s *api.Status) error {
		if s.Etcd.Members != 2 {
			return fmt.Errorf("%+v", s.Etcd)
		}
		return nil
	})
}
