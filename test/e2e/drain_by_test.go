package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/vipd-project/vipd/test/lab"
)

func TestADrainSaysWhoAsked(t *testing.T) {
	t.Parallel()
	c := calmCluster(t, 2, "[vip.web]\naddresses = [\"192.0.2.100\"]\n")
	c.Up()
	c.Settle("web")
	asked, drained := c.Nodes[0], c.Nodes[1]
	vipctl := asked.Path("vipctl")
	asked.Run("install", "-m", "755", lab.Binary(t, "vipctl"), vipctl)
	asked.Run("chmod", "755", asked.Dir)
	drain := func(uid uint32, sudoUser string, flags ...string) {
		t.Helper()
		cmd := exec.Command(vipctl, append([]string{"--socket", asked.Socket(), "drain", drained.Name}, flags...)...)
		cmd.Env = append(os.Environ(), "SUDO_USER="+sudoUser)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uint32(os.Getegid())}}
		if r := asked.TryCmd(cmd); r.Code != 0 {
			t.Fatal(r)
		}
	}
	shown := func(by string) {
		t.Helper()
		drained.Daemon.WaitOutput(`msg=drained by="` + by + `"`)
		for _, n := range c.Nodes {
			for _, command := range []string{"status", "why web"} {
				lab.Eventually(t, command+" to name "+by, func() error { return ctlShows(n, command, "it is drained by "+by) })
			}
		}
	}

	for _, step := range []struct {
		uid          uint32
		sudoUser, by string
	}{
		{0, "", "root on lb1"},
		{65534, "alice", "nobody on lb1"}, // anyone can set the variable
		{54321, "", "uid 54321 on lb1"},
		{0, "zoë\x1b[2J\nx", "zoë?[2J x (as root) on lb1"},
	} {
		drained.MustCtl("resume")
		waitEligible(asked, "web", drained.Name)
		drain(step.uid, step.sudoUser)
		shown(step.by)
	}

	t.Log("forcing a drain makes it one's own")
	drain(0, "alice", "--force")
	shown("alice (as root) on lb1")
	const key = "/vipd/default/drain/lb2"
	if stored := c.Etcd.MustCtl("get", key); !strings.Contains(stored, `"by":"alice (as root) on lb1"`) {
		t.Errorf("etcd has %s", stored)
	}

	t.Log("what someone else wrote in etcd stays text")
	c.Etcd.MustCtl("put", key, `{"v":1,"since":"2026-01-02T03:04:05Z","by":"a\u001b[2J\nb"}`)
	shown(`a\x1b[2J\nb`)
}

// ctlShows returns an error unless vipctl's output has the text.
func ctlShows(n *lab.Node, line, text string) error {
	if r := n.Ctl(strings.Fields(line)...); !strings.Contains(r.Stdout, text) {
		return fmt.Errorf("on %s: %s", n, r)
	}
	return nil
}
