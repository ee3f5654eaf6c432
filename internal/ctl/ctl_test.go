package ctl_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/api/apitest"
	"github.com/vipd-project/vipd/internal/ctl"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

type outcome struct {
	Status         int
	Stdout, Stderr string
}

func vipctl(t *testing.T, socket string, args ...string) outcome {
	t.Helper()
	t.Setenv("VIPD_SOCKET", socket)
	var stdout, stderr strings.Builder
	status := ctl.Run(t.Context(), append([]string{}, args...), &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

// daemon serves a control socket, and gives do each request's path and body.
func daemon(t *testing.T, do func(path string, body []byte) (any, error)) (socket string) {
	socket = filepath.Join(t.TempDir(), "s")
	l, err := net.Listen("unix", socket)
	testkit.Must(t, err)
	s := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		result, err := do(r.URL.Path, body)
		if err != nil {
			w.WriteHeader(http.StatusConflict)
			result = api.Error{Message: err.Error()}
		}
		_ = json.NewEncoder(w).Encode(result)
	})}
	go func() { _ = s.Serve(l) }()
	t.Cleanup(func() { _ = s.Close() })
	return socket
}

// answering serves a daemon that gives the same answer to everything.
func answering(t *testing.T, result any, err error) string {
	return daemon(t, func(string, []byte) (any, error) { return result, err })
}

func noSocket(t *testing.T) string { return filepath.Join(t.TempDir(), "none") }

func TestRequests(t *testing.T) {
	type call struct {
		Path string
		Req  any
	}
	server := api.ServerRequest{Service: "https", Address: netip.MustParseAddrPort("198.51.100.13:8443")}
	portless := api.ServerRequest{Service: "https", Address: netip.MustParseAddrPort("[2001:db8::13]:0")}
	prefix := netip.MustParsePrefix
	calls := make(chan call, 1)
	socket := daemon(t, func(path string, body []byte) (any, error) {
		if calls <- (call{path, string(body)}); path == api.OpStatus.Path {
			return apitest.Status(), nil
		}
		return api.None{}, nil
	})

	for line, want := range map[string]call{
		"status":               {api.OpStatus.Path, api.None{}},
		"history":              {api.OpHistory.Path, api.HistoryRequest{}},
		"history web":          {api.OpHistory.Path, api.HistoryRequest{VIP: "web"}},
		"move web":             {api.OpMove.Path, api.MoveRequest{VIP: "web"}},
		"move Web LB2":         {api.OpMove.Path, api.MoveRequest{VIP: "web", Node: "lb2"}},
		"drain --no-wait":      {api.OpDrain.Path, api.DrainRequest{}},
		"resume lb1":           {api.OpResume.Path, api.NodeRequest{Node: "lb1"}},
		"rebalance":            {api.OpRebalance.Path, api.None{}},
		"takeover --force web": {api.OpTakeover.Path, api.TakeoverRequest{VIP: "web"}},
		"reload":               {api.OpReload.Path, api.ReloadRequest{}},
		"reload --dry-run":     {api.OpReload.Path, api.ReloadRequest{DryRun: true}},
		"reload --force":       {api.OpReload.Path, api.ReloadRequest{Force: true}},
		"doctor":               {api.OpDoctor.Path, api.None{}},
		"node forget lb4":      {api.OpForgetNode.Path, api.NodeRequest{Node: "lb4"}},
		"etcd list":            {api.OpEtcdMembers.Path, api.None{}},
		"etcd add lb3":         {api.OpAddEtcdMember.Path, api.NodeRequest{Node: "lb3"}},
		"etcd remove lb3":      {api.OpRemoveEtcdMember.Path, api.NodeRequest{Node: "lb3"}},
		"pool list":            {api.OpPools.Path, api.None{}},
		"vip remove shop":      {api.OpRemoveVIP.Path, api.VIPRequest{VIP: "shop"}},

		"drain lb1 --force --no-wait":            {api.OpDrain.Path, api.DrainRequest{Node: "lb1", Force: true}},
		"server add https 198.51.100.13:8443":    {api.OpAddServer.Path, api.AddServerRequest{ServerRequest: server, Weight: 1}},
		"server remove https 198.51.100.13:8443": {api.OpRemoveServer.Path, server},
		"server drain https 2001:db8::13":        {api.OpDrainServer.Path, portless},
		"server resume https [2001:db8::13]":     {api.OpResumeServer.Path, portless},
		"server add https 2001:db8::13 --weight 0 --backup --max-connections 9": {
			api.OpAddServer.Path, api.AddServerRequest{ServerRequest: portless, Backup: true, MaxConnections: 9},
		},

		"vip add shop --pool public":                 {api.OpAddVIP.Path, api.AddVIPRequest{Name: "shop", Pool: "public"}},
		"vip add shop --pool public --announce none": {api.OpAddVIP.Path, api.AddVIPRequest{Name: "shop", Pool: "public", Announce: []string{}}},
		"vip add a --address 192.0.2.7/24 --address 2001:db8::7 --interface Eth1 --announce ARP,bgp --anycast" +
			" --community 65000:1 --local-pref 200 --prepend 2 --nodes lb1,LB2 --prefer lb2 --preempt-after 0s --avoid db" +
			" --require haproxy,service.https --without-quorum keep --snat-sources 198.51.100.0/24": {api.OpAddVIP.Path, api.AddVIPRequest{
			Name: "a", Addresses: []netip.Prefix{prefix("192.0.2.7/24"), prefix("2001:db8::7/128")}, Interface: "Eth1",
			Announce: []string{"arp", "bgp"}, Anycast: true, Communities: []string{"65000:1"}, LocalPref: 200, Prepend: 2,
			Nodes: []string{"lb1", "lb2"}, Prefer: []string{"lb2"}, PreemptAfter: new(api.Duration(0)), Avoid: []string{"db"},
			Require: []string{"haproxy", "service.https"}, WithoutQuorum: "keep", SNATSources: []netip.Prefix{prefix("198.51.100.0/24")},
		}},
	} {
		if got := vipctl(t, socket, strings.Fields(line)...); got.Status != 0 || got.Stdout == "" || got.Stderr != "" {
			t.Fatalf("%s: %+v", line, got)
		}
		body, err := json.Marshal(want.Req)
		testkit.Must(t, err)
		if diff := cmp.Diff(call{want.Path, string(body)}, <-calls); diff != "" {
			t.Errorf("%s:\n%s", line, diff)
		}
	}
}

