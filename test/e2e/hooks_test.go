package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// hookScript adds to VIP.plumbed whether the first address is on a link, and a
// line to VIP.log. Then it waits for as long as there is a file VIP.HOOK.
const hookScript = `#!/bin/sh
cd "$(dirname "$0")"
ip -o address show to "${VIPD_ADDRESSES%% *}" | wc -l >>"$VIPD_VIP.plumbed"
echo "$VIPD_HOOK $VIPD_NODE [$VIPD_ADDRESSES] $VIPD_TERM $VIPD_REASON $1" >>"$VIPD_VIP.log"
while [ -e "$VIPD_VIP.$VIPD_HOOK" ]; do sleep 0.1; done
`

const hookKeys = `
before_announce = ["./hook", "$HOME;"]
on_acquire = ["./hook", "$HOME;"]
on_release = ["./hook", "$HOME;"]
hook_timeout = "10m"
`

// awaitHostFile waits until all of a host's file matches a pattern.
func awaitHostFile(t *testing.T, h *lab.Host, name, pattern string) {
	t.Helper()
	want := regexp.MustCompile(`\A` + pattern + `\z`)
	lab.Eventually(t, fmt.Sprintf("%s on %s to match %q", name, h, pattern), func() error {
		if data, _ := os.ReadFile(h.Path(name)); !want.Match(data) {
			return fmt.Errorf("it holds %q", data)
		}
		return nil
	})
}

func TestHooks(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, Config: `
failover = "3s"
[vip.web]
addresses = ["192.0.2.100", "2001:db8::100"]` + hookKeys + `
[vip.db]
addresses = ["192.0.2.101"]` + hookKeys + `
[vip.slow]
addresses = ["192.0.2.102"]
on_acquire = ["sleep", "600"]
hook_timeout = "200ms"
`})
	lb1, lb2 := c.Nodes[0], c.Nodes[1]
	for _, n := range c.Nodes {
		n.WriteFile("hook", hookScript)
	}
	const taken, released = `before_announce .*\non_acquire .*\n`, `on_release .*\n`
	web := c.Client.Watch(lab.NetA.IP4(100))

	t.Log("a hook that hangs holds up its own VIP's hooks, and no other's")
	lb1.WriteFile("web.before_announce", "")
	lb1.Up()
	awaitHostFile(t, lb1.Host, "db.log", taken)
	term := lb1.WaitVIP("web", "a holder", func(v api.VIP) bool { return v.Holder == "lb1" }).Term
	awaitHostFile(t, lb1.Host, "web.log", fmt.Sprintf(`before_announce lb1 \[192.0.2.100 2001:db8::100\] %d \S+ \$HOME;\n`, term))
	if warning := lb1.WaitWarning("hook-failed"); !strings.Contains(warning.Message, "slow: on_acquire failed: timed out") {
		t.Errorf("got %+v", warning)
	}

	t.Log("nor does it delay a move")
	c.Up()
	lb1.WaitVIP("web", "a standby", func(v api.VIP) bool { return v.Standby == "lb2" })
	lb1.MustCtl("move", "web", "lb2")
	web.WaitFor("lb2")
	awaitHostFile(t, lb2.Host, "web.log", taken)
	awaitHostFile(t, lb1.Host, "web.log", `before_announce .*\n`)
	if err := os.Remove(lb1.Path("web.before_announce")); err != nil {
		t.Fatal(err)
	}
	awaitHostFile(t, lb1.Host, "web.log", `before_announce .*\non_release lb1 \[192.0.2.100 2001:db8::100\] \d+ \S+ \$HOME;\n`)

	t.Log("a clean stop runs on_release before it exits")
	if code := lb1.Daemon.Stop(); code != 0 {
		t.Errorf("exit status %d", code)
	}
	awaitHostFile(t, lb1.Host, "db.log", taken+released)
	awaitHostFile(t, lb1.Host, "db.plumbed", "1\n1\n0\n")
	awaitHostFile(t, lb2.Host, "db.log", taken)

	t.Log("after kill -9, cleanup runs what is owed, once")
	lb2.Daemon.Kill()
	for range 2 {
		lb2.Run(lab.Binary(t, "vipd"), "cleanup", "--config", lb2.ConfigPath())
		for _, log := range []string{"web.log", "db.log"} {
			awaitHostFile(t, lb2.Host, log, taken+`on_release lb2 \[.+\] \d+ unclean-stop \$HOME;\n`)
		}
	}
}

func TestAnnouncingWaitsForBeforeAnnounce(t *testing.T) {
	t.Parallel()
	n := lab.New(t).Segment(lab.NetA).Host("lb1", 1).Node(`
[vip.web]
addresses = ["192.0.2.100"]
announce = ["exec"]
interface = "eth0"
exec = { assign = ["./hook", "assign"] }` + hookKeys)
	n.WriteFile("hook", hookScript)
	n.WriteFile("web.before_announce", "")
	n.Up()
	awaitHostFile(t, n.Host, "web.log", `before_announce .*\n`)
	time.Sleep(time.Second) // time in which to do the wrong thing
	awaitHostFile(t, n.Host, "web.log", `before_announce .*\n`)
	if err := os.Remove(n.Path("web.before_announce")); err != nil {
		t.Fatal(err)
	}
	awaitHostFile(t, n.Host, "web.log", `(?s).* assign\n.*`)

	t.Log("the next start runs the on_release still owed, ahead of its own hooks")
	awaitHostFile(t, n.Host, "web.log", `(?s).*on_acquire .*`)
	n.Daemon.Kill()
	n.WriteFile("web.log", "")
	n.Up()
	awaitHostFile(t, n.Host, "web.log", `on_release .* unclean-stop .*\nbefore_announce (?s).*`)
}
