package health

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
)

// What a member can say, by a name for the stories below.
var patroniSays = map[string]struct {
	status int
	body   string
}{
	"leads":        {200, `{"state": "running", "role": "master", "xlog": {"location": 1}}`},
	"leads4":       {200, `{"state": "running", "role": "primary", "xlog": {"location": 1}, "patroni": {"scope": "pg", "name": "db1"}}`},
	"failsafe":     {200, `{"state": "running", "role": "primary", "xlog": {"location": 1}, "cluster_unlocked": true, "failsafe_mode_is_active": true}`},
	"standby-200":  {200, `{"state": "running", "role": "replica", "xlog": {"replayed_location": 1}}`},
	"standby-503":  {503, `{"state": "running", "role": "replica", "xlog": {"replayed_location": 1}}`},
	"writable-503": {503, `{"state": "running", "role": "master", "xlog": {"location": 1}}`},
	"remote":       {503, `{"state": "running", "role": "standby_leader", "xlog": {"replayed_location": 1}}`},
	"tagged":       {503, `{"state": "running", "role": "replica", "xlog": {"replayed_location": 1}, "tags": {"noloadbalance": true}}`},
	"stopping":     {200, `{"state": "stopping", "role": "master"}`},
	"starting":     {503, `{"state": "starting", "role": "replica"}`},
	"unknown":      {200, `{"state": "unknown", "role": "master"}`},
	"stranger":     {200, `<html>`},
	"empty":        {200, `{}`},
}

func TestPatroniVerdicts(t *testing.T) {
	// With fall = 2. A "!" marks a check that is to run again soon.
	for _, story := range []struct {
		role        config.PatroniRole
		hears, want string
	}{
		{"primary", "standby-503 standby-200 leads", "other-role fail! pass"},
		{"primary", "leads4 failsafe stopping starting standby-503", "pass pass fail! fail other-role"},
		{"primary", "leads standby-200", "pass fail!"},
		{"primary", "leads silence leads", "pass pass pass"},
		{"primary", "leads silence unknown stranger leads", "pass pass check-unconfirmed check-unconfirmed pass"},
		{"primary", "leads writable-503 silence standby-503 silence", "pass check-unconfirmed check-unconfirmed other-role fail"},
		{"primary", "leads silence silence exit silence", "pass pass check-unconfirmed fail! fail"},
		{"primary", "silence writable-503 unknown empty remote", "fail fail fail fail other-role"},
		{"replica", "standby-200 standby-503 standby-503 standby-200", "pass pass fail pass"},
		{"replica", "standby-200 writable-503 remote tagged", "pass other-role other-role other-role"},
		{"replica", "standby-200 silence silence", "pass pass fail"},
		{"readable", "standby-200 leads writable-503 leads stopping", "pass pass pass pass fail"},
	} {
		check := &config.Check{Role: story.role, MaxLag: 1}
		var s state
		var got []string
		now := time.Unix(1000, 0)
		for name := range strings.FieldsSeq(story.hears) {
			err := map[string]error{"silence": errors.New("no answer"), "exit": errPostgresStopped}[name]
			if said := patroniSays[name]; err == nil {
				var a patroniAnswer
				if a, err = parsePatroni(said.status, []byte(said.body)); err == nil {
					err = judgePatroni(check, a)
				}
			}
			s = s.next(outcomeOf(check, err), 1, 2, now)
			word := cmp.Or(string(s.Code), map[bool]string{true: "pass", false: "fail"}[s.Passing])
			got = append(got, word+map[bool]string{true: "!"}[s.eager(now, time.Time{})])
		}
		if got := strings.Join(got, " "); got != story.want {
			t.Errorf("%s hears %s:\n got %s\nwant %s", story.role, story.hears, got, story.want)
		}
	}
}

func TestPatroniAsksEachServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI == "/replica?lag=4096" {
			_, _ = io.WriteString(w, patroniSays["standby-200"].body)
		}
	}))
	defer server.Close()
	spec := Spec{
		Check:  &config.Check{Kind: config.CheckPatroni, URL: &url.URL{Scheme: "http"}, Role: config.RoleReplica, MaxLag: 4096},
		Server: netip.MustParseAddrPort(server.Listener.Addr().String()),
	}
	if err := newProbe(spec, new(rootCache))(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestEagernessEnds(t *testing.T) {
	began := time.Unix(1000, 0)
	var leading state
	replica := state{}.next(outcome{code: diag.OtherRole}, 1, 1, began)
	for _, after := range []time.Duration{0, eagerFor - 1, eagerFor} {
		now := began.Add(after)
		leading = leading.next(outcome{imminent: true}, 1, 1, now)
		if want := after < eagerFor; leading.eager(now, time.Time{}) != want || replica.eager(now, began) != want {
			t.Errorf("after %v, eager is not %t", after, want)
		}
	}
	if broken := (state{}).next(outcome{}, 1, 1, began); broken.eager(began, began) {
		t.Error("a member that is no candidate is asked eagerly")
	}
}
