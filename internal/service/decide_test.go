package service

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/health"
	"github.com/vipd-project/vipd/internal/ipvs"
	"github.com/vipd-project/vipd/internal/registry"
)

// story is a node's input and its checks' verdicts. Checks pass unless told otherwise.
type story struct {
	Input
	verdicts map[string]health.Result // by the address checked
}

var (
	failing   = health.Result{Known: true, Reason: "connection refused"}
	unchecked = health.Result{}
)

// newStory has lb1, at 192.0.2.1, hold VIP web with a service that has these keys.
func newStory(t *testing.T, keys string) *story {
	t.Helper()
	cfg, err := config.Parse("vipd.toml", []byte(`node = "lb1"
		[vip.web]
		addresses = ["192.0.2.100", "2001:db8::100"]
		require = ["service.web"]
		[service.web]
		vip = "web"
		`+keys))
	if err != nil {
		t.Fatal(err)
	}
	vip := VIP{Config: cfg.VIPs["web"], Held: true}
	for _, a := range vip.Config.Addresses {
		vip.Addresses = append(vip.Addresses, a.Prefix.Addr())
	}
	s := &story{verdicts: map[string]health.Result{}, Input: Input{
		Config: cfg, VIPs: map[string]VIP{"web": vip}, NodesKnown: true,
		Runtime: &registry.Servers{Added: map[string][]registry.Server{}, Drained: map[string][]netip.AddrPort{}},
	}}
	for i := 1; i <= 3; i++ {
		s.Nodes = append(s.Nodes, Node{Name: fmt.Sprint("lb", i), Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), Alive: true})
	}
	return s
}

func (s *story) register(service, address string, weight uint32) {
	server := config.Server{Address: netip.MustParseAddrPort(address), Weight: weight}
	s.Runtime.Added[service] = append(s.Runtime.Added[service], registry.Server{Server: server})
}

func (s *story) decide() (*view, ipvs.Table) {
	v := &view{}
	v.lists, v.skipped = serverLists(s.Input)
	for _, r := range v.lists {
		v.services = append(v.services, r.decide(func(key checkKey) health.Result {
			if verdict, ok := s.verdicts[key.server.String()]; ok {
				return verdict
			}
			return health.Result{Known: true, Passing: true}
		}))
	}
	return v, table(v.lists, v.services, s.Config.IPVS, map[netip.Addr]bool{s.Nodes[0].Address: true})
}

// expect compares the table, written as lines of "LISTENER SERVER WEIGHT|dead|undecided".
func (s *story) expect(t *testing.T, want ...string) {
	t.Helper()
	_, table := s.decide()
	var got []string
	for key, service := range table.Services {
		for addr, server := range service.Servers {
			state := map[ipvs.State]any{ipvs.Serving: server.Weight, ipvs.Dead: "dead", ipvs.Undecided: "undecided"}[server.State]
			got = append(got, fmt.Sprint(key, addr, " ", state))
		}
	}
	for i := range got {
		got[i] = strings.Join(strings.Fields(strings.TrimPrefix(got[i], "192.0.2.100:80 ")), " ")
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("table (-want +got):\n%s", diff)
	}
}

// unfit returns the code of what keeps the node from the VIP.
func (s *story) unfit(applied error) diag.Code {
	v, _ := s.decide()
	reason, _ := v.unfit(s.VIPs["web"], []string{"web"}, map[string]error{"web": applied})
	return reason.Code
}

const nat80 = "port = 80\nforward = \"nat\"\n"

func TestWeightHealthAndDrainAreSeparate(t *testing.T) {
	s := newStory(t, nat80+`servers = [{address = "198.51.100.1", weight = 3}, {address = "198.51.100.2", weight = 0}]`)
	s.expect(t, "198.51.100.1:80 3", "198.51.100.2:80 0")
	s.Runtime.Drained["web"] = []netip.AddrPort{netip.MustParseAddrPort("198.51.100.1:80")}
	s.expect(t, "198.51.100.2:80 0")
	s.verdicts["198.51.100.1:80"], s.verdicts["198.51.100.2:80"] = failing, failing
	s.expect(t, "198.51.100.1:80 dead", "198.51.100.2:80 dead")
	clear(s.verdicts)
	s.expect(t, "198.51.100.2:80 0")
	if code := s.unfit(nil); code != diag.ServiceDown {
		t.Errorf("with one server drained and one at weight 0: %q", code)
	}
	clear(s.Runtime.Drained)
	s.expect(t, "198.51.100.1:80 3", "198.51.100.2:80 0")
}

