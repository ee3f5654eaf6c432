package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/sys/testkit"
	"github.com/vipd-project/vipd/test/lab"
)

func TestNoHookStartsForAHoldThatHasEnded(t *testing.T) {
	t.Parallel()
	c := newSplitCluster(t, 2, hookKeys)
	for _, n := range c.Nodes {
		n.WriteFile("hook", hookScript)
	}
	lb1, lb2 := c.Nodes[0], c.Nodes[1]
	const cutShort, taken = `before_announce .*\non_release .*\n`, `before_announce .*\non_acquire .*\n`
	block := lb1.WriteFile("web.before_announce", "")
	lb1.Up()
	awaitHostFile(t, lb1.Host, "web.log", `before_announce .*\n`)
	c.Up()
	move := func(to *lab.Node) {
		// The move's exit status tells of the announcement, which lb1 never gets to.
		lab.Eventually(t, "a move to "+to.Name, func() error {
			if v, _ := to.Status().FindVIP("web"); v.Holder != to.Name || !to.HasAddress(webAddresses[0]) {
				return fmt.Errorf("%s", to.Ctl("move", "web", to.Name, "--timeout", "1s"))
			}
			return nil
		})
	}

	t.Log("one hold ends while its before_announce runs, and another while it is queued")
	move(lb2)
	move(lb1)
	move(lb2)
	c.settle()
	testkit.Must(t, os.Remove(block))
	awaitHostFile(t, lb1.Host, "web.log", cutShort)

	t.Log("a daemon that thaws has yet to hear that its hold is over")
	lb1.WriteFile("web.before_announce", "")
	move(lb1)
	awaitHostFile(t, lb1.Host, "web.log", cutShort+`before_announce .*\n`)
	c.watches[0].WaitFor(lb1.Name)
	lb1.WaitVIP("web", "a witness", func(v api.VIP) bool { return len(v.Witnesses) == 1 })
	lb1.Daemon.Signal(syscall.SIGSTOP)
	testkit.Must(t, os.Remove(block))
	c.watches[0].WaitFor(lb2.Name)
	lb1.Daemon.Signal(syscall.SIGCONT)
	awaitHostFile(t, lb1.Host, "web.log", cutShort+cutShort)

	c.Up()
	move(lb1)
	awaitHostFile(t, lb1.Host, "web.log", cutShort+cutShort+taken)
}

// brood starts five children that try to get away in different ways, lists them in NAME.pids, and waits.
const brood = `#!/bin/sh
child='echo $$ >>"$0.pids"; exec sleep 600'
sh -c "$child" "$1" &
timeout 600 sh -c "$child" "$1" &
setsid sh -c "$child" "$1" &
setsid -f sh -c "$child" "$1"
(env -i timeout 600 sh -c "$child" "$1" &)
wait
`

func TestNoUnfinishedCommandOutlivesTheDaemon(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 1, TwoNetworks: true, EtcdKeys: `ttl = "3s"`, Config: `
[vip.web]
addresses = ["192.0.2.100"]
announce = ["exec"]
exec = { assign = ["./brood", "provider"], timeout = "10m" }
before_announce = ["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $! >finished.pids"]
on_acquire = ["./brood", "hook"]
hook_timeout = "10m"
[check.slow]
exec = ["./brood", "check"]
interval = "10m"
timeout = "10m"
[template.page]
source = "page.in"
target = "page"
notify = ["./brood", "template"]
`})
			n := c.Nodes[0]
			n.WriteFile("brood", brood)
			n.WriteFile("page.in", "text")
			n.Up()
			unfinished := []string{"hook", "check", "provider", "template"}
			for _, name := range unfinished {
				awaitHostFile(t, n.Host, name+".pids", `(\d+\n){5,}`)
			}
			n.Daemon.Signal(signal)
			n.Daemon.Wait()
			living := func(name string) (pids []string) {
				for pid := range strings.FieldsSeq(n.Run("cat", name+".pids")) {
					if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil && !strings.Contains(string(stat), ") Z ") {
						pids = append(pids, pid)
					}
				}
				return pids
			}
			lab.Eventually(t, "the children's end", func() error {
				for _, name := range unfinished {
					if pids := living(name); len(pids) > 0 {
						return fmt.Errorf("the %s has left %v", name, pids)
					}
				}
				return nil
			})
			if len(living("finished")) != 1 {
				t.Error("what a finished hook left in the background was killed")
			}
		})
	}
}
