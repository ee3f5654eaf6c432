package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

// restartable has one of each thing that a start could do again, or a stop undo.
const restartable = `
[vip.web]
addresses = ["192.0.2.100", "2001:db8::100"]
require = ["ready", "service.web"]
routes = [{ to = "203.0.113.0/24", via = "192.0.2.254" }]
snat_sources = ["198.51.100.0/24"]
before_announce = ["./tell"]
on_acquire = ["./tell"]
on_release = ["./tell"]
on_standby = ["./tell"]
on_fault = ["./tell"]
on_stop = ["./tell"]
[vip.mac]
addresses = ["192.0.2.101"]
virtual_mac = true
[check.ready]
exec = ["sleep", "0.2"]
interval = "500ms"
timeout = "500ms"
fall = 100
[service.web]
vip = "web"
port = 80
balancer = "none"
check = { tcp = ":", interval = "1s", rise = 1 }
servers = ["192.0.2.11"]
`

// restart runs vipctl restart, which must leave the process as it is and its program new.
func restart(t *testing.T, n *lab.Node) (result api.Restarted) {
	t.Helper()
	started := n.Status().Started
	if err := json.Unmarshal([]byte(n.MustCtl("restart", "--json")), &result); err != nil {
		t.Fatal(err)
	}
	if !result.Changed {
		t.Errorf("the restart of %s reports no change: %+v", n, result)
	}
	if !n.Running() || !n.Status().Started.After(started) {
		t.Fatalf("%s does not run a new daemon in the old process", n)
	}
	return result
}

func mustRestartInPlace(t *testing.T, n *lab.Node) {
	t.Helper()
	if result := restart(t, n); !result.InPlace {
		t.Fatalf("%s handed over: %+v", n, result)
	}
}

// converse opens a connection from the client to a VIP on its holder, and returns a test of it.
func converse(t *testing.T, client *lab.Host, holder *lab.Node, vip netip.Addr) (stillOpen func()) {
	t.Helper()
	listener := holder.Listen(":0")
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.Copy(conn, conn) // until the client closes
		}
	}()
	conn, err := client.Dial(t.Context(), "tcp", netip.AddrPortFrom(vip, listener.Addr().(*net.TCPAddr).AddrPort().Port()).String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return func() {
		t.Helper()
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		fmt.Fprintln(conn, "still there?")
		if _, err := bufio.NewReader(conn).ReadString('\n'); err != nil {
			t.Errorf("the connection to %v is broken: %v", vip, err)
		}
	}
}

func TestARestartInPlaceIsNotNoticed(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]lab.ClusterOptions{
		"external etcd": {Config: unhurried + restartable},
		"embedded etcd": {Config: unhurried + restartable, Embedded: 3},
		"a single host": {Config: restartable, Nodes: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := lab.NewCluster(t, options)
			if options.Nodes == 1 {
				c.Nodes[0].Configure(restartable)
			}
			c.LAN.Host("server", 11).Listen(":80")
			for _, n := range c.Nodes {
				n.WriteFile("tell", "#!/bin/sh\necho $VIPD_HOOK >>"+n.Path("told")+"\n")
			}
			c.Up()
			c.Nodes[0].MustCtl("vip", "add", "added", "--address", "192.0.2.102")
			c.Settle("mac")
			c.Settle("added")
			holder := c.Settle("web")
			var watches []*lab.Watch
			for _, addr := range []netip.Addr{lab.NetA.IP4(100), lab.NetA.IP6(100), lab.NetA.IP4(101), lab.NetA.IP4(102)} {
				watches = append(watches, c.Client.Watch(addr))
				watches[len(watches)-1].WaitHolder()
			}
			for _, n := range c.Nodes {
				n.MustCtl("wait")
				awaitHostFile(t, n.Host, "told", map[bool]string{true: "on_standby\nbefore_announce\non_acquire\n", false: "on_standby\n"}[n == holder])
				n.WriteFile("told", "")
			}
			stillOpen, history := converse(t, c.Client, holder, lab.NetA.IP4(100)), holder.MustCtl("history", "--json")
			routes := holder.Start("ip", "monitor", "route")

			for range 2 { // the second program must be able to do it too
				for _, n := range c.Nodes {
					mustRestartInPlace(t, n)
					n.MustCtl("status")
				}
			}
			stillOpen()
			for _, w := range watches {
				w.ExpectUndisturbed()
			}
			if now := holder.MustCtl("history", "--json"); now != history {
				t.Errorf("the history has grown from %s to %s", history, now)
			}
			if strings.Contains(routes.Output(), "Deleted") {
				t.Errorf("a route went:\n%s", routes.Output())
			}
			if rules := holder.Run("nft", "list", "ruleset"); !strings.Contains(rules, "snat ip to 192.0.2.100") || strings.Count(rules, "table inet vipd_fence") != 1 {
				t.Errorf("the ruleset lacks the source NAT, or has not one fence:\n%s", rules)
			}
			for _, n := range c.Nodes {
				awaitHostFile(t, n.Host, "told", "")
			}
			lab.Eventually(t, "the old programs' children to be buried", func() error {
				if out := holder.Try("ps", "--ppid", fmt.Sprint(holder.Daemon.Pid()), "-o", "stat=").Stdout; strings.Contains(out, "Z") {
					return fmt.Errorf("zombies: %q", out)
				}
				return nil
			})

			t.Log("what was taken over is let go of as usual")
			if code := holder.Daemon.Stop(); code != 0 {
				t.Errorf("exit status %d", code)
			}
			awaitHostFile(t, holder.Host, "told", "on_release\non_stop\n")
			if left := holder.Run("nft", "list", "ruleset") + holder.Run("ip", "route", "show", "203.0.113.0/24"); left != "" || holder.HasAddress(lab.NetA.IP4(100)) {
				t.Errorf("the address is left behind, or this: %s", left)
			}
		})
	}
}

