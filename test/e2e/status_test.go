package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// The check fails, noisily, on a node that has a file called "sick".
const (
	statusConfig = `
[vip.web]
addresses = ["192.0.2.100", "2001:db8::100"]
require = ["app"]

[check.app]
exec = ["./app"]
interval = "2s"
timeout = "2s"
rise = 1
fall = 2
`
	statusCheck = "#!/bin/sh\n[ ! -e \"${0%/*}/sick\" ] || { printf 'disk \\033[2J\\033]0;title\\007full'; exit 1; }\n"
)

func TestStatusSaysWhoAndWhy(t *testing.T) {
	t.Parallel()
	c := calmCluster(t, 3, statusConfig)
	for _, n := range c.Nodes {
		n.WriteFile("app", statusCheck)
	}
	expectCtl(t, c.Nodes[0], 3, "status", "is vipd running")
	w := c.Client.Watch(c.LAN.IP4(100))
	c.Up()
	holder := c.Settle("web")
	w.WaitFor(holder.Name)
	next, sick := c.Others(holder)[0], c.Others(holder)[1]

	t.Log("every node names the holder that the client sees")
	for _, n := range c.Nodes {
		v := n.WaitVIP("web", "served, with a standby", func(v api.VIP) bool { return v.Served && v.Standby != "" && v.State != api.Unfit })
		if v.Holder != holder.Name || (v.State == api.Holding) != (n == holder) || v.Term == 0 || v.Since.IsZero() {
			t.Errorf("%s says %+v", n, v)
		}
		expectCtl(t, n, 0, "status", "this node "+n.Name, "etcd ok", "192.0.2.100, 2001:db8::100  "+holder.Name)
		if out := expectCtl(t, n, 0, "status --json"); strings.Contains(out, "null") {
			t.Errorf("a null in %s", out)
		}
		if info, err := os.Stat(n.Socket()); err != nil || info.Mode().Perm() != 0o660 {
			t.Errorf("the socket: %v, %v", info, err)
		}
	}
	expectCtl(t, next, 2, "status now")
	expectCtl(t, next, 1, "why wbe", "only web")

	t.Log("another node's failing check is explained, and its output is harmless")
	sick.WriteFile("sick", "")
	for _, n := range []*lab.Node{next, sick} {
		waitBarred(n, "web", sick.Name, "check-failing")
		said := expectCtl(t, n, 0, "why web", "held by "+holder.Name, "cannot hold", "check app", "full") +
			expectCtl(t, n, 0, "status", sick.Name+" cannot hold web", "full") + n.Daemon.Output()
		if strings.ContainsAny(said, "\x1b\a") {
			t.Errorf("an escape got through: %q", said)
		}
	}

	t.Log("a move shows in a watch, and in every node's history")
	watch := next.Start(lab.Binary(t, "vipctl"), "status", "--watch", "--socket", next.Socket())
	watch.WaitOutput("2001:db8::100  " + holder.Name)
	holder.WriteFile("sick", "")
	w.WaitFor(next.Name)
	watch.WaitOutput("2001:db8::100  " + next.Name)
	if code := watch.Stop(); code != 0 {
		t.Errorf("the watch ended with %d", code)
	}
	for _, n := range c.Nodes {
		lab.Eventually(t, "the move in the history of "+n.Name, func() error {
			events := ctlJSON[api.History](t, n, "history web").Events
			if e := events[len(events)-1]; e.From != holder.Name || e.To != next.Name || e.Cause != "unfit" || !strings.Contains(e.Detail, "app") {
				return fmt.Errorf("%+v", events)
			}
			return nil
		})
	}
	expectCtl(t, sick, 1, "history wbe", "wbe")

	t.Log("with no fit node nobody holds, and status exits 1 and says why")
	next.WriteFile("sick", "")
	w.WaitSilence()
	waitBarred(sick, "web", next.Name, "check-failing")
	sick.WaitVIP("web", "not served", func(v api.VIP) bool { return !v.Served && v.Holder == "" })
	expectCtl(t, sick, 1, "status", "web is not served", "check app")
}

func TestStatusOfDeadNodesAndWithoutEtcd(t *testing.T) {
	t.Parallel()
	c := calmCluster(t, 3, "[vip.web]\naddresses = [\"192.0.2.100\"]\n")
	w := c.Client.Watch(c.LAN.IP4(100))
	c.Up()
	holder := c.Settle("web")
	other, gone := c.Others(holder)[0], c.Others(holder)[1]

	t.Log("SIGUSR1 logs the state")
	before := len(other.Daemon.Output())
	other.Daemon.Signal(syscall.SIGUSR1)
	lab.Eventually(t, "the state in the log", func() error {
		if logged := other.Daemon.Output()[before:]; !strings.Contains(logged, "holder="+holder.Name) || !strings.Contains(logged, "state=standby") {
			return errors.New(logged)
		}
		return nil
	})

	t.Log("a dead node is listed until it is forgotten; a live one is not forgotten")
	expectCtl(t, other, 1, "node forget "+gone.Name, "alive")
	expectCtl(t, other, 1, "node forget lb9", "lb9")
	gone.Daemon.Kill()
	expectCtl(t, gone, 3, "status", "not running")
	waitBarred(other, "web", gone.Name, "down")
	other.WaitStatus("a time of death", func(s *api.Status) error {
		if slices.ContainsFunc(s.Nodes, func(n api.Node) bool { return n.LastSeen.IsZero() }) {
			return errors.New("not yet")
		}
		return nil
	})
	expectCtl(t, other, 0, "node list", gone.Name+"   dead for ", holder.IP4().String()+":9475")
	expectCtl(t, other, 0, "node forget --json "+gone.Name, `"changed": true`)
	holder.WaitStatus("two nodes", func(s *api.Status) error {
		if len(s.Nodes) != 2 || slices.ContainsFunc(s.Nodes, func(n api.Node) bool { return n.Name == gone.Name }) {
			return errors.New("not yet")
		}
		return nil
	})

	t.Log("without etcd, status and history still answer, and a move is refused")
	c.Settle("web")
	w.WaitFor(holder.Name)
	w.Reset()
	c.Etcd.Kill()
	for _, n := range []*lab.Node{holder, other} {
		n.WaitStatus("etcd unreachable", func(s *api.Status) error {
			if s.Etcd.Reachable || s.Etcd.LastContact.IsZero() || !s.Etcd.LastContact.Before(s.Time) {
				return errors.New("not yet")
			}
			return nil
		})
		expectCtl(t, n, 0, "status", "etcd unreachable", "s old.", "192.0.2.100  "+holder.Name)
		expectCtl(t, n, 0, "history", "first-holder")
		expectCtl(t, n, 1, "move web", "etcd")
	}
	w.ExpectUndisturbed()
}
