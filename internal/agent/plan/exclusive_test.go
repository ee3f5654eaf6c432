package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/elect/electtest"
	"github.com/vipd-project/vipd/internal/record"
)

func hostRequiring(role config.PatroniRole, keep bool) *host {
	h := newHost(func(v *config.VIP) { v.RequireChecks, v.KeepWithoutQuorum = []string{"pg"}, keep })
	h.facts.Config.Checks = map[string]*config.Check{"pg": {Kind: config.CheckPatroni, Role: role}}
	h.facts.Checks, h.facts.Definitions = map[string]Check{"pg": {Known: true, Passing: true}}, map[string]string{"pg": "its hash"}
	return h
}

func TestExclusiveCheck(t *testing.T) {
	silent := diag.CheckUnconfirmed
	nothing := func(electtest.Cluster) {}
	cutOff := func(c electtest.Cluster) { c.Reachable = false }
	fit := func(c electtest.Cluster) { c.Reports["b"].Fit, c.Reports["b"].Unfit = []string{"web"}, nil }
	// The election leaves the hold with this node throughout, as it does without etcd.
	for name, row := range map[string]struct {
		role    config.PatroniRole
		keep    bool
		failure diag.Code
		cluster func(electtest.Cluster)
		want    string
	}{
		"a primary that fails":         {"primary", false, "", cutOff, "check-failing"},
		"a primary that is a replica":  {"primary", false, diag.OtherRole, cutOff, "other-role"},
		"any other check that fails":   {"readable", false, "", cutOff, "serves check-failing"},
		"silence":                      {"primary", false, silent, nothing, "serves warns"},
		"silence without etcd":         {"primary", false, silent, cutOff, "serves warns"},
		"silence with keep":            {"primary", true, silent, nothing, "serves warns"},
		"silence with keep, no etcd":   {"primary", true, silent, cutOff, "check-failing"},
		"silence, and another is fit":  {"primary", false, silent, fit, "check-failing"},
		"silence, and a dead node was": {"primary", false, silent, func(c electtest.Cluster) { fit(c); c.Kill("b") }, "serves warns"},
		"silence, and a drained node passes": {"primary", false, silent, func(c electtest.Cluster) {
			c.Drains["b"], c.Reports["b"].Passing = &record.Drain{}, []string{"its hash"}
		}, "check-failing"},
	} {
		h, c := hostRequiring(row.role, row.keep), electtest.New("a")
		take(h)
		h.turn()
		c.Fail("b", "c")
		row.cluster(c)
		h.Review(h.now, c.Snapshot, record.Report{})
		h.facts.Checks["pg"] = Check{Known: true, Code: row.failure}
		var got []string
		if strings.Contains(h.turn(), "plumb") {
			got = append(got, "serves")
		}
		if len(h.Unconfirmed()) > 0 {
			got = append(got, "warns")
		}
		if unfit := h.vips["web"].Unfit; unfit != nil {
			got = append(got, string(unfit.Code))
		}
		if got := strings.Join(got, " "); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
		if h.facts.Checks["pg"] = (Check{Known: true, Passing: true}); !strings.Contains(h.turn(), "plumb") {
			t.Errorf("%s: it does not serve again once the check passes", name)
		}
	}
}

func TestSilenceTakesNothing(t *testing.T) {
	h := hostRequiring(config.RolePrimary, false)
	h.facts.Checks["pg"] = Check{Known: true, Code: diag.CheckUnconfirmed}
	if take(h); h.turn() != "" || h.vips["web"].Unfit == nil {
		t.Errorf("it desires %+v", h.desired)
	}
}

func TestPromotionIsExpected(t *testing.T) {
	for name, row := range map[string]struct {
		cluster func(electtest.Cluster)
		want    []string
	}{
		"served": {func(electtest.Cluster) {}, nil},
		"vacant": {func(c electtest.Cluster) { c.Seat("", record.BecameUnfit) }, []string{"pg"}},
		"unconfirmed": {func(c electtest.Cluster) {
			c.Reports["b"].Warnings = []diag.Warning{{Code: diag.CheckUnconfirmed, VIP: "web"}}
		}, []string{"pg"}},
	} {
		h, c := hostRequiring(config.RolePrimary, false), electtest.New("a")
		h.facts.Checks["pg"] = Check{Known: true, Code: diag.OtherRole}
		h.turn()
		c.Seat("b", record.Vacant)
		c.Peers["b"] = elect.Peer{Heard: true}
		row.cluster(c)
		h.Review(h.now, c.Snapshot, record.Report{})
		if got := h.Assess(h.now, h.facts).Expected; !slices.Equal(got, row.want) {
			t.Errorf("%s: expects %v, want %v", name, got, row.want)
		}
	}
}
