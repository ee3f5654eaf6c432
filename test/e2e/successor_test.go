package e2e

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

func (c *webCluster) standbyOf(holder *lab.Node) *lab.Node {
	return c.Node(holder.WaitVIP("web", "a standby", func(v api.VIP) bool { return v.Standby != "" }).Standby)
}

// The ttl outlasts the test's patience, so no lease's end can be what mends it.
func TestAStandbyThatHasLostEtcdIsPassedOver(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*testing.T, *lab.Node){
		"stopped": func(_ *testing.T, holder *lab.Node) { holder.Daemon.Stop() },
		"drained": func(t *testing.T, holder *lab.Node) { expectCtl(t, holder, 0, "drain") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newWebCluster(t, lab.ClusterOptions{TwoNetworks: true, EtcdKeys: `ttl = "5m"`}, unhurried, "")
			c.Etcd.MustCtl("put", "/vipd/default/seat/web", `{"v":1,"holder":"","term":1}`) // which spares the first wait
			c.Up()
			holder := c.settle()
			for _, n := range c.Others(holder) {
				waitEligible(holder, "web", n.Name)
			}
			lost := c.standbyOf(holder)
			c.Cut(lost.Host, c.Etcd.Hosts()...)
			leave(t, holder)
			if next := c.awaitMove(holder, name); next == lost {
				t.Errorf("it went to %s", next)
			}
		})
	}
}

// etcd goes on renewing the lease of a user who may no longer read or write.
func TestANodeThatCanOnlyRenewItsLeaseCountsAsGone(t *testing.T) {
	t.Parallel()
	for name, permission := range map[string]string{
		"neither read nor write": "role revoke-permission holder --prefix /vipd/",
		"read only":              "role grant-permission holder --prefix read /vipd/",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newWebCluster(t, lab.ClusterOptions{Etcd: lab.EtcdOptions{Password: true}}, unhurried, "require = ['app']\n[check.app]\nfile = 'app'\ninterval = '50ms'")
			holder, grant := c.Nodes[0], "role grant-permission holder --prefix readwrite /vipd/"
			for _, command := range []string{"user add holder:" + lab.EtcdPassword, "role add holder", grant, "user grant-role holder holder"} {
				c.Etcd.MustCtl(strings.Fields(command)...)
			}
			file, _ := os.ReadFile(holder.ConfigPath())
			holder.WriteFile("vipd.toml", strings.Replace(string(file), `username = "vipd"`, `username = "holder"`, 1))
			for _, n := range c.Nodes {
				n.WriteFile("app", "")
			}
			c.Up()
			c.settle()
			waitEligible(holder, "web", holder.Name)
			expectCtl(t, holder, 0, "move web "+holder.Name)
			c.settle()

			c.Etcd.MustCtl(strings.Fields(permission)...)
			if err := os.Remove(holder.Path("app")); err != nil { // and so it has a write to make
				t.Fatal(err)
			}
			next := c.awaitMove(holder, "holder-silent")
			lab.Eventually(t, "its session to end", func() error {
				if records, _ := c.Etcd.Records("/vipd/default/member/" + holder.Name); len(records) > 0 {
					return errors.New("it has one")
				}
				return nil
			})

			c.Etcd.MustCtl(strings.Fields(grant)...)
			holder.WriteFile("app", "")
			lab.Eventually(t, "the move back", func() error { return next.Ctl("move", "web", holder.Name).Err() })
		})
	}
}

func TestLeasesThatAllEndTogetherMoveNothing(t *testing.T) {
	t.Parallel()
	c := newWebCluster(t, lab.ClusterOptions{EtcdKeys: `ttl = "5s"`}, unhurried, "")
	c.Up()
	holder := c.settle()
	c.expectNothing(6 * time.Second) // etcd has then worked for a ttl, so that a lone revocation would be heeded
	leases, _ := c.Etcd.Records("/vipd/default/member/")
	var revoking sync.WaitGroup
	for _, r := range leases {
		revoking.Go(func() { c.Etcd.Ctl("lease", "revoke", strconv.FormatInt(r.Lease, 16)) })
	}
	revoking.Wait()
	for _, n := range c.Nodes {
		n.Daemon.WaitOutput("lost the etcd session")
	}
	c.expectNoMove(holder)
	c.watches[0].ExpectUndisturbed()
}
