package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/test/lab"
)

// asNode stands where Ansible expects Python, and shows it the node's files, socket and group.
const asNode = `#!/bin/sh
export VIPD_SOCKET=%[1]s/vipd.sock PATH=%[2]s:$PATH
exec unshare --mount sh -ec 'mount -t overlay -o lowerdir=%[1]s/etc:/etc none /etc
	mount --bind %[1]s /etc/vipd
	exec /usr/bin/python3 "$@"' sh "$@"
`

func TestARollingChangeFromAnsible(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2})
	inventory := "[balancers]\n"
	for _, n := range c.Nodes {
		// What is the node's own goes into conf.d, so that all get one file.
		n.Configure("")
		n.Run("sh", "-ec", "mkdir -p conf.d etc/vipd; mv vipd.toml conf.d/host.toml; echo vipd:x:0: >etc/group")
		n.WriteFile("vipd.toml", c.TOML(plainVIP))
		python := n.WriteFile("python", fmt.Sprintf(asNode, n.Dir, filepath.Dir(lab.Binary(t, "vipd"))))
		n.Run("chmod", "+x", python)
		inventory += fmt.Sprintf("%s ansible_connection=local ansible_python_interpreter=%s\n", n.Name, python)
	}
	c.Up()
	holder := c.Settle("web")
	watch := c.Client.Watch(lab.NetA.IP4(100))
	watch.WaitFor(holder.Name)

	playbook := recipe(t, "A rolling change from Ansible", "yaml")
	play := func(file string, status int, says string, times int, flags ...string) {
		t.Helper()
		c.Client.WriteFile("vipd.toml", c.TOML(file))
		cmd := exec.Command("ansible-playbook", "-i", c.Client.WriteFile("hosts", inventory), c.Client.WriteFile("play.yml", playbook))
		cmd.Args = append(cmd.Args, flags...)
		cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "HOME="+c.Client.Dir, "ANSIBLE_REMOTE_TMP="+c.Client.Path("remote"))
		if r := c.Client.TryCmd(cmd); r.Code != status || strings.Count(r.Stdout, says) != times {
			t.Fatalf("want exit status %d and %q %d times, got %v", status, says, times, r)
		}
	}
	next := `http = "127.0.0.1:9476"` + "\n" + plainVIP + "[vip.shop]\naddresses = [\"192.0.2.101\"]\n"
	play(next+"require = [\"nothing\"]\n", 2, "failed to validate", 1)
	play(next, 0, "changed=1", 2, "--check")
	play(next, 0, "changed=3", 2)
	play(next, 0, "changed=0", 2)
	c.Client.Watch(lab.NetA.IP4(101)).WaitFor(c.Settle("shop").Name)
	for _, n := range c.Nodes {
		n.Run("curl", "-sf", "http://127.0.0.1:9476/healthz")
	}
	watch.ExpectUndisturbed()
}
