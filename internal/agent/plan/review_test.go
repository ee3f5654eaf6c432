package plan

import (
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect/electtest"
	"github.com/vipd-project/vipd/internal/record"
)

func TestAReportSaysEachReasonOnce(t *testing.T) {
	app, db := diag.Reason{Code: diag.CheckFailing, Text: "app"}, diag.Reason{Code: diag.CheckFailing, Text: "db"}
	appLater := diag.Reason{Code: diag.CheckFailing, Text: "app", Since: time.Unix(1, 0)}
	fit, unfit := group(map[string]*diag.Reason{"a": &app, "b": nil, "c": &db, "d": &appLater, "e": nil})
	want := []record.Unfit{{Reason: app, VIPs: []string{"a", "d"}}, {Reason: db, VIPs: []string{"c"}}}
	if !reflect.DeepEqual(fit, []string{"b", "e"}) || !reflect.DeepEqual(unfit, want) {
		t.Errorf("got %v and %v", fit, unfit)
	}
}

func TestAPeerAddressIsOwnedOnlyIfItsNodeRefusesTheVIP(t *testing.T) {
	c := electtest.New("a")
	c.Reports["b"].Address = netip.AddrPortFrom(addr, 1)
	c.Fail("b")
	if owned := ownedByNodes(c.Cluster); len(owned) > 0 {
		t.Errorf("with b merely using the address: got %v", owned)
	}
	c.Reports["b"].Unfit[0].Code = diag.HostAddress
	if owned := ownedByNodes(c.Cluster); owned["web"].Code != diag.NodeAddress {
		t.Errorf("with b refusing it: got %v", owned)
	}
}

func TestAReportHasAVIPAsServedOnlyOnceItIsAnnounced(t *testing.T) {
	h := newHost(func(v *config.VIP) { v.BeforeAnnounce = config.Command{"x"} })
	for _, step := range []struct {
		do   func(*host)
		want int
	}{{take, 0}, {plumbed, 0}, {prepared, 1}, {lose(record.Moved), 0}} {
		step.do(h)
		h.turn()
		if got := h.Review(h.now, electtest.New("a").Snapshot, record.Report{}).Own.Serving; len(got) != step.want {
			t.Fatalf("serving %v, want %d", got, step.want)
		}
	}
}

func TestWhenTemplatesFirstRender(t *testing.T) {
	h := newHost(nil)
	h.facts.Config.Templates, h.facts.Config.Etcd.TTL = map[string]*config.Template{"t": {}}, 5*time.Second
	if h.turn(); !h.Due().Equal(h.now.Add(5 * time.Second)) {
		t.Errorf("due at %v", h.Due())
	}
	for _, step := range []struct {
		name             string
		after            time.Duration
		listed, checking bool
		render, whole    bool
	}{
		{"etcd is awaited", time.Second, false, false, false, false},
		{"but not for ever", 5 * time.Second, false, false, true, false},
		{"the first checks are awaited", 6 * time.Second, true, true, false, false},
		{"all is known", 7 * time.Second, true, false, true, true},
		{"later checks are not", 8 * time.Second, true, true, true, true},
	} {
		if render, whole := h.Render(h.now.Add(step.after), step.listed, step.checking); render != step.render || whole != step.whole {
			t.Errorf("%s: render %t, whole %t", step.name, render, whole)
		}
	}
}
