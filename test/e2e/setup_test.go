package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/test/lab"
)

func TestVipdExitStatuses(t *testing.T) {
	t.Parallel()
	h := lab.New(t).Host("desk") // no link, and no etcd
	h.WriteFile("good.toml", "etcd.endpoints = '192.0.2.11'\n[vip.web]\naddresses = '192.0.2.100'\ninterface = 'eth9'")
	h.WriteFile("bad.toml", "failover = 5\n[vip.web]\nadresses = '192.0.2.100'")
	h.WriteFile("plain.conf", "vrrp_instance A {\nnopreempt\nvirtual_ipaddress { 192.0.2.100 }\n}")
	h.WriteFile("vmac.conf", "vrrp_instance A {\nnopreempt\nuse_vmac\nvirtual_ipaddress { 192.0.2.100 }\n}")
	h.WriteFile("loss.conf", "vrrp_instance A {\nnopreempt\nuse_ipvlan\nvirtual_ipaddress { 192.0.2.100 }\n}")
	const mistakes = `bad.toml:1: failover: 5 needs a unit, as in "5s" or "5ms"
bad.toml:3: vip.web: unknown key "adresses"; did you mean "addresses"?
`
	for _, c := range []struct {
		args           string
		code           int
		stdout, stderr string // a part of each; empty for no output at all
	}{
		{"check --config good.toml", 0, "good.toml: ok\n", ""},
		{"check --config bad.toml", 78, "", mistakes},
		{"run --config bad.toml", 78, "", mistakes},
		{"check --config none.toml", 78, "", "none.toml: no such file"},
		{"check --confg good.toml", 2, "", "unknown flag"},
		{"init --config new/vipd.toml", 0, "Wrote new/secret", ""},
		{"check --config new/vipd.toml", 0, "ok", ""},
		{"init --config new/vipd.toml", 1, "", "left as it is"},
		{"init --config two.toml --member a=192.0.2.1,b=192.0.2.2", 2, "", "add a third"},
		{"import keepalived plain.conf", 0, "[vip.a]", ""},
		{"import keepalived vmac.conf", 0, "virtual_mac", "vmac.conf:3: note: "},
		{"import keepalived loss.conf", 1, "# FILL IN: use_ipvlan", "loss.conf:3: FILL IN: use_ipvlan"},
		{"import keepalived good.toml", 1, "", "found no vrrp_instance"},
		{"import keepalived none.conf", 1, "", "none.conf: no such file"},
		{"import plain.conf", 2, "", "vipd import keepalived FILE"},
	} {
		has := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
		if r := h.Try(lab.Binary(t, "vipd"), strings.Fields(c.args)...); r.Code != c.code || !has(r.Stdout, c.stdout) || !has(r.Stderr, c.stderr) {
			t.Errorf("vipd %s: %s\nwant %+v", c.args, r, c)
		}
	}
}

// The operator runs `vipd init` once, and copies its two files to three hosts.
func TestInitLeadsToAServedVIP(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Embedded: 3})
	c.Client.Run(lab.Binary(t, "vipd"), "init", "--config", "vipd.toml",
		"--address", "192.0.2.100", "--member", "lb1=192.0.2.1,lb2=192.0.2.2,lb3=192.0.2.3")
	for _, n := range c.Nodes {
		n.Configure(hostFile(t, c.Client, "vipd.toml"))
		n.WriteFile("secret", hostFile(t, c.Client, "secret"))
	}
	w := c.Client.Watch(lab.NetA.IP4(100))
	c.Up()
	w.WaitHolder()
}

func TestInitLeadsToAPairThatFailsOver(t *testing.T) {
	p := newTwoMachines(t, lab.NetA.IP4(100), "", lab.ClusterOptions{Embedded: 2})
	p.Client.Run(lab.Binary(t, "vipd"), "init", "--config", "vipd.toml", "--vip", "web",
		"--address", "192.0.2.100", "--member", "lb1=192.0.2.1,lb2=192.0.2.2", "--referee", "gateway")
	for _, n := range p.Nodes {
		n.Configure(hostFile(t, p.Client, "vipd.toml"))
		n.WriteFile("secret", hostFile(t, p.Client, "secret"))
	}
	holder, standby := p.whole()
	holder.PowerOff()
	p.alone(standby)
}

// lb1 and lb2 ran keepalived; lb3 is the third vote, and must never hold.
func TestImportedKeepalivedPair(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{EtcdKeys: `ttl = "3s"`})
	for name, priority := range map[string]int{"lb1": 100, "lb2": 150} {
		// The scripts' paths are relative, so that each host has its own.
		c.Client.WriteFile(name+".conf", fmt.Sprintf(`
vrrp_script healthy {
    script "./healthy"
}
vrrp_sync_group PAIR {
    group {
        V4
        V6
    }
    track_script {
        healthy
    }
    notify_master "./note 'is master'"
}
$COMMON= \
    interface eth0 \
    priority %d
vrrp_instance V4 {
    $COMMON
    virtual_router_id 4
    virtual_ipaddress {
        192.0.2.100/24
    }
}
vrrp_instance V6 {
    $COMMON
    virtual_router_id 6
    virtual_ipaddress {
        2001:db8::100/64
    }
}`, priority))
	}
	imported := c.Client.Try(lab.Binary(t, "vipd"), "import", "keepalived", "lb1=lb1.conf", "lb2=lb2.conf")
	for _, n := range c.Nodes {
		n.Configure(c.FillIn(imported.Stdout))
		n.WriteFile("healthy", "#!/bin/sh\n! test -e "+n.Path("sick"))
		n.WriteFile("note", "#!/bin/sh\necho \"$1\" >"+n.Path("noted"))
	}
	watches := []*lab.Watch{c.Client.Watch(lab.NetA.IP4(100)), c.Client.Watch(lab.NetA.IP6(100))}
	servedBy := func(name string) {
		for _, w := range watches {
			w.WaitFor(name)
		}
		lab.Eventually(t, "notify_master on "+name, func() error {
			if noted, err := os.ReadFile(c.Node(name).Path("noted")); string(noted) != "is master\n" {
				return fmt.Errorf("it wrote %q (%w)", noted, err)
			}
			return nil
		})
	}
	c.Up()
	servedBy("lb2")
	sick := c.Node("lb2").WriteFile("sick", "")
	servedBy("lb1")
	if err := os.Remove(sick); err != nil {
		t.Fatal(err)
	}
	servedBy("lb2") // keepalived preempts unless told not to
	if _, err := os.Stat(c.Node("lb3").Path("noted")); err == nil {
		t.Error("the third vote held the VIP")
	}
}