func TestWrongUsage(t *testing.T) {
	for line, want := range map[string]string{
		"":                       "give one of the commands",
		"stauts":                 `did you mean "status"?`,
		"node":                   "forget, list",
		"node destroy":           `unknown command "destroy"`,
		"completion csh":         `unknown command "csh"`,
		"status web":             `unexpected argument "web"`,
		"status --verbose":       "unknown flag",
		"status --timeout 5":     "missing unit",
		"status --timeout 0s":    "more than zero",
		"status --socket=":       "--socket is empty",
		"why":                    "VIP is missing",
		"drain ''":               "NODE is empty",
		"takeover web":           "add --force",
		"server add https":       "ADDRESS is missing",
		"server add https web:1": "is not an address",
		"vip add a":              "either --address or --pool",

		"server add https 192.0.2.1:0":              "is not an address",
		"server add https 192.0.2.1 --weight -1":    "invalid argument",
		"vip add a --address 192.0.2.1 --pool p":    "either --address or --pool",
		"vip add a --address 192.0.2.300":           `"192.0.2.300" is not an address`,
		"vip add a --pool p --announce exec":        "never runs a command that came from etcd",
		"vip add a --pool p --on-acquire /bin/true": "unknown flag",
	} {
		args := strings.Fields(line)
		for i := range args {
			args[i] = strings.Trim(args[i], "'")
		}
		if got := vipctl(t, noSocket(t), args...); got.Status != 2 || got.Stdout != "" || !strings.Contains(got.Stderr, want) {
			t.Errorf("%q: %+v", line, got)
		}
	}
}

