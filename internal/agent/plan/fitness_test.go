package plan

import (
	"errors"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/elect/electtest"
	"github.com/vipd-project/vipd/internal/health"
	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/record"
)

var addr = electtest.Address

func code(r *diag.Reason) diag.Code {
	if r == nil {
		return ""
	}
	return r.Code
}

func TestEachFaultShowsOnceThoseBeforeItAreMended(t *testing.T) {
	rules := &config.VIP{RequireChecks: []string{"app"}, Announce: []config.Method{config.AnnounceBGP}}
	v := &elect.Want{Config: rules, Unfit: &diag.Reason{Code: "link-down"}}
	var check health.Result
	f := Facts{
		Fence: errors.New("refused"), Plumb: errors.New("refused"), Check: func(string) health.Result { return check },
		Service: diag.Reason{Code: "service-down"}, Taken: &diag.Reason{Code: diag.AddressInUse},
	}
	for _, step := range []struct {
		want diag.Code
		mend func()
	}{
		{"link-down", func() { v.Unfit = nil }},
		{diag.FenceFailed, func() { rules.Anycast = true }}, // which needs no fence
		{diag.PlumbFailed, func() { f.Plumb = nil }},
		{diag.NoAddress, func() { v.Addresses = []netip.Addr{addr} }},
		{diag.CheckFailing, func() { check.Known = true }},
		{diag.CheckFailing, func() { check.Passing = true }},
		{"service-down", func() { f.Service = diag.Reason{} }},
		{diag.AddressInUse, func() { f.Taken = nil }},
		{diag.NoBGPSession, func() { f.BGPSession = true }},
		{"", func() { f.BGPSession, rules.Announce = false, append(rules.Announce, config.AnnounceARP) }},
		{"", func() {}},
	} {
		if got := Unfit(v, f); code(got) != step.want {
			t.Fatalf("got %v, want %q", got, step.want)
		}
		step.mend()
	}
}

func TestAnAddressKeepsAFailedLinkUnlessItIsTheHostsOwn(t *testing.T) {
	addresses := []config.Address{{Prefix: netip.PrefixFrom(addr, 32)}}
	v, before := Place(&config.VIP{}, addresses, func(netip.Addr, string, bool) (string, error) { return "eth0", nil }, nil)
	if v.Unfit != nil || before[addr].Link != "eth0" {
		t.Fatalf("got %v and %v", v.Unfit, before)
	}
	for reason, link := range map[diag.Code]string{diag.NoCarrier: "eth0", diag.HostAddress: ""} {
		fail := func(netip.Addr, string, bool) (string, error) { return "", &netif.UnusableError{Reason: reason} }
		if v, placed := Place(v.Config, addresses, fail, before); code(v.Unfit) != diag.Code(reason) || placed[addr].Link != link {
			t.Errorf("%s: got %v and %v", reason, v.Unfit, placed)
		}
		if _, placed := Place(v.Config, addresses, fail, nil); len(placed) > 0 {
			t.Errorf("%s: a new VIP got %v", reason, placed)
		}
	}
}

func TestAReasonKeepsItsDateWhileItLasts(t *testing.T) {
	rules, start := &config.VIP{}, time.Unix(1000, 0)
	failing := func(addresses ...netip.Addr) *elect.Want {
		return &elect.Want{Config: rules, Addresses: addresses, Unfit: &diag.Reason{Code: diag.CheckFailing}}
	}
	first, changed := Settle(failing(), nil, start)
	if !changed || !first.Unfit.Since.Equal(start) {
		t.Fatalf("at first: got %v, changed %v", first.Unfit, changed)
	}
	later := start.Add(time.Hour)
	if v, changed := Settle(failing(), first, later); changed || v != first {
		t.Errorf("the same again: got %v, changed %v", v, changed)
	}
	if v, changed := Settle(failing(addr), first, later); changed || v == first || !v.Unfit.Since.Equal(start) {
		t.Errorf("with another address: got %v, changed %v", v, changed)
	}
	if v, changed := Settle(&elect.Want{Config: rules}, first, later); !changed || v.Unfit != nil {
		t.Errorf("mended: got %v, changed %v", v, changed)
	}
}

func TestAnycastHeedsWhatTheElectionWould(t *testing.T) {
	v := &elect.Want{Config: &config.VIP{Nodes: []string{"a"}}, Unfit: &diag.Reason{Code: diag.NoBGPSession}}
	for want, got := range map[diag.Code]*diag.Reason{
		diag.Stopping:     Anycast(v, "b", &record.Drain{}, true),
		diag.NotListed:    Anycast(v, "b", &record.Drain{}, false),
		diag.Drained:      Anycast(v, "a", &record.Drain{}, false),
		diag.NoBGPSession: Anycast(v, "a", nil, false),
	} {
		if code(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestAReportSaysEachReasonOnce(t *testing.T) {
	app, db := diag.Reason{Code: diag.CheckFailing, Text: "app"}, diag.Reason{Code: diag.CheckFailing, Text: "db"}
	appLater := diag.Reason{Code: diag.CheckFailing, Text: "app", Since: time.Unix(1, 0)}
	fit, unfit := Group(map[string]*diag.Reason{"a": &app, "b": nil, "c": &db, "d": &appLater, "e": nil})
	want := []record.Unfit{{Reason: app, VIPs: []string{"a", "d"}}, {Reason: db, VIPs: []string{"c"}}}
	if !reflect.DeepEqual(fit, []string{"b", "e"}) || !reflect.DeepEqual(unfit, want) {
		t.Errorf("got %v and %v", fit, unfit)
	}
}

func TestAPeerAddressIsOwnedOnlyIfItsNodeRefusesTheVIP(t *testing.T) {
	c := electtest.New("a")
	c.Reports["b"].Address = netip.AddrPortFrom(addr, 1)
	c.Fail("b")
	if owned := Owned(c.Cluster); len(owned) > 0 {
		t.Errorf("with b merely using the address: got %v", owned)
	}
	c.Reports["b"].Unfit[0].Code = diag.HostAddress
	if owned := Owned(c.Cluster); owned["web"].Code != diag.NodeAddress {
		t.Errorf("with b refusing it: got %v", owned)
	}
}

func TestOnlyAnAnycastVIPIsDismissedForADrain(t *testing.T) {
	unfit := &diag.Reason{Code: diag.CheckFailing}
	anycast := &elect.Want{Config: &config.VIP{Anycast: true}, Unfit: unfit}
	for want, got := range map[record.Cause]record.Cause{
		record.Stopped:     Dismissal(anycast, &record.Drain{}, true),
		record.Drained:     Dismissal(anycast, &record.Drain{}, false),
		record.BecameUnfit: Dismissal(&elect.Want{Config: &config.VIP{}, Unfit: unfit}, &record.Drain{}, false),
		record.Removed:     Dismissal(nil, &record.Drain{}, false),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