// installed has a node run vipd by a symbolic link, and returns how to point that at a script.
func installed(t *testing.T, n *lab.Node) (replace func(script string)) {
	t.Helper()
	n.Programs = n.Dir
	link := func(target, name string) {
		_ = os.Remove(n.Path(name))
		if err := os.Symlink(target, n.Path(name)); err != nil {
			t.Fatal(err)
		}
	}
	link(lab.Binary(t, "vipd"), "vipd")
	link(lab.Binary(t, "vipctl"), "vipctl")
	return func(script string) {
		link(n.WriteFile("replacement", strings.ReplaceAll(script, "VIPD", lab.Binary(t, "vipd"))), "vipd")
		if err := os.Chmod(n.Path("replacement"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
}

// afterItsTrial begins a program that passes the trial run.
const afterItsTrial = "#!/bin/sh\ncase $* in *--rehearse) exec VIPD \"$@\" ;; esac\n"

const plainVIP = unhurried + "[vip.web]\naddresses = [\"192.0.2.100\"]\n"

func TestARestartRefusesWhatWouldFail(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 1, Config: plainVIP})
	n := c.Nodes[0]
	replace := installed(t, n)
	c.Up()
	w := c.Client.Watch(lab.NetA.IP4(100))
	w.WaitFor(n.Name)
	started := n.Status().Started
	refused := func(why string) {
		t.Helper()
		if r := n.Ctl("restart"); r.Code != 1 || !strings.Contains(r.Stderr, "not restarted") || !strings.Contains(r.Stderr, why) {
			t.Errorf("want a refusal with %q, got %v", why, r)
		}
	}

	n.Listen("127.0.0.1:9476")
	n.Start("etcd", "--data-dir", n.Path("another")).WaitOutput("ready to serve") // on the node's loopback
	for why, file := range map[string]string{
		`unknown key "adresses"`: c.TOML(plainVIP + "adresses = []\n"),
		"missing.pem":            c.TOML(plainVIP) + `ca_file = "missing.pem"`,
		"address already in use": c.TOML(`http = "127.0.0.1:9476"` + "\n" + plainVIP),
		"[etcd] does not work":   strings.Replace(c.TOML(plainVIP), ":2379", ":2378", 1),
		"has no session":         plainVIP + "[etcd]\nendpoints = [\"http://127.0.0.1:2379\"]",
		"check typo":             c.TOML(plainVIP + "require = [\"typo\"]\n[check.typo]\ntcp = \"127.0.0.1:81\"\n"),
	} {
		n.Configure(strings.Replace(file, "http://192", map[bool]string{true: "https://192", false: "http://192"}[why == "missing.pem"], 1))
		refused(why)
	}
	n.Configure(c.TOML(plainVIP))
	for why, program := range map[string]string{
		"exec format error":            "\x7fELF and no more",
		"does not answer as vipd does": "#!/bin/sh\n",
		"segmentation fault":           "#!/bin/sh\nkill -SEGV $$\n",
	} {
		replace(program)
		refused(why)
	}
	if !n.Status().Started.Equal(started) {
		t.Error("it has restarted")
	}

	t.Log("the program on disk is the one that runs, with the keys that need a restart")
	replace("#!/bin/sh\necho ran $* >>" + n.Path("ran") + "\nexec VIPD \"$@\"\n")
	n.Configure(c.TOML("http = \"127.0.0.1:9477\"\npeer_address = \"192.0.2.1:9480\"\nlog_format = \"json\"\n"+plainVIP) + `ttl = "7s"`)
	mustRestartInPlace(t, n)
	awaitHostFile(t, n.Host, "ran", fmt.Sprintf("ran run --config %[1]s --rehearse\nran run --config %[1]s\n", n.ConfigPath()))
	n.Daemon.WaitOutput(`"msg":"restarted in place"`)
	if reply, err := n.HTTPClient().Get("http://127.0.0.1:9477/vip/web"); err != nil || reply.Body.Close() != nil || reply.StatusCode != http.StatusOK {
		t.Errorf("the new listener: %v, %v", reply, err)
	}
	if out := n.MustCtl("reload"); !strings.Contains(out, "matches") {
		t.Errorf("not all is applied: %s", out)
	}
	w.ExpectUndisturbed()

	c.Etcd.Kill()
	n.WaitStatus("no etcd", func(s *api.Status) error {
		return map[bool]error{true: io.EOF}[s.Etcd.Reachable]
	})
	refused("etcd takes no writes")
}

func TestAVIPFailsOverIfTheNewProgramDoesNotStart(t *testing.T) {
	t.Parallel()
	for name, fate := range map[string]string{"it dies": "exit 1", "it hangs": "exec sleep 600"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := lab.NewCluster(t, lab.ClusterOptions{Config: plainVIP})
			replace := map[*lab.Node]func(string){}
			for _, n := range c.Nodes {
				replace[n] = installed(t, n)
			}
			c.Up()
			holder, w := c.Settle("web"), c.Client.Watch(lab.NetA.IP4(100)) // which fails the test on two holders
			w.WaitFor(holder.Name)
			replace[holder](afterItsTrial + "echo the new program runs\n" + fate + "\n")
			ctl := holder.Start(holder.Path("vipctl"), "--socket", holder.Socket(), "restart")
			holder.Daemon.WaitOutput("the new program runs")
			w.WaitMove(holder.Name)
			if !holder.HasAddress(lab.NetA.IP4(100)) {
				t.Error("the address has gone, so the fence was not tested")
			}
			if ctl.Stop() != 1 || !strings.Contains(ctl.Output(), "does not answer") {
				t.Errorf("vipctl said: %s", ctl.Output())
			}
		})
	}
}

func TestARestartInPlaceWithWitnessesOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	release := lab.FirstRelease(t)
	if release == "" {
		t.Skip("this checkout lacks the first release's commit")
	}
	c := lab.NewCluster(t, lab.ClusterOptions{Config: plainVIP + `prefer = ["lb1"]`})
	holder := c.Nodes[0]
	for _, old := range c.Others(holder) {
		old.Programs = release
	}
	replace := installed(t, holder)
	c.Up()
	w := c.Client.Watch(lab.NetA.IP4(100))
	w.WaitFor(holder.Name)
	c.Settle("web")
	mustRestartInPlace(t, holder)
	w.ExpectUndisturbed()

	t.Log("they keep the longer promise, or the watch would see two holders")
	replace(afterItsTrial + "exit 1\n")
	holder.Start(holder.Path("vipctl"), "--socket", holder.Socket(), "restart")
	w.WaitMove(holder.Name)
}

func TestARestartWaitsForAMoveThatLingers(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, Config: plainVIP + `linger = "10m"`})
	for _, n := range c.Nodes {
		n.AnswerCalls()
	}
	c.Up()
	first := c.Settle("web")
	call, err := c.Client.Call(lab.NetA.IP4(100))
	if err != nil {
		t.Fatal(err)
	}
	first.MustCtl("move", "web")
	for _, n := range c.Nodes {
		lab.Eventually(t, n.Name+" to say what it waits for", func() error { // that can be etcd at first
			r := n.Ctl("restart", "--timeout", "2s")
			if r.Code != 1 {
				t.Fatal(r)
			}
			return map[bool]error{false: r.Err()}[strings.Contains(r.Stderr, "connections that linger")]
		})
	}
	if err := errors.Join(call.Ask(), call.Close()); err != nil {
		t.Error(err)
	}
	for _, n := range c.Nodes {
		mustRestartInPlace(t, n)
	}
}