func TestExitStatuses(t *testing.T) {
	unserved := apitest.Status()
	unserved.VIPs[0].Served = false
	good, bad := answering(t, apitest.Status(), nil), answering(t, unserved, nil)
	refusing := answering(t, nil, errors.New("first\nsecond"))
	ill := answering(t, api.Diagnosis{Findings: []diag.Warning{{Code: "etcd-slow"}}}, nil)
	advised := answering(t, api.Diagnosis{Advice: []diag.Warning{{Code: "no-check", Message: "m"}}}, nil)

	for _, c := range []struct {
		socket, line string
		want         outcome // of the output, a part
	}{
		{good, "status", outcome{0, "cluster default", ""}},
		{bad, "status", outcome{1, "db is not served", ""}},
		{bad, "status --json", outcome{1, `"served": false`, ""}},
		{bad, "status --socket " + good, outcome{0, "cluster default", ""}},
		{good, "why 2001:db8::100", outcome{0, "held by lb1", ""}},
		{good, "why wbe", outcome{1, "", `no VIP "wbe", only db, dns, web`}},
		{good, "server list http", outcome{1, "", `no service "http", only https`}},
		{refusing, "reload --json", outcome{1, `"message": "first\nsecond"`, "vipctl: first\n  second\n"}},
		{advised, "doctor", outcome{0, "No problems found.\n\nAdvice:\n- no-check: m\n", ""}},
		{ill, "doctor --json", outcome{1, `"advice": []`, ""}},
		{ill, "doctor", outcome{1, "etcd-slow", ""}},
		{noSocket(t), "status", outcome{3, "", "is vipd running"}},
		{noSocket(t), "status --watch", outcome{3, "", "is vipd running"}},
		{good, "wait", outcome{0, "has joined", ""}},
		{bad, "wait --timeout 2s", outcome{1, "", "not served: db"}},
		{noSocket(t), "wait --timeout 1ms", outcome{1, "", "gave up after 1ms: cannot reach vipd"}},
		{noSocket(t), "--version", outcome{0, "vipctl ", ""}},
		{noSocket(t), "server add --help", outcome{0, "--weight", ""}},
		{noSocket(t), "completion zsh", outcome{0, "#compdef vipctl", ""}},
	} {
		got := vipctl(t, c.socket, strings.Fields(c.line)...)
		has := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
		if got.Status != c.want.Status || !has(got.Stdout, c.want.Stdout) || !has(got.Stderr, c.want.Stderr) {
			t.Errorf("%s: got %+v, want %+v", c.line, got, c.want)
		}
	}
}

func TestFrozenDaemonIsUnreachable(t *testing.T) {
	thaw := make(chan struct{})
	defer close(thaw)
	socket := daemon(t, func(string, []byte) (any, error) { <-thaw; return nil, context.Canceled })
	if got := vipctl(t, socket, "status", "--timeout", time.Millisecond.String()); got.Status != 3 || !strings.Contains(got.Stderr, "frozen") {
		t.Errorf("%+v", got)
	}
}

func TestCompletion(t *testing.T) {
	status := apitest.Status()
	status.Nodes[3].Name = "$(reboot)"
	socket := answering(t, status, nil)
	for line, want := range map[string]string{
		"move":               "db dns web :4",
		"move web":           "lb1 lb2 lb3 :4",
		"move web lb1":       ":4",
		"server drain":       "https :4",
		"server drain https": "198.51.100.11:8443 198.51.100.12:8443 :4",

		"why --socket " + noSocket(t): ":4",
	} {
		got := vipctl(t, socket, append(strings.Fields("__complete "+line), "")...)
		if strings.Join(strings.Fields(got.Stdout), " ") != want {
			t.Errorf("%s: %+v", line, got)
		}
	}
}

func TestLinksNoneOfTheDaemon(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../cmd/vipctl").Output()
	if err != nil {
		t.Fatal(err)
	}
	var own []string
	for pkg := range strings.FieldsSeq(string(out)) {
		if _, name, ok := strings.Cut(pkg, "/vipd/internal/"); ok {
			own = append(own, name)
		}
	}
	if diff := cmp.Diff([]string{"api", "ctl", "ctl/show", "diag", "sys/paths", "sys/printable", "sys/statefile", "sys/version", "sys/wake"}, own, cmpopts.SortSlices(strings.Compare)); diff != "" {
		t.Error(diff)
	}
}
