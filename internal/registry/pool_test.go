package registry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/store"
	"github.com/vipd-project/vipd/internal/store/storetest"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

const poolOfTen = "[pool.public]\nranges = ['192.0.2.100-192.0.2.109']\n"

func parseFile(t *testing.T, node, toml string) *config.Config {
	t.Helper()
	cfg, err := config.Parse("/etc/vipd/vipd.toml", fmt.Appendf(nil, "node = %q\n%s", node, toml))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// runRegistry does for a registry what the agent does.
func runRegistry(t *testing.T, s *store.Store, node, toml string, holdable ...string) (r *Registry, stop func()) {
	t.Helper()
	r = New(Options{Store: s, File: parseFile(t, node, toml)})
	storetest.Follow(t, s, func(u record.Update) { r.Apply(u) })
	c := Cluster{Working: true, Holdable: map[string]bool{}}
	for _, vip := range holdable {
		c.Holdable[vip] = true
	}
	r.Set(c)
	return r, testkit.Run(t, r.Run)
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Limit)
	t.Cleanup(cancel)
	return ctx
}

func putRaw(t *testing.T, s *store.Store, key, value string) {
	t.Helper()
	if _, err := s.Client().Put(patient(t), s.Prefix()+key, value); err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q", err, words)
	}
}

func awaitAddress(t *testing.T, r *Registry, vip, want string) {
	t.Helper()
	testkit.Await(t, vip+" to have ["+want+"]", func() bool {
		return fmt.Sprint(addressesOf(&config.VIP{}, r.Binding(vip))) == "["+want+"]"
	})
}

func TestConcurrentRequestsNeverShare(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	var nodes []*Registry
	for i := range 3 {
		r, _ := runRegistry(t, s, fmt.Sprint("lb", i), poolOfTen)
		nodes = append(nodes, r)
	}
	added, errs := make([]api.AddedVIP, 12), make([]error, 12)
	var wg sync.WaitGroup
	for i := range added {
		wg.Go(func() {
			added[i], errs[i] = nodes[i%3].AddVIP(patient(t), api.AddVIPRequest{Name: fmt.Sprint("vip", i), Pool: "public"})
		})
	}
	wg.Wait()
	given := map[netip.Addr]string{}
	for i, err := range errs {
		if err != nil {
			wantRefusal(t, err, "pool public is full: all 10")
		} else if other, shared := given[added[i].Addresses[0]]; shared {
			t.Errorf("%v shares with %s", added[i], other)
		} else {
			given[added[i].Addresses[0]] = added[i].Name
		}
	}
	pools, err := nodes[0].Pools(patient(t))
	if err != nil || len(given) != 10 || len(pools.Pools[0].Claims) != 10 {
		t.Fatalf("gave %v, and lists %+v (%v)", given, pools, err)
	}
	testkit.Await(t, "ten VIPs", func() bool { return len(nodes[1].Config().VIPs) == 10 })

	third := netip.MustParseAddr("192.0.2.103")
	if err := nodes[1].RemoveVIP(patient(t), api.VIPRequest{VIP: " " + strings.ToUpper(given[third])}); err != nil {
		t.Fatal(err)
	}
	if again, err := nodes[2].AddVIP(patient(t), api.AddVIPRequest{Name: "late", Pool: "public"}); err != nil || again.Addresses[0] != third {
		t.Errorf("got %v, %v", again, err)
	}
}

