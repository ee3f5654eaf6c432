package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// One story is played to keepalived and to vipd, each alone on a link, and both must tell the same states.
func TestRoleHooksRunWhenKeepalivedsScriptsDo(t *testing.T) {
	t.Parallel()
	for name, launch := range map[string]func(*lab.Host) *lab.Process{"keepalived": keepalivedThatTells, "vipd": vipdThatTells} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := lab.New(t).Segment(lab.NetA).Host("lb1", 1)
			var told string
			then := func(states ...string) {
				t.Helper()
				told += strings.Join(states, "\n") + "\n"
				awaitHostFile(t, h, "states", told)
			}
			h.WriteFile("tracked", "1\n")
			daemon := launch(h)
			then("FAULT")
			h.WriteFile("tracked", "0\n")
			then("BACKUP", "MASTER")
			h.Eth0().Unplug()
			then("FAULT")
			h.Eth0().Plug()
			then("BACKUP", "MASTER")
			h.WriteFile("tracked", "1\n")
			then("FAULT")
			daemon.Stop()
			then("STOP")

			if err := os.Remove(h.Path("tracked")); err != nil {
				t.Fatal(err)
			}
			daemon = launch(h)
			then("BACKUP", "MASTER")
			daemon.Stop()
			then("STOP")
		})
	}
}

func keepalivedThatTells(h *lab.Host) *lab.Process {
	conf := h.WriteFile("keepalived.conf", fmt.Sprintf(`
global_defs {
	script_user root
}
track_file tracked {
	file %s
	weight 0
}
vrrp_instance web {
	interface eth0
	virtual_router_id 1
	virtual_ipaddress {
		192.0.2.100
	}
	track_file {
		tracked
	}
	notify %s
}
`, h.Path("tracked"), h.WriteFile("tell", "#!/bin/sh\necho $3 >>"+h.Path("states")+"\n")))
	h.Run("chmod", "644", conf) // it refuses a file that is executable
	return h.Start("keepalived", "-nlP", "-f", conf, "-p", h.Path("pid"), "-r", h.Path("vrrp.pid"))
}

func vipdThatTells(h *lab.Host) *lab.Process {
	h.WriteFile("tell", "#!/bin/sh\necho $1 >>"+h.Path("states")+"\n")
	n := h.Node(`
[vip.web]
addresses = ["192.0.2.100"]
require = ["tracked"]
on_acquire = ["./tell", "MASTER"]
on_standby = ["./tell", "BACKUP"]
on_fault = ["./tell", "FAULT"]
on_stop = ["./tell", "STOP"]
[check.tracked]
file = "tracked"
reject = "^[1-9]"
interval = "100ms"
`)
	n.Up()
	return n.Daemon
}

const (
	roleScript = "#!/bin/sh\necho $VIPD_HOOK $VIPD_REASON $VIPD_FAILING >>\"$(dirname \"$0\")/$VIPD_VIP.log\"\n"
	roleKeys   = `
on_acquire = ["./hook"]
on_release = ["./hook"]
on_standby = ["./hook"]
on_fault = ["./hook"]
on_stop = ["./hook"]
`
)

func TestRoleHooksInACluster(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{EtcdKeys: `ttl = "3s"`, Config: `
failover = "3s"
[check.app]
file = "broken"
reject = "yes"
interval = "100ms"
[vip.web]
addresses = ["192.0.2.100"]
nodes = ["lb1", "lb2"]
require = ["app"]` + roleKeys})
	lb1, lb2, lb3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	told := map[*lab.Node]string{}
	then := func(n *lab.Node, lines ...string) {
		t.Helper()
		told[n] += strings.Join(lines, "\n") + "\n"
		awaitHostFile(t, n.Host, "web.log", told[n])
	}
	for _, n := range c.Nodes {
		n.WriteFile("hook", roleScript)
	}
	lb2.WriteFile("broken", "yes")
	c.Up()
	then(lb1, "on_standby started", `on_acquire \S+`)
	then(lb2, "on_fault check-failing app")
	lb2.WriteFile("broken", "no")
	then(lb2, "on_standby fit")
	c.Settle("web")
	lb1.WaitStatus("lb2 to be next", func(s *api.Status) error { // its hook has run before it tells the others
		if v, _ := s.FindVIP("web"); v.Standby != lb2.Name {
			return fmt.Errorf("the candidates are %+v", v.Candidates)
		}
		return nil
	})

	lb1.MustCtl("drain")
	then(lb1, "on_release drained", "on_standby drained")
	then(lb2, "on_acquire drained")
	lb1.MustCtl("resume")
	c.Settle("web")

	lb2.Daemon.Stop()
	then(lb2, "on_release stopped", "on_stop stopped")
	then(lb1, `on_acquire \S+`)

	lb1.Configure(c.TOML(""))
	lb1.Daemon.Signal(syscall.SIGHUP)
	then(lb1, "on_release removed", "on_fault removed")
	lb3.Daemon.Stop()
	awaitHostFile(t, lb3.Host, "web.log", "")
}
