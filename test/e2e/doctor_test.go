package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/test/lab"
)

// waitFinding waits until the doctor on n reports the code with the text, and a fix.
func waitFinding(t *testing.T, n *lab.Node, code, text string) {
	t.Helper()
	lab.Eventually(t, "the finding "+code, func() error {
		findings := ctlJSON[api.Diagnosis](t, n, "doctor").Findings
		if !slices.ContainsFunc(findings, func(f diag.Warning) bool {
			return string(f.Code) == code && strings.Contains(f.Message, text) && f.Fix != ""
		}) {
			return fmt.Errorf("%+v", findings)
		}
		return nil
	})
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	const web = "[vip.web]\naddresses = [\"192.0.2.100\"]\n"
	c := calmCluster(t, 2, web)
	c.Up()
	n := c.Settle("web")
	other := c.Others(n)[0]

	t.Log("a sound cluster has no findings")
	lab.Eventually(t, "a clean bill of health", func() error {
		// A lab shares /run with the real host, whose network manager may have a link of the same index.
		findings := slices.DeleteFunc(ctlJSON[api.Diagnosis](t, n, "doctor").Findings,
			func(f diag.Warning) bool { return strings.HasSuffix(string(f.Code), "-strips") })
		if len(findings) > 0 {
			return fmt.Errorf("%+v", findings)
		}
		return nil
	})

	t.Log("the host")
	n.Sysctl("net.ipv4.conf.eth0.arp_ignore", "2")
	waitFinding(t, n, "sysctl", "arp_ignore")
	expectCtl(t, n, 1, "doctor", "! sysctl:", "fix: put net.ipv4.conf.eth0.arp_ignore = 1")

	t.Log("the file")
	n.WriteFile("hook", "#!/bin/sh\r\n")
	n.Configure(c.TOML(calmTimers + web + "on_release = [\"./hook\"]\n"))
	expectCtl(t, n, 0, "reload")
	waitFinding(t, n, "hook-cannot-run", "Windows line endings")
	waitFinding(t, other, "config-differs", "vip.web")
	other.WaitWarning("config-differs")

	t.Log("the network")
	squatter := c.LAN.Host("squatter", 60)
	squatter.Eth0().AddAddress(netip.MustParsePrefix("192.0.2.100/32"))
	waitFinding(t, n, "address-conflict", squatter.Eth0().MAC.String())
	c.CutPort(9475, n.Host)
	waitFinding(t, n, "peer-port-blocked", other.Name)
}

// lb1 has no VIP, like a third vote, so its own file cannot show what is wrong with its endpoints.
func TestDoctorOnEtcd(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{
		Nodes: 2, Config: "[vip.web]\naddresses = [\"192.0.2.100\"]\n", EtcdKeys: `ttl = "3s"`, Etcd: lab.EtcdOptions{Members: 2},
	})
	n := c.Nodes[0]
	ca := n.IssueCertificates(n.Host).CA
	n.Configure(fmt.Sprintf(`
[etcd]
endpoints = ["%s", "http://192.0.2.100:2379"]

[check.site]
http = "https://127.0.0.1:8443/"
ca_file = %q
`, strings.Join(c.Etcd.Endpoints(), `", "`), ca))
	c.Up()
	waitFinding(t, n, "etcd-two-members", "two")
	waitFinding(t, n, "etcd-through-vip", "192.0.2.100:2379")
	waitFinding(t, n, "certificate-expiring", ca) // the lab's last for a week
	waitFinding(t, n, "no-standby", "web")

	t.Log("it still reports the VIP when every node that has it is gone")
	n.WaitVIP("web", "served", func(v api.VIP) bool { return v.Served })
	expectCtl(t, n, 0, "node list", "lb2   alive  web")
	c.Nodes[1].Daemon.Stop()
	waitBarred(n, "web", "lb2", "down")
	expectCtl(t, n, 1, "status", "web is not served")
}

func TestDoctorFaultsAnEtcdOfOneOnAVIPNode(t *testing.T) {
	t.Parallel()
	const web = calmTimers + "[vip.web]\naddresses = [\"192.0.2.100\"]\n"
	for name, options := range map[string]lab.ClusterOptions{"embedded": {Embedded: 1}, "external": {}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options.Nodes, options.Config = 2, web
			c := lab.NewCluster(t, options)
			host, others := c.Nodes[0], `["lb2"]`
			if c.Etcd != nil {
				host, others = c.Etcd.Members[0].Node(c.TOML(web)), `["lb1", "lb2"]`
				c.Nodes = append(c.Nodes, host)
			}
			c.Up()
			for _, n := range c.Nodes {
				waitFinding(t, n, "etcd-on-vip-node", "only member is on "+host.Name)
			}

			t.Log("its fix ends it")
			for _, n := range c.Nodes {
				n.Configure(c.TOML(web + "nodes = " + others))
				n.MustCtl("reload", "--force")
			}
			for _, n := range c.Nodes {
				lab.Eventually(t, "the finding to end", func() error {
					findings := ctlJSON[api.Diagnosis](t, n, "doctor").Findings
					if slices.ContainsFunc(findings, func(f diag.Warning) bool { return f.Code == diag.EtcdOnVIPNode }) {
						return fmt.Errorf("%+v", findings)
					}
					return nil
				})
			}
		})
	}
}