func TestPoolVIPsInTheFile(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	putRaw(t, s, "claim/192.0.2.100", `{"v":1,"vip":"gone"}`)
	putRaw(t, s, "claim/192.0.2.102", `{"v":1,"vip":"b"}`)
	const file = `
pool.public.ranges = ["192.0.2.100-192.0.2.102"]
vip.a.pool = "public"
vip.b.pool = "public"
vip.c.pool = "public"
vip.elsewhere = { pool = "public", nodes = ["lb9"] }
`
	r, _ := runRegistry(t, s, "lb1", file)
	runRegistry(t, s, "lb2", file)
	awaitAddress(t, r, "a", "192.0.2.101")
	awaitAddress(t, r, "b", "192.0.2.102")
	if w := r.Warnings(); len(w) != 1 || w[0].Code != diag.PoolFull || w[0].VIP != "c" {
		t.Errorf("warnings: %+v", w)
	}
	if _, err := s.Client().Delete(patient(t), s.Prefix()+"claim/192.0.2.100"); err != nil {
		t.Fatal(err)
	}
	awaitAddress(t, r, "c", "192.0.2.100")
	if got := r.PoolAddresses(r.Config().VIPs["c"]); len(got) != 1 || got[0].Prefix.String() != "192.0.2.100/32" {
		t.Errorf("PoolAddresses() = %v", got)
	}

	// lb2 keeps the old file, and does not pull the address back.
	r.SetFile(parseFile(t, "lb1", strings.Replace(file, `a.pool = "public"`, "a.pool = 'six'\npool.six.ranges = ['2001:db8::100-2001:db8::ffff']", 1)))
	awaitAddress(t, r, "a", "2001:db8::100")
}

func TestNodesWithDifferentPoolsDoNotFight(t *testing.T) {
	t.Parallel()
	cfg, v := parseFile(t, "lb1", poolOfTen+"[vip.web]\npool = 'public'"), newView()
	k := keeper{}
	v.bindings["web"] = record.Binding{Source: record.FromPool, From: "other", Stored: record.Stored{Revision: 1}}
	grants := k.grants(cfg, v)
	if len(grants) != 1 {
		t.Fatalf("a node that starts with another pool draws %v", grants)
	}
	ours := grants[0].binding()
	ours.Revision = 2
	for _, b := range []record.Binding{ours, {Source: record.FromPool, From: "other", Stored: record.Stored{Revision: 3}}} {
		v.bindings["web"] = b
		if grants := k.grants(cfg, v); len(grants) > 0 {
			t.Errorf("after %+v it draws %v", b, grants)
		}
	}
}

func TestHugePool(t *testing.T) {
	t.Parallel()
	cfg := parseFile(t, "lb1", "pool.six.ranges = ['2001:db8::/32']\nvip.a.pool = 'six'\nvip.b.pool = 'six'")
	v := newView()
	grants, short := v.allot(cfg, v.unbound(cfg))
	if len(grants) != 2 || len(short) > 0 || grants[0].addr.Next() != grants[1].addr {
		t.Errorf("grants %v, short %v", grants, short)
	}
	if size := poolSize(cfg.Pools["six"]); size != math.MaxUint64 {
		t.Errorf("size %d", size)
	}
}

func TestAddVIPCarriesEveryOption(t *testing.T) {
	t.Parallel()
	const file = `
vip.other.addresses = ["192.0.2.50"]
check.up.file = "/run/up"
bgp = { asn = 65001, peer.tor.address = "192.0.2.254" }
`
	want := parseFile(t, "lb1", file+`
[vip.web]
addresses = ["192.0.2.100/24", "2001:db8::100"]
interface = "eth0"
announce = ["arp", "bgp"]
bgp = { communities = ["65000:100", "65000:1:2"], local_pref = 200, prepend = 2 }
nodes = ["lb1", "lb2"]
prefer = ["lb2"]
preempt_after = "90s"
avoid = ["other"]
require = ["up"]
without_quorum = "keep"
snat_sources = ["198.51.100.0/24"]
`).VIPs["web"]
	got, err := parseFile(t, "lb1", file).ParseVIP("web", fragment(api.AddVIPRequest{
		Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.100/24"), netip.MustParsePrefix("2001:db8::100/128")},
		Interface: "eth0", Announce: []string{"arp", "bgp"},
		Communities: []string{"65000:100", "65000:1:2"}, LocalPref: 200, Prepend: 2,
		Nodes: []string{"lb1", "lb2"}, Prefer: []string{"lb2"}, PreemptAfter: new(api.Duration(90 * time.Second)),
		Avoid: []string{"other"}, Require: []string{"up"}, WithoutQuorum: "keep",
		SNATSources: []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")},
	}))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got, cmp.Comparer(func(a, b netip.Prefix) bool { return a == b })); diff != "" {
		t.Error(diff)
	}
}