func TestAServersOwnCheckReplacesTheServices(t *testing.T) {
	s := newStory(t, nat80+`servers = ["198.51.100.1", {address = "198.51.100.2", check = false},
		{address = "198.51.100.3", check = [{http = "http://:81/", interval = "1m"}, {ping = true}]}]`)
	s.register("web", "198.51.100.4:80", 1)
	v, _ := s.decide()
	var got []string
	for key, spec := range checks(v.lists) {
		got = append(got, fmt.Sprintf("%s %s %s", key.server.Addr(), spec.Check.Name, spec.Check.Kind))
		s.verdicts[key.server.String()] = failing
	}
	slices.Sort(got)
	if diff := cmp.Diff([]string{"198.51.100.1 web tcp", "198.51.100.3 web http", "198.51.100.3 web ping", "198.51.100.4 web tcp"}, got); diff != "" {
		t.Errorf("checks (-want +got):\n%s", diff)
	}
	s.expect(t, "198.51.100.1:80 dead", "198.51.100.2:80 1", "198.51.100.3:80 dead", "198.51.100.4:80 dead")
	if now := time.Now(); now.Sub(v.services[0].Result(now).AsOf) < 3*time.Minute {
		t.Error("the service's result is newer than its slowest server's can be")
	}
}

func TestTimeoutsReachTheTable(t *testing.T) {
	_, table := newStory(t, nat80+"[ipvs.timeouts]\ntcp = '1h'\ntcp_fin = '1m'\nudp = '1s'").decide()
	if table.Timeouts != (config.Timeouts{TCP: time.Hour, TCPFin: time.Minute, UDP: time.Second}) {
		t.Errorf("got %+v", table.Timeouts)
	}
}

func TestBackupsServeOnlyBelowMinHealthy(t *testing.T) {
	s := newStory(t, nat80+`min_healthy = 2
		servers = ["198.51.100.1", "198.51.100.2", {address = "198.51.100.9", backup = true}]`)
	s.expect(t, "198.51.100.1:80 1", "198.51.100.2:80 1")
	s.verdicts["198.51.100.1:80"] = unchecked
	s.expect(t, "198.51.100.1:80 undecided", "198.51.100.2:80 1", "198.51.100.9:80 undecided")
	s.verdicts["198.51.100.1:80"] = failing
	s.expect(t, "198.51.100.1:80 dead", "198.51.100.2:80 1", "198.51.100.9:80 1")
	if code := s.unfit(nil); code != "" {
		t.Errorf("with the backup making two: %q", code)
	}
	s.verdicts["198.51.100.9:80"] = failing
	if code := s.unfit(nil); code != diag.ServiceDown {
		t.Errorf("with one left: %q", code)
	}
}

func TestEachFamilyHasItsOwnServersAndBackups(t *testing.T) {
	s := newStory(t, nat80+`servers = ["198.51.100.1", {address = "2001:db8:b::9", backup = true}]`)
	s.expect(t, "198.51.100.1:80 1", "[2001:db8::100]:80 [2001:db8:b::9]:80 1")
}

func TestAServerOfAPortListIsCheckedOnEachPort(t *testing.T) {
	s := newStory(t, `port = [80, 443]
		forward = "nat"
		servers = ["198.51.100.1", "198.51.100.2:8080"]`)
	s.verdicts["198.51.100.1:443"] = failing
	s.expect(t, "192.0.2.100:443 198.51.100.1:443 dead", "192.0.2.100:443 198.51.100.2:8080 1",
		"198.51.100.1:80 dead", "198.51.100.2:8080 1")
}

