package ctl_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"net/netip"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/api/apitest"
	"github.com/vipd-project/vipd/internal/diag"
)

var update = flag.Bool("update", false, "rewrite testdata/transcript.txt")

// exchange is a command line and what the daemon answers to it.
type exchange struct {
	line   string
	result any
}

func exchanges() []exchange {
	outage := apitest.Status()
	outage.Etcd = api.Etcd{Error: "connection refused", LastContact: apitest.Now.Add(-90 * time.Second)}
	outage.Checks, outage.Services, outage.BGP, outage.Warnings = nil, nil, nil, nil
	web := &outage.VIPs[2]
	web.Served, web.Holder, web.Standby, web.Since = false, "", "", time.Time{}
	web.State, web.Reason = api.Unfit, "link eth0 has no carrier"
	web.Candidates[0] = api.Candidate{Node: "lb1", Reason: web.Candidates[2].Reason}
	web.Candidates[1] = api.Candidate{Node: "lb2", Reason: diag.Reason{Code: "no-carrier", Text: web.Reason}}

	// Each fault reaches vipctl more than once, and is printed no more than it must be.
	refused := diag.Reason{Code: diag.ProviderAssignFailed, Text: "assign fails"}
	repeats := &api.Status{Cluster: "default", Node: "lb1", Etcd: api.Etcd{Reachable: true}}
	repeats.VIPs = []api.VIP{
		{Name: "db", Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.101")}, Holder: "lb1", Outage: diag.Reason{Code: diag.AddressUnserved, Text: "lb2 has another"}},
		{Name: "web", Holder: "lb1", From: "lb2", CauseText: "on lb2, assign fails", Outage: refused},
	}
	repeats.Warnings = []diag.Warning{
		{Code: diag.AddressUnserved, VIP: "db", Message: "db lacks an address: lb2 has another"},
		{Code: refused.Code, VIP: "web", Message: "lb1 holds web, and cannot serve it: assign fails", Fix: "run it"},
		{Code: refused.Code, VIP: "web", Message: "assigning web failed"},
		{Code: refused.Code, VIP: "web", Message: "lb2 is a poor holder for web: assign fails", Fix: "run it"},
		{Code: diag.Outranked, VIP: "web", Message: "web has just moved: on lb2, assign fails"},
	}

	addr := netip.MustParseAddr("192.0.2.200")
	changes := []api.Change{
		{Key: "vip.web", Kind: api.Added},
		{Key: "cluster", Kind: api.Changed, Detail: "a to b", NeedsRestart: true},
	}
	majority := []diag.Warning{{Code: diag.EtcdMajority, Message: "etcd would have 1 of its 3 members", Fix: "first bring back lb3"}}
	return []exchange{
		{"status", apitest.Status()},
		{"status", outage},
		{"status", &api.Status{Cluster: "default", Node: "lb1", Etcd: api.Etcd{Reachable: true, Mode: api.EtcdStandalone}}},
		{"status", repeats},
		{"why 192.0.2.101", repeats},
		{"why 192.0.2.100", apitest.Status()},
		{"why 192.0.2.100", outage},
		{"why 203.0.113.53", apitest.Status()},
		{"node list", apitest.Status()},
		{"server list", apitest.Status()},
		{"history", api.History{Events: []api.Event{
			{Time: apitest.Now, VIP: "web", To: "lb1", Cause: "first", Term: 1},
			{Time: apitest.Now, VIP: "web", From: "lb1", To: "lb2", Cause: "unfit", Detail: "check haproxy failing", Term: 2},
			{Time: apitest.Now, VIP: "web", From: "lb2", Cause: "stopped", Term: 3},
			{Time: apitest.Now, VIP: "db", To: "lb1", Cause: "vacant", Term: 30},
			{Time: apitest.Now, VIP: "web", To: "lb1", Cause: "vacant", Term: 4},
		}}},
		{"move web", api.Move{VIP: "web", From: "lb1", To: "lb2"}},
		{"move web lb1", api.Move{VIP: "web", From: "lb1", To: "lb1"}},
		{"drain --force", api.Moves{Node: "lb2", Moves: []api.Move{{VIP: "web", From: "lb2", To: "lb1"}, {VIP: "db", From: "lb2"}}}},
		{"resume", api.Moves{Node: "lb2", Moves: []api.Move{{VIP: "db", To: "lb2"}}}},
		{"reload", api.Reloaded{Applied: true, Changes: changes}},
		{"reload --dry-run", api.Reloaded{Changes: changes[:1:1]}},
		{"reload --force", api.Reloaded{Applied: true, Changes: changes[:1:1], Trial: api.Trial{
			Checks: []api.TriedCheck{{Name: "app", Reason: "connection refused"}, {Name: "service.https", Passing: true, Reason: "2 of 2 servers usable"}},
			Unfit:  []string{"web"},
		}}},
		{"can-stop", api.Stoppable{Node: "lb2", Safe: true}},
		{"can-stop lb2", api.Stoppable{Node: "lb2", Reasons: majority}},
		{"drain", api.Drained{Moves: api.Moves{Node: "lb2"}, Warnings: majority}},
		{"doctor", api.Diagnosis{Findings: []diag.Warning{{Code: "etcd-two-members", Message: "etcd has two members", Fix: "add a third"}}}},
		{"node forget lb4", api.Forgotten{Node: "lb4", Reclaimed: []netip.Addr{addr}}},
		{"etcd list", api.EtcdMembers{Members: []api.EtcdMember{
			{Name: "lb1", ID: "8e9e05c52164694d", Address: "192.0.2.1:9477", Started: true, Up: true, Leader: true},
			{Name: "lb2", ID: "91bc3c398fb3c146", Address: "192.0.2.2:9477", Started: true},
		}}},
		{"vip add shop --pool public", api.AddedVIP{Name: "shop", Addresses: []netip.Addr{addr}}},
		{"pool list", api.Pools{Pools: []api.Pool{
			{Name: "public", Ranges: []string{"192.0.2.200-192.0.2.220"}, Size: 21, Claims: []api.PoolClaim{{Address: addr, VIP: "shop"}}},
			{Name: "six", Ranges: []string{"2001:db8::/48"}, Size: math.MaxUint64},
		}}},
	}
}

func TestTranscript(t *testing.T) {
	const path = "testdata/transcript.txt"
	var got strings.Builder
	for _, e := range exchanges() {
		out := vipctl(t, answering(t, e.result, nil), strings.Fields(e.line)...)
		if e.line == "history" { // its times depend on today and the zone
			out.Stdout = regexp.MustCompile(`(?m)^(WHEN +AGO|2026-01-0\d [\d:.]+ \S+ +\d+\w( \d+\w)?) +`).ReplaceAllString(out.Stdout, "… ")
		}
		fmt.Fprintf(&got, "$ vipctl %s\n%s%s[exit %d]\n\n", e.line, out.Stdout, out.Stderr, out.Status)
	}
	if *update {
		if err := os.WriteFile(path, []byte(got.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if diff := cmp.Diff(string(want), got.String()); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

const nasty = "\x1b[2J\u009b1m\r\a\x7f\u202e\U000e0041"

// poison returns a copy of v with terminal controls in every string.
func poison(v reflect.Value) reflect.Value {
	out := reflect.New(v.Type()).Elem()
	out.Set(v)
	switch v.Kind() {
	case reflect.String:
		out.SetString(v.String() + nasty + "\nforged")
	case reflect.Pointer:
		out.Set(poison(v.Elem()).Addr())
	case reflect.Slice:
		out.Set(reflect.MakeSlice(v.Type(), v.Len(), v.Len()))
		for i := range v.Len() {
			out.Index(i).Set(poison(v.Index(i)))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				out.Field(i).Set(poison(v.Field(i)))
			}
		}
	default:
	}
	return out
}

func TestNoFieldCanCarryAnEscape(t *testing.T) {
	controls := strings.NewReplacer("[2J", "", "1m", "").Replace(nasty)
	check := func(line string, got outcome) {
		t.Helper()
		all := got.Stdout + got.Stderr
		if strings.ContainsAny(all, controls) || strings.Contains(all, "\nforged") || !strings.Contains(all, "[2J") {
			t.Errorf("%s: %q", line, all)
		}
	}
	for _, e := range exchanges() {
		socket := answering(t, poison(reflect.ValueOf(e.result)).Interface(), nil)
		check(e.line, vipctl(t, socket, strings.Fields(e.line)...))

		got := vipctl(t, socket, strings.Fields(e.line+" --json")...)
		check(e.line+" --json", got)
		var value any
		if err := json.Unmarshal([]byte(got.Stdout), &value); err != nil || !strings.Contains(fmt.Sprint(value), nasty) {
			t.Errorf("%s --json lost the text: %v\n%s", e.line, err, got.Stdout)
		}
	}
	check("an error", vipctl(t, answering(t, nil, errors.New(nasty+"\nforged")), "rebalance"))
}