func TestANodeThatWaitsToRestartStillTakesOver(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, Config: plainVIP + `on_standby = ["sh", "-c", "while [ -e busy ]; do sleep 0.1; done"]
hook_timeout = "10m"`})
	for _, n := range c.Nodes {
		n.WriteFile("busy", "")
	}
	c.Up()
	holder, w := c.Settle("web"), c.Client.Watch(lab.NetA.IP4(100))
	standby := c.Others(holder)[0]
	ctl := standby.Start(lab.Binary(t, "vipctl"), "--socket", standby.Socket(), "restart", "--timeout", "10m")
	standby.Daemon.WaitOutput("a hook of web is running")
	holder.PowerOff()
	w.WaitFor(standby.Name)

	t.Log("the file is tried again after the wait")
	standby.Configure("adresses = []")
	if err := os.Remove(standby.Path("busy")); err != nil {
		t.Fatal(err)
	}
	if ctl.Wait() != 1 || !strings.Contains(ctl.Output(), "not restarted") || !standby.Running() {
		t.Errorf("vipctl said: %s", ctl.Output())
	}
}

func TestARestartHandsOverIfTheNodeBecomesAnother(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, Config: plainVIP})
	c.Up()
	holder, w := c.Settle("web"), c.Client.Watch(lab.NetA.IP4(100))
	file, err := os.ReadFile(holder.ConfigPath())
	if err != nil {
		t.Fatal(err)
	}
	holder.WriteFile(filepath.Base(holder.ConfigPath()), strings.Replace(string(file), holder.Name, "renamed", 1))
	if result := restart(t, holder); result.InPlace || result.Handover != "node has changed" || holder.Status().Node != "renamed" {
		t.Errorf("got %+v", result)
	}
	w.WaitFor(c.Others(holder)[0].Name)
}

func TestRoutesAcrossARestart(t *testing.T) {
	t.Parallel()
	t.Run("anycast with graceful_restart", func(t *testing.T) {
		withEachRouter(t, func(t *testing.T, suite lab.Suite) {
			l := lab.New(t)
			lan := l.Segment(lab.NetA)
			tor := l.Router("tor", 254, lan).Routing(suite, suite.Documented(t, "router"))
			n := lan.Host("lb1", 1).Node(strings.Replace(torSession, "[bgp]", "[bgp]\ngraceful_restart = \"300s\"", 1) + anycastVIP)
			n.Up()
			n.MustCtl("wait")
			tor.WaitVia(routed6, n.Host)
			w, routes := tor.Watch(routed4), tor.Start("ip", "monitor", "route")
			w.WaitFor(n.Name)
			mustRestartInPlace(t, n)
			waitSession(n, "tor")
			lab.Consistently(t, "the route", 2*time.Second, func() error { return tor.Via(routed4, n.Host) }) // past End-of-RIB
			if w.ExpectUndisturbed(); strings.Contains(routes.Output(), "Deleted") {
				t.Errorf("the router dropped a route:\n%s", routes.Output())
			}
		})
	})
	t.Run("a route table", func(t *testing.T) {
		t.Parallel()
		c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 1, Config: unhurried + routedVIP + `announce = ["route"]`}).Routed(lab.BIRD)
		n := c.Nodes[0]
		n.Routing(lab.BIRD, lab.BIRD.Documented(t, "node"))
		w := watchRouted(c)
		c.Up()
		w.reaches(c.Settle("web"))
		routes := n.Start("ip", "monitor", "route")
		mustRestartInPlace(t, n)
		if w.reaches(n); strings.Contains(routes.Output(), "Deleted") {
			t.Errorf("a route went:\n%s", routes.Output())
		}
		n.Daemon.Kill()
		w.onlyVia()
		if !strings.Contains(routes.Output(), "Deleted") {
			t.Error("the monitor saw nothing")
		}
	})
	t.Run("one holder by BGP", func(t *testing.T) {
		t.Parallel()
		c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, Config: unhurried + torSession + byBGP}).Routed(lab.BIRD)
		w := watchRouted(c)
		c.Up()
		first := c.Settle("web")
		second := c.Others(first)[0]
		second.MustCtl("wait")
		waitSession(second, "tor")
		mustRestartInPlace(t, first)
		w.onlyVia(second)
		w.reaches(second)
		if out := second.MustCtl("history", "--json"); !strings.Contains(out, `"stopped"`) || strings.Contains(out, "silent") {
			t.Errorf("it was not handed over: %s", out)
		}
	})
}
