package plan

import (
	"cmp"
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
)

func (h *host) unfit() diag.Code {
	h.turn()
	return cmp.Or(h.vips["web"].Unfit, &diag.Reason{}).Code
}

func TestEachFaultShowsOnceThoseBeforeItAreMended(t *testing.T) {
	h := newHost(func(v *config.VIP) {
		v.RequireChecks, v.Announce = []string{"app"}, []config.Method{config.AnnounceBGP}
	})
	f, fine := &h.facts, h.facts.Addresses["web"]
	f.Addresses["web"] = []Address{{Prefix: at.Prefix, Unusable: &diag.Reason{Code: diag.LinkDown}}}
	f.Fence, h.failures["web"] = errors.New("refused"), plumbFailure{errors.New("refused"), h.now.Add(time.Second)}
	f.Services, h.owned = map[string]*diag.Reason{"web": {Code: diag.ServiceDown}}, map[string]diag.Reason{"web": {Code: diag.NodeAddress}}
	f.Announcers = map[config.Method]*diag.Reason{config.AnnounceBGP: {Code: diag.NoBGPSession}}
	for _, step := range []struct {
		want diag.Code
		mend func()
	}{
		{diag.LinkDown, func() { f.Addresses["web"] = nil }},
		{diag.FenceFailed, func() { h.rules.Anycast = true }}, // which needs no fence
		{diag.PlumbFailed, func() { h.now = h.Due() }},
		{diag.NoAddress, func() { f.Addresses["web"] = fine }},
		{diag.CheckFailing, func() { f.Checks = map[string]Check{"app": {Known: true}} }},
		{diag.CheckFailing, func() { f.Checks["app"] = Check{Known: true, Passing: true} }},
		{diag.ServiceDown, func() { f.Services = nil }},
		{diag.NodeAddress, func() { h.owned = nil }},
		{diag.NoBGPSession, func() {
			h.rules.Announce, h.rules.Anycast, f.Fence = append(h.rules.Announce, config.AnnounceARP), false, nil
		}},
		{"", func() { f.Config.Etcd.Endpoints = nil }},
		{diag.Probing, func() { f.Probed = map[announce.Address]announce.Verdict{onLink: {Rival: "02:00:00:00:00:01"}} }},
		{diag.AddressInUse, func() { f.Probed[onLink] = announce.Verdict{} }},
		{"", func() {}},
	} {
		if got := h.unfit(); got != step.want {
			t.Fatalf("got %q, want %q", got, step.want)
		}
		step.mend()
	}
}

func TestAnAddressKeepsAFailedLinkUnlessItIsTheHostsOwn(t *testing.T) {
	for code, link := range map[diag.Code]string{diag.NoCarrier: "eth0", diag.HostAddress: ""} {
		failed := []Address{{Prefix: at.Prefix, Unusable: &diag.Reason{Code: code}}}
		before := place(&config.VIP{}, []Address{{Prefix: at.Prefix, Link: "eth0"}}, unseen)
		if v := place(before.Config, failed, before); v.Unfit.Code != code || v.placed[addr].Link != link || (len(v.HostOwned) > 0) != (link == "") {
			t.Errorf("%s: got %v and %v", code, v.Unfit, v.placed)
		}
		if v := place(before.Config, failed, unseen); len(v.placed) > 0 {
			t.Errorf("%s: a new VIP got %v", code, v.placed)
		}
	}
}

func TestTheElectionHearsOnlyOfChangesAndAReasonKeepsItsDate(t *testing.T) {
	h := newHost(nil)
	start, f := h.now, &h.facts
	for _, step := range []struct {
		name          string
		do            func()
		told, changed bool
		since         time.Time
	}{
		{"unfit", func() { f.Services = map[string]*diag.Reason{"web": {Code: diag.ServiceDown}} }, true, true, start},
		{"the same again", func() {}, false, false, start},
		{"another address", func() { f.Addresses["web"][0].Prefix = netip.PrefixFrom(addr.Next(), 32) }, true, false, start},
		{"mended", func() { f.Services = nil }, true, true, time.Time{}},
	} {
		step.do()
		out := h.Assess(h.now, *f)
		since := cmp.Or(h.vips["web"].Unfit, &diag.Reason{}).Since
		if _, changed := out.Changed["web"]; (out.Wants != nil) != step.told || changed != step.changed || !since.Equal(step.since) {
			t.Errorf("%s: got %+v, unfit since %v", step.name, out, since)
		}
		h.now = h.now.Add(time.Hour)
	}
}

func TestAMissingRouteCountsUnlessHoldingMayBringOne(t *testing.T) {
	arp, sibling := []config.Method{config.AnnounceARP}, Address{Prefix: netip.PrefixFrom(addr.Next(), 24), Link: "eth0"}
	for name, c := range map[string]struct {
		code   diag.Code
		rules  config.VIP
		others []Address
		fit    bool
	}{
		"alone":                     {diag.NoRoute, config.VIP{Announce: arp}, nil, false},
		"with a hook":               {diag.NoRoute, config.VIP{Announce: arp, OnAcquire: config.Command{"x"}}, nil, true},
		"with a provider":           {diag.NoRoute, config.VIP{Announce: []config.Method{config.AnnounceExec}}, nil, true},
		"in a sibling's subnet":     {diag.NoRoute, config.VIP{Announce: arp}, []Address{sibling}, true},
		"a sibling on another link": {diag.NoRoute, config.VIP{Announce: arp}, []Address{{Prefix: sibling.Prefix, Link: "eth1"}}, false},
		"lost, with a hook":         {diag.SubnetLost, config.VIP{Announce: arp, OnAcquire: config.Command{"x"}}, nil, false},
		"lost, with a sibling":      {diag.SubnetLost, config.VIP{Announce: arp}, []Address{sibling}, true},
		"a port, with a sibling":    {diag.LinkIsPort, config.VIP{Announce: arp}, []Address{sibling}, false},
	} {
		v := place(&c.rules, append(c.others, Address{Prefix: at.Prefix, Link: "eth0", Unusable: &diag.Reason{Code: c.code}}), unseen)
		if _, placed := v.placed[addr]; (v.Unfit == nil) != c.fit || placed != c.fit {
			t.Errorf("%s: got %v and %v", name, v.Unfit, v.placed)
		}
	}
}
