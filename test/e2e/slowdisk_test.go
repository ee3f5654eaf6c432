package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/test/lab"
)

// onSlowableDisks starts a cluster with the default timers, and returns it with a watch of its VIP.
func onSlowableDisks(t *testing.T, options lab.ClusterOptions) (*lab.Cluster, *lab.Watch) {
	options.Config, options.Disk.Slowable = "[vip.web]\naddresses = [\"192.0.2.100\"]\n", true
	c := lab.NewCluster(t, options)
	c.Up()
	c.Settle("web")
	return c, c.Client.Watch(lab.NetA.IP4(100))
}

func TestCommandsSucceedOnSlowDisks(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]lab.ClusterOptions{"external": {Etcd: lab.EtcdOptions{Members: 3}}, "embedded": {Embedded: 3}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, w := onSlowableDisks(t, options)
			c.SlowDisks(200 * time.Millisecond)
			for range 5 {
				from := c.Settle("web")
				to := c.Others(from)[0].Name
				waitEligible(from, "web", to)
				from.MustCtl("move", "web", to)
				w.WaitFor(to)
			}
			from := c.Settle("web")
			if !ctlJSON[api.Drained](t, from, "drain").Changed {
				t.Error("the drain says that it has changed nothing")
			}
			w.WaitMove(from.Name)
			from.MustCtl("resume")
			waitFinding(t, from, string(diag.EtcdDiskSlow), "over a write")
		})
	}
}

func TestAMoveSucceedsOffAStalledDisk(t *testing.T) {
	t.Parallel()
	c, w := onSlowableDisks(t, lab.ClusterOptions{Embedded: 3})
	for range 3 {
		from := c.Settle("web")
		to := c.Others(from)[0]
		waitEligible(from, "web", to.Name)
		heal := from.SlowDisk(lab.Stalled)
		from.MustCtl("move", "web", to.Name)
		w.WaitFor(to.Name)
		waitFinding(t, from, string(diag.EtcdDiskSlow), "etcd at "+from.Name)
		heal()
		to.WaitStatus("every member up", func(s *api.Status) error {
			if s.Etcd.MembersUp != 3 {
				return fmt.Errorf("%+v", s.Etcd)
			}
			return nil
		})
	}
}