func TestAddAndRemoveRefusals(t *testing.T) {
	t.Parallel()
	s, ctx := storetest.New(t), patient(t)
	r, _ := runRegistry(t, s, "lb1", poolOfTen+"[vip.web]\naddresses = ['192.0.2.50']\n[vip.named]\nresolve = 'api.example.org'")
	at := func(addr string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(addr + "/32")} }
	if _, err := r.AddVIP(ctx, api.AddVIPRequest{Name: "added", Addresses: at("192.0.2.51")}); err != nil {
		t.Fatal(err)
	}
	if err := r.Bind(ctx, "named", record.Binding{Source: record.FromDNS, Addresses: at("192.0.2.52")}); err != nil {
		t.Fatal(err)
	}
	if err := r.Bind(ctx, "named", record.Binding{Source: record.FromDNS}); !errors.Is(err, ErrConflict) {
		t.Errorf("binding from an old revision gave %v", err)
	}
	for words, req := range map[string]api.AddVIPRequest{
		"of this name already":    {Name: "web", Pool: "public"},
		"only VIPs in the file":   {Name: "apart", Pool: "public", Avoid: []string{"added"}},
		"called added already":    {Name: "Added", Pool: "public"},
		"is already in vip.web":   {Name: "new", Addresses: at("192.0.2.50")},
		"is already in vip.added": {Name: "new", Addresses: at("192.0.2.51")},
		"is already in vip.named": {Name: "new", Addresses: at("192.0.2.52")},
		`"public"`:                {Name: "new", Pool: "pubic"},
		"a/b":                     {Name: "a/b", Pool: "public"},
		"interface":               {Name: "new", Pool: "public", Interface: "eth0\"\non_acquire = [\"true"},
	} {
		_, err := r.AddVIP(ctx, req)
		wantRefusal(t, err, words)
	}
	wantRefusal(t, r.RemoveVIP(ctx, api.VIPRequest{VIP: "web"}), "is in the file")
	wantRefusal(t, r.RemoveVIP(ctx, api.VIPRequest{VIP: "new"}), "no VIP called new")
}

func TestBadRecordsAreReportedAndLeftAlone(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	bad := map[string]string{
		"vip/junk":      "\x1b[2J",
		"vip/future":    `{"v":2,"toml":5}`,
		"vip/Not/aname": `{"v":1,"toml":"addresses = ['192.0.2.60']"}`,
		"vip/hook":      `{"v":1,"toml":"addresses = ['192.0.2.61']\non_acquire = ['true']"}`,
		"binding/a":     `{"v":2}`,
		"binding/loop":  `{"v":1,"source":"dns","addresses":["127.0.0.1/32"]}`,
	}
	for key, value := range bad {
		putRaw(t, s, key, value)
	}
	putRaw(t, s, "vip/good", `{"v":1,"toml":"pool = 'public'","newer":true}`)
	r, _ := runRegistry(t, s, "lb1", poolOfTen+"[vip.a]\npool = 'public'")
	awaitAddress(t, r, "good", "192.0.2.100")
	if w := r.Warnings(); len(w) != len(bad) || len(r.Config().VIPs) != 2 || !r.Added("good") || r.Added("a") {
		t.Errorf("VIPs %v, warnings %+v", r.Config().VIPs, w)
	}
	if err := r.RemoveVIP(patient(t), api.VIPRequest{VIP: "junk"}); err != nil {
		t.Fatal(err)
	}
	testkit.Await(t, "one warning fewer", func() bool { return len(r.Warnings()) == len(bad)-1 })
	if !slices.ContainsFunc(r.Warnings(), func(w diag.Warning) bool {
		return strings.Contains(w.Message, "binding/a is skipped: it has format version 2")
	}) {
		t.Errorf("warnings %+v", r.Warnings())
	}
}
