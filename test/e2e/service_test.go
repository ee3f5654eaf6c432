package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/ipvs"
	"github.com/vipd-project/vipd/test/lab"
)

// Balancing itself is tested in test/ipvs. These tests run on any kernel.

func TestAServiceNeedsIPVSAndOtherVIPsDoNot(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 1, EtcdKeys: `ttl = "2s"`, Config: `
		[vip.plain]
		addresses = ["192.0.2.100"]
		[vip.balanced]
		addresses = ["192.0.2.101"]
		[service.web]
		vip = "balanced"
		port = 80
		forward = "nat"
		check = false
		servers = ["192.0.2.11"]`})
	n := c.Nodes[0]
	balanced := c.Client.Watch(lab.NetA.IP4(101))
	c.Up()
	c.Client.Watch(lab.NetA.IP4(100)).WaitFor(n.Name)

	lack := n.Do(func() error {
		_, err := ipvs.ReadCounters([]ipvs.Key{ipvs.MarkKey(1, lab.NetA.IP4(101))}) // works wherever IPVS does
		return err
	})
	if lack == nil {
		balanced.WaitFor(n.Name)
		return
	}
	n.WaitVIP("balanced", "unfit, with the cause", func(v api.VIP) bool {
		return v.State == api.Unfit && v.Holder == "" && strings.Contains(v.Reason, "IPVS")
	})
	if w := n.WaitWarning(diag.IPVSUnavailable); errors.Is(lack, ipvs.ErrNoIPVS) && !strings.Contains(w.Message, "ip_vs module") {
		t.Errorf("the warning names no fix: %+v", w)
	}
	if turns := balanced.Turns(); len(turns) > 0 {
		t.Errorf("the VIP was answered for: %v", turns)
	}
}

func TestRunTimeServersAreSeenByAllAndGateTheVIP(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, EtcdKeys: `ttl = "2s"`, Config: `
		[vip.web]
		addresses = ["192.0.2.100"]
		require = ["service.web"]
		[service.web]
		vip = "web"
		port = 80
		balancer = "none"
		check = { tcp = ":", interval = "1s", rise = 1 }`})
	c.LAN.Host("a", 11).Listen(":80")
	watch := c.Client.Watch(lab.NetA.IP4(100))
	c.Up()
	first, second := c.Nodes[0], c.Nodes[1]
	everyNodeHas := func(want string) {
		t.Helper()
		for _, n := range c.Nodes {
			n.WaitStatus("servers: "+want, func(s *api.Status) error {
				var got []string
				for _, server := range s.Services[0].Servers {
					got = append(got, fmt.Sprintf("%s %s weight=%d drained=%t", server.Address, server.Origin, server.Weight, server.Drained))
				}
				if text := strings.Join(got, "; "); text != want {
					return errors.New(text)
				}
				return nil
			})
		}
	}
	first.WaitVIP("web", "unfit for want of servers", func(v api.VIP) bool {
		return v.State == api.Unfit && strings.Contains(v.Reason, "0 of 0 servers")
	})

	const prefix = "/vipd/default/server/web/"
	c.Etcd.MustCtl("put", prefix+"192.0.2.10:80", `{"v": 1, "weight": "heavy"}`)
	if w := second.WaitWarning(diag.ServerRecordSkipped); !strings.Contains(w.Message, "192.0.2.10:80") {
		t.Errorf("the warning does not name the record: %+v", w)
	}
	first.MustCtl("server", "add", "web", "192.0.2.11", "--weight", "3")
	everyNodeHas("192.0.2.11:80 runtime weight=3 drained=false")
	watch.WaitHolder()

	second.MustCtl("server", "drain", "web", "192.0.2.11:80")
	watch.WaitSilence()
	first.Daemon.Stop()
	first.Up()
	everyNodeHas("192.0.2.11:80 runtime weight=3 drained=true")
	if list := first.MustCtl("server", "list", "web"); !strings.Contains(list, "192.0.2.11:80") || !strings.Contains(list, "drained") {
		t.Errorf("the list:\n%s", list)
	}
	first.MustCtl("server", "resume", "web", "192.0.2.11")
	watch.WaitHolder()
	second.MustCtl("server", "remove", "web", "192.0.2.11")
	everyNodeHas("")
	if r := second.Ctl("server", "remove", "web", "192.0.2.11"); r.Code != 1 || !strings.Contains(r.Stderr, "has no server") {
		t.Errorf("removing it twice: %s", r)
	}

	lease := strings.Fields(c.Etcd.MustCtl("lease", "grant", "600"))[1]
	c.Etcd.MustCtl("put", "--lease", lease, prefix+"192.0.2.11", `{"v": 1}`)
	everyNodeHas("192.0.2.11:80 lease weight=1 drained=false")
	c.Etcd.MustCtl("lease", "revoke", lease)
	everyNodeHas("")
}

func TestHooksFollowARunTimeServer(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 1, EtcdKeys: `ttl = "2s"`})
	n := c.Nodes[0]
	n.Configure(c.TOML(fmt.Sprintf(`
		[service.web]
		address = "192.0.2.100"
		port = 80
		balancer = "none"
		check = { file = %q, interval = "100ms" }
		on_server_up = %[2]s
		on_server_down = %[2]s`, n.Path("up"),
		`["sh", "-c", "echo $VIPD_HOOK $VIPD_REASON $VIPD_NODE $VIPD_SERVICE $VIPD_SERVER >>`+n.Path("calls")+`; test $VIPD_REASON != removed"]`)))
	c.Up()
	var want string
	hears := func(call string) {
		t.Helper()
		want += call + " lb1 web 192.0.2.11:80\n"
		lab.Eventually(t, call, func() error {
			if got, _ := os.ReadFile(n.Path("calls")); string(got) != want {
				return errors.New(string(got))
			}
			return nil
		})
	}
	const key = "/vipd/default/server/web/192.0.2.11"
	c.Etcd.MustCtl("put", key, `{"v": 1, "on_server_down": ["false"]}`) // a record cannot name a program
	hears("on_server_down started")
	n.WriteFile("up", "")
	hears("on_server_up check-passing")
	c.Etcd.MustCtl("del", key)
	hears("on_server_down removed")
	if w := n.WaitWarning(diag.HookFailed); !strings.Contains(w.Message, "on_server_down of service web failed: for 192.0.2.11:80") {
		t.Errorf("the warning: %+v", w)
	}
}

func TestALoneNodeIsItsOwnServerOnceItHasAnAddress(t *testing.T) {
	t.Parallel()
	const service = `
		[service.api]
		address = "192.0.2.100"
		port = 443
		node_port = 6443
		balancer = "none"`
	n := lab.New(t).Segment(lab.NetA).Host("lb1", 1).Node(service)
	n.Listen(":6443")
	n.Up()
	n.WaitWarning("node-address-unknown")
	n.Daemon.Stop()
	n.Configure(`peer_address = "192.0.2.1"` + service)
	n.Up()
	n.WaitStatus("itself as a healthy server", func(s *api.Status) error {
		if len(s.Services) != 1 || !s.Services[0].Healthy || s.Services[0].Servers[0].Address != "192.0.2.1:6443" {
			return fmt.Errorf("services: %+v", s.Services)
		}
		return nil
	})
}
