package e2e

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

const backedUp = `
failover = "1s"
[pool.public]
ranges = ["192.0.2.150-192.0.2.159"]
[vip.web]
addresses = ["192.0.2.100"]
[service.https]
vip = "web"
port = 443
balancer = "none"
servers = ["198.51.100.11"]
`

func webMoves(t *testing.T, n *lab.Node) []api.Event {
	t.Helper()
	return slices.DeleteFunc(ctlJSON[api.History](t, n, "history").Events, func(e api.Event) bool { return e.VIP != "web" })
}

// A cluster goes from an external etcd to an embedded one and back, and keeps only the backup.
func TestBackupBetweenEtcds(t *testing.T) {
	t.Parallel()
	const ttl = `ttl = "2s"`
	c := lab.NewCluster(t, lab.ClusterOptions{Config: backedUp, EtcdKeys: ttl, Etcd: lab.EtcdOptions{Password: true}})
	lb1, file := c.Nodes[0], c.Client.Path("vipd.json")
	shop := c.Client.Watch(lab.NetA.IP4(151))
	c.Up()
	for _, command := range []string{
		"vip add first --pool public", "vip add shop --pool public --prefer lb3", "vip remove first",
		"server add https 198.51.100.12 --weight 3", "server drain https 198.51.100.11",
	} {
		lb1.MustCtl(strings.Fields(command)...)
	}
	for range 4 {
		c.Settle("web")
		lab.Eventually(t, "a move", func() error { return lb1.Ctl("move", "web").Err() })
	}
	c.Settle("shop")
	lb1.MustCtl("drain", "lb3")
	awaitPoolUse(t, lb1, lab.NetA.IP4(150), "")
	pools := poolUse(t, lb1)

	embedded := "[etcd]\nsecret_file = 'secret'\nmembers = { lb1 = '192.0.2.1', lb2 = '192.0.2.2', lb3 = '192.0.2.3' }\n" + ttl
	for _, toml := range []string{backedUp + embedded, c.TOML(backedUp)} {
		history := webMoves(t, lb1)
		last := history[len(history)-1]
		expectCtl(t, lb1, 0, "backup --json "+file, `"changed": true`)
		for _, n := range c.Nodes {
			n.PowerOff()
			if err := os.RemoveAll(n.Path("state")); err != nil {
				t.Fatal(err)
			}
			n.WriteFile("secret", "a secret that only this lab's nodes share\n")
			n.Configure(toml)
		}
		c.Etcd.MustCtl("del", "--prefix", "/vipd/")
		shop.WaitSilence()
		c.Up()
		c.Settle("web")

		whole, _ := os.ReadFile(file)
		if r := lb1.Ctl("restore", c.Client.WriteFile("half.json", string(whole[:len(whole)/2]))); r.Code != 1 || !strings.Contains(r.Stderr, "cut short") {
			t.Errorf("half a backup: %s", r)
		}
		lb1.MustCtl("vip", "add", "first", "--pool", "public")
		lb1.MustCtl("vip", "add", "squatter", "--pool", "public")
		if r := lb1.Ctl("restore", file); r.Code != 1 || !strings.Contains(r.Stdout, "binding/shop clashes: 192.0.2.151 is already in vip.squatter") {
			t.Errorf("a clash: %s", r)
		}
		lb1.MustCtl("vip", "remove", "first")
		lb1.MustCtl("vip", "remove", "squatter")
		if out := lb1.MustCtl("restore", file); !strings.Contains(out, "added    binding/shop: 192.0.2.151 from pool public") {
			t.Errorf("restore prints:\n%s", out)
		}

		holder := c.Settle("shop")
		awaitPoolUse(t, lb1, lab.NetA.IP4(150), "")
		if shop.WaitFor(holder.Name); holder.Name == "lb3" || !maps.Equal(poolUse(t, lb1), pools) {
			t.Errorf("shop is on %s, and the pool has %v", holder, poolUse(t, lb1))
		}
		s := c.Nodes[1].Status()
		servers := s.Services[0].Servers
		if !s.Nodes[2].Drained || len(servers) != 2 || !servers[0].Drained || servers[1].Weight != 3 {
			t.Errorf("nodes %+v, servers %+v", s.Nodes, servers)
		}
		lb1.WaitVIP("web", "a term above the backup's", func(v api.VIP) bool { return v.Term > last.Term && v.Served })
		now := webMoves(t, c.Nodes[1])
		if !slices.Contains(now, last) || !slices.IsSortedFunc(now, func(a, b api.Event) int { return a.Time.Compare(b.Time) }) {
			t.Errorf("the history was %+v, and is %+v", history, now)
		}
		if out := lb1.MustCtl("restore", file); !strings.Contains(out, "already has everything") {
			t.Errorf("a second restore prints:\n%s", out)
		}
		expectCtl(t, lb1, 0, "restore --json "+file, `"changed": false`)
	}
}

func TestEveryMemberIsLost(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Config: backedUp, EtcdKeys: `ttl = "2s"`, Embedded: 3})
	remedy := openRemedy(t, c, "Every member of etcd is lost")
	lb1, shop := c.Nodes[0], c.Client.Watch(lab.NetA.IP4(150))
	c.Up()
	lb1.MustCtl("vip", "add", "shop", "--pool", "public")
	before, _ := c.Settle("shop").Status().FindVIP("shop")
	remedy.next()

	for _, n := range c.Nodes {
		n.Daemon.Kill()
	}
	shop.WaitSilence()
	remedy.next()
	c.Up()
	if _, found := lb1.Status().FindVIP("shop"); found {
		t.Fatal("the records were not lost")
	}
	remedy.next()
	holder := c.Settle("shop")
	shop.WaitFor(holder.Name)
	if now, _ := holder.Status().FindVIP("shop"); now.Term <= before.Term {
		t.Errorf("the term went from %d to %d", before.Term, now.Term)
	}
}
