package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

var writeSamples = flag.Bool("write-samples", false, "store what the first release wrote in "+samplesPath)

// samplesPath has a line for each thing that the first release stored: where, a tab, and the bytes.
const samplesPath = "testdata/format1.txt"

const upgradeConfig = `
failover = "2s"
pool.public = { ranges = ["192.0.2.110-192.0.2.119"] }
[vip.web]
addresses = ["192.0.2.100", "2001:db8::100"]
on_release = ["sh", "-c", "echo $VIPD_REASON >>released"]
[service.http]
vip = "web"
port = 80
balancer = "none"
servers = ["192.0.2.11:8080"]
check = false
`

// upgradeVIPs has the addresses of the file's VIP and of those that stock adds.
var upgradeVIPs = map[string][]netip.Addr{"web": webAddresses, "api": {lab.NetA.IP4(101)}, "shop": {lab.NetA.IP4(110)}}

// upgrade is a cluster with some of everything that is stored, watched from a client.
type upgrade struct {
	*lab.Cluster
	t       *testing.T
	watches map[string][]*lab.Watch // by VIP
}

func newUpgrade(t *testing.T, embedded int) *upgrade {
	options := lab.ClusterOptions{Config: upgradeConfig, EtcdKeys: `ttl = "3s"`, Embedded: embedded}
	u := &upgrade{lab.NewCluster(t, options), t, map[string][]*lab.Watch{}}
	for vip, addresses := range upgradeVIPs {
		for _, addr := range addresses {
			u.watches[vip] = append(u.watches[vip], u.Client.Watch(addr))
		}
	}
	return u
}

// stock adds the run-time VIPs and servers, drains lb3, and leaves every VIP on lb1.
func (u *upgrade) stock() {
	for _, line := range []string{
		"vip add api --address 192.0.2.101 --prefer lb2", "vip add shop --pool public",
		"server add http 192.0.2.12:8080 --weight 7 --max-connections 9", "server add http 192.0.2.13:8080 --backup",
		"server drain http 192.0.2.11:8080",
	} {
		expectCtl(u.t, u.Nodes[0], 0, line)
	}
	u.served()
	expectCtl(u.t, u.Nodes[0], 0, "drain lb3")
	u.moveAll(u.Nodes[0], u.Nodes[1])
	u.moveAll(u.Nodes[0], u.Nodes[0])
}

// served waits until the client hears the holder that the nodes name.
func (u *upgrade) served() {
	u.t.Helper()
	for vip, watches := range u.watches {
		holder := u.Settle(vip)
		for _, w := range watches {
			w.WaitFor(holder.Name)
		}
	}
}

func (u *upgrade) moveAll(asked, to *lab.Node) {
	u.t.Helper()
	for vip, watches := range u.watches {
		waitEligible(asked, vip, to.Name)
		expectCtl(u.t, asked, 0, "move "+vip+" "+to.Name)
		for _, w := range watches {
			w.WaitFor(to.Name)
		}
	}
	u.served()
}

// history returns a node's history. A test stays within the 20 moves that are kept of each VIP.
func (u *upgrade) history(n *lab.Node) []api.Event {
	return ctlJSON[api.History](u.t, n, "history").Events
}

// expectStock checks that every node has all that stock made, and a history that starts with the given one.
func (u *upgrade) expectStock(history []api.Event) {
	u.t.Helper()
	u.served()
	for _, n := range u.Nodes {
		n.WaitStatus("all that was stored", func(s *api.Status) error {
			var got []string
			for _, v := range s.VIPs {
				got = append(got, fmt.Sprintf("%s %v runtime=%t", v.Name, v.Addresses, v.Runtime))
			}
			for _, node := range s.Nodes {
				got = append(got, fmt.Sprintf("%s drained=%t", node.Name, node.Drained))
			}
			for _, service := range s.Services {
				for _, r := range service.Servers {
					got = append(got, fmt.Sprintf("%s weight=%d backup=%t drained=%t", r.Address, r.Weight, r.Backup, r.Drained))
				}
			}
			for _, w := range s.Warnings {
				if w.Code != "drained" && w.Code != "version-differs" && w.Code != "held-back" {
					got = append(got, w.Message)
				}
			}
			want := []string{
				"api [192.0.2.101] runtime=true", "shop [192.0.2.110] runtime=true", "web [192.0.2.100 2001:db8::100] runtime=false",
				"lb1 drained=false", "lb2 drained=false", "lb3 drained=true",
				"192.0.2.11:8080 weight=1 backup=false drained=true", "192.0.2.12:8080 weight=7 backup=false drained=false",
				"192.0.2.13:8080 weight=1 backup=true drained=false",
			}
			if !slices.Equal(got, want) {
				return fmt.Errorf("got %q", got)
			}
			return nil
		})
		if use := poolUse(u.t, n); !maps.Equal(use, map[netip.Addr]string{lab.NetA.IP4(110): "shop"}) {
			u.t.Fatalf("%s has the pool as %v", n, use)
		}
		got := u.history(n)
		for _, e := range history {
			if !slices.Contains(got, e) {
				u.t.Fatalf("%s has lost the move %+v from %+v", n, e, got)
			}
		}
	}
}

func TestUpgradeFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	release := lab.FirstRelease(t)
	if release == "" {
		t.Skip("this checkout lacks the first release's commit; TestWhatTheFirstReleaseStoredOpens checks its samples")
	}
	for name, embedded := range map[string]int{"external etcd": 0, "embedded etcd": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUpgrade(t, embedded)
			lb1, lb2, lb3 := u.Nodes[0], u.Nodes[1], u.Nodes[2]
			for _, n := range u.Nodes {
				n.Programs = release
			}
			u.Up()
			u.stock()
			history := u.history(lb1)
			if len(history) < 2*len(upgradeVIPs) {
				t.Fatalf("the history is only %+v", history)
			}
			if *writeSamples && embedded == 0 {
				u.writeSamples()
			}
			upgrade := func(n *lab.Node) {
				t.Log("upgrading", n)
				before := n.Status().Version
				if code := n.Daemon.Stop(); code != 0 {
					t.Errorf("%s ended with %d", n, code)
				}
				u.served()
				n.Programs = ""
				if u.Up(); n.Status().Version == before {
					t.Fatalf("%s still runs %s", n, before)
				}
				u.expectStock(history)
			}

			upgrade(lb1)
			t.Log("each release moves the VIPs to the other, and succeeds it after a crash")
			for _, pair := range [][2]*lab.Node{{lb2, lb1}, {lb1, lb2}} {
				from, to := pair[0], pair[1]
				u.moveAll(to, from)
				u.moveAll(from, to)
				to.Daemon.Kill()
				u.watches["web"][0].WaitFor(from.Name)
				u.served()
				u.Up()
				u.expectStock(history)
			}
			upgrade(lb3)
			upgrade(lb2)
			u.moveAll(lb3, lb2)
		})
	}
}

// writeSamples stores etcd's records, with a move request in flight, and the state directories.
func (u *upgrade) writeSamples() {
	lb1, lb2 := u.Nodes[0], u.Nodes[1]
	lb1.Daemon.Signal(syscall.SIGSTOP)
	asked := make(chan lab.Result)
	go func() { asked <- lb2.Ctl("move", "api", "lb2") }()
	var samples []string
	lab.Eventually(u.t, "the request", func() error {
		records, _ := u.Etcd.Records("/vipd/")
		samples = nil
		for _, r := range records {
			samples = append(samples, fmt.Sprintf("%s\t%s\n", map[bool]string{true: "leased:"}[r.Lease != 0]+string(r.Key), r.Value))
		}
		if !strings.Contains(strings.Join(samples, ""), "/move/") {
			return fs.ErrNotExist
		}
		return nil
	})
	err := fs.WalkDir(os.DirFS(u.Dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(path, "/state/") {
			var data []byte
			data, err = os.ReadFile(u.Dir + "/" + path)
			samples = append(samples, fmt.Sprintf("%s\t%s\n", path, data))
		}
		return err
	})
	lb1.Daemon.Signal(syscall.SIGCONT)
	if <-asked; err == nil {
		err = os.WriteFile(samplesPath, []byte(strings.Join(samples, "")), 0o644)
	}
	if err != nil {
		u.t.Fatal(err)
	}
}

// The cluster of the samples has lost power, and comes back in this release.
func TestWhatTheFirstReleaseStoredOpens(t *testing.T) {
	t.Parallel()
	samples, err := os.ReadFile(samplesPath)
	if err != nil {
		t.Fatal(err)
	}
	u := newUpgrade(t, 0)
	lease := strings.Fields(u.Etcd.MustCtl("lease", "grant", "600"))[1]
	moves := 0
	for line := range strings.Lines(string(samples)) {
		where, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		node, path, _ := strings.Cut(where, "/")
		switch node {
		case "":
			u.Etcd.MustCtl("put", where, value)
		case "leased:":
			u.Etcd.MustCtl("put", "--lease", lease, "/"+path, value)
		default:
			u.Node(node).WriteFile(path, value)
		}
		moves += strings.Count(where, "/history/")
	}
	for _, n := range u.Nodes {
		n.Up()
	}
	u.Nodes[0].WaitWarning("name-taken") // it has read its member record
	history := u.history(u.Nodes[0])
	if len(history) != moves {
		t.Errorf("%d moves are stored, and the history is %+v", moves, history)
	}
	u.Etcd.MustCtl("lease", "revoke", lease)
	u.expectStock(history)
	if said, _ := os.ReadFile(u.Nodes[0].Path("released")); !strings.HasPrefix(string(said), "unclean-stop\n") {
		t.Errorf("the on_release that was owed got %q", said)
	}
}
