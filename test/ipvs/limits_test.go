//go:build ipvs

package ipvs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

// with gives a node's file one more service, until the test ends.
func (f *farm) with(t *testing.T, n *lab.Node, port uint16, keys string) {
	f.reload(n, "[service.nodes-nat]", fmt.Sprintf("[service.more]\nvip = \"web\"\nport = %d\ncheck = false\n%s\n[service.nodes-nat]", port, keys))
	t.Cleanup(func() { f.reload(n) })
}

func (f *farm) tunnels(t *testing.T, holder *lab.Node) {
	for kind, setUp := range map[string]string{
		`tunnel_type = "gue"` + "\ntunnel_port = 6080": "fou add port 6080 gue\n",
		`tunnel_type = "gre"`:                          "link add in1 up type gre local 192.0.2.11\naddress add 192.0.2.100/32 dev in1\n",
	} {
		f.a.Run("ip", "-batch", f.a.WriteFile("tunnel", setUp))
		f.with(t, holder, portTunnels, "forward = \"tunnel\"\nservers = [\"192.0.2.11\"]\n"+kind)
		wire := f.a.Start("tcpdump", "-lnqi", "eth0", "-c", "1", map[bool]string{true: "udp port 6080", false: "proto gre"}[strings.Contains(kind, "gue")])
		lab.Eventually(t, "a connection in that tunnel", func() error {
			if _, err := overTCP(f.Client, web(portTunnels)); err != nil || wire.Exited() {
				return err
			}
			return fmt.Errorf("none was seen with %s", kind)
		})
		if wire.Wait() != 0 {
			t.Errorf("tcpdump failed: %s", wire.Output())
		}
	}
}

func (f *farm) limits(t *testing.T, holder *lab.Node) {
	const keys = "forward = \"fullnat\"\nscheduler = \"rr\"\ndrain_timeout = \"3s\"\nservers = "
	f.with(t, holder, portLimits, keys+`[{ address = "192.0.2.11", max_connections = 1 }, "192.0.2.12"]`)
	onA := open(t, f.Client, web(portLimits), "a")
	expectShares(t, overTCP, f.Client, web(portLimits), "b")

	t.Log("a removed server's connection lasts until drain_timeout")
	f.with(t, holder, portLimits, keys+`["192.0.2.12"]`)
	holder.Daemon.WaitOutput("drain-timeout")
	if onA.works() == nil {
		t.Error("it still works")
	}
}

func (f *farm) sourceHashing(t *testing.T, holder *lab.Node) {
	// As given, the first server would fill the scheduler's table.
	f.with(t, holder, portHashed, `forward = "fullnat"
scheduler = "sh"
scheduler_flags = ["sh-port"]
servers = [{ address = "192.0.2.11", weight = 300 }, { address = "192.0.2.12", weight = 300 }]`)
	open(t, f.Client, web(portHashed), "a")
	open(t, f.Client, web(portHashed), "b")
}

func (f *farm) quietConnection(t *testing.T, holder *lab.Node) {
	const forgetAfter = 24 * time.Second // in place of 15 minutes; the kernel refreshes at half of it, but 10 s at the least
	for _, n := range f.Nodes {
		n.Run("ipvsadm", "--set", fmt.Sprint(forgetAfter.Seconds()), "0", "0")
		defer n.Run("ipvsadm", "--set", "900", "0", "0")
	}
	s, standby := open(t, f.Client, web(portDirect)), f.Others(holder)[0]
	for end := time.Now().Add(forgetAfter * 9 / 8); time.Now().Before(end); time.Sleep(forgetAfter / 8) {
		must(t, s.works())
	}
	if known := standby.Run("ipvsadm", "-Lnc"); !strings.Contains(known, s.LocalAddr().String()) {
		t.Errorf("%s has forgotten %v:\n%s", standby, s.LocalAddr(), known)
	}
}