func TestLiveUndrainedNodesAreServers(t *testing.T) {
	s := newStory(t, nat80+"node_port = 6443")
	s.expect(t, "192.0.2.1:6443 1", "192.0.2.2:6443 1", "192.0.2.3:6443 1")
	s.Nodes[1].Drained, s.Nodes[2].Alive = true, false
	s.expect(t, "192.0.2.1:6443 1")
}

func TestOnlyTheHolderBalancesOverDirectors(t *testing.T) {
	s := newStory(t, `port = 80
		forward = "direct"
		node_port = 80
		[ipvs]
		sync = {interface = "eth0", id = 1}`)
	key := ipvs.Key{Protocol: config.TCP, Address: netip.MustParseAddrPort("192.0.2.100:80")}
	check := func(what string, inKernel, passive, master, backup bool) {
		t.Helper()
		_, table := s.decide()
		service, found := table.Services[key]
		if found != inKernel || service.Passive != passive || table.Sync.Master != master || table.Sync.Backup != backup ||
			!slices.Equal(table.Local, []netip.Addr{key.Address.Addr()}) {
			t.Errorf("%s: %+v", what, table)
		}
	}
	check("holder", true, false, true, false)
	s.Input = s.released()
	check("standby", true, true, false, true)

	s.verdicts["192.0.2.1:80"] = failing // what the holder sends it, it takes
	s.expect(t, "192.0.2.1:80 1", "192.0.2.2:80 1", "192.0.2.3:80 1")

	s.VIPs["web"].Config.Nodes = []string{"lb2"}
	check("a node that may not hold", false, false, false, false)
}

func TestRecordsThatCannotWorkAreSkippedAndNamed(t *testing.T) {
	s := newStory(t, `port = 80
		forward = "direct"
		servers = [{address = "198.51.100.1", weight = 2}]`)
	s.register("web", "198.51.100.1:80", 9) // the file outranks it
	s.register("web", "198.51.100.2:0", 4)
	s.register("web", "198.51.100.3:8080", 1)
	s.register("web", "192.0.2.100:80", 1)
	s.register("web", "127.0.0.1:80", 1)
	s.register("wbe", "198.51.100.4:80", 1)
	s.expect(t, "198.51.100.1:80 2", "198.51.100.2:80 4")
	v, _ := s.decide()
	for _, want := range []string{"cannot change the port", "itself", "loopback", `"wbe"`} {
		if !strings.Contains(strings.Join(v.skipped, "\n"), want) {
			t.Errorf("no %q in %q", want, v.skipped)
		}
	}
}

func TestFirstChecksDelayTakingButNeverCauseARelease(t *testing.T) {
	s := newStory(t, nat80+`servers = ["198.51.100.1"]`)
	s.verdicts["198.51.100.1:80"] = unchecked
	if code := s.unfit(nil); code != "" {
		t.Errorf("holder: %q", code)
	}
	if code := s.unfit(ipvs.ErrNoIPVS); code != diag.IPVSUnavailable {
		t.Errorf("holder without IPVS: %q", code)
	}
	s.Input = s.released()
	if code := s.unfit(nil); code != diag.ServiceStarting {
		t.Errorf("standby: %q", code)
	}
}

func TestTheTableIsPartialUntilEtcdIsRead(t *testing.T) {
	s := newStory(t, nat80+"node_port = 80")
	for _, c := range []struct {
		runtime        *registry.Servers
		nodes, partial bool
	}{{nil, true, true}, {s.Runtime, false, true}, {s.Runtime, true, false}} {
		s.Runtime, s.NodesKnown = c.runtime, c.nodes
		_, table := s.decide()
		for key, service := range table.Services {
			if service.Partial != c.partial {
				t.Errorf("%+v: %s is partial: %t", c, key, service.Partial)
			}
		}
	}
}

func TestAServerForOneNode(t *testing.T) {
	newStory(t, `port = 80
		forward = "nat"
		servers = [
			"198.51.100.1",
			{ address = "198.51.100.2", node = "lb2", weight = 2 },
			{ address = "198.51.100.2", node = "lb1", weight = 3 },
			{ address = "198.51.100.3", node = "lb2" },
		]`).expect(t, "198.51.100.1:80 1", "198.51.100.2:80 3")
}
