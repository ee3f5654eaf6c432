package status_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/elect/electtest"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/status"
)

type cluster = electtest.Cluster

// summary gives web's state here, its holder and standby, each node's reason, and the warnings.
func summary(c cluster) string {
	vips := status.VIPs(c.Cluster)
	if len(vips) == 0 {
		return "no VIP"
	}
	v := vips[0]
	var reasons, warnings []string
	for _, candidate := range v.Candidates {
		reasons = append(reasons, string(candidate.Reason.Code))
	}
	for _, w := range status.Warnings(c.Cluster, vips) {
		warnings = append(warnings, string(w.Code))
	}
	return fmt.Sprintf("%s served=%v %s>%s %v %v", v.State, v.Served, v.Holder, v.Standby, reasons, warnings)
}

func cutOff(nodes ...string) func(cluster) {
	return func(c cluster) {
		for node, r := range c.Reports {
			if r.Ranked = true; slices.Contains(nodes, node) {
				r.Shortfalls = []record.Shortfall{{Unfit: record.Unfit{Reason: diag.Reason{Code: diag.LinkSilent}, VIPs: []string{"web"}}, Faults: 1}}
			}
		}
	}
}

func TestWhoAndWhy(t *testing.T) {
	lacksWeb := func(c cluster) { c.Known, c.Own.Fit = nil, nil }
	for _, tc := range []struct {
		name, self string
		spoil      func(cluster)
		want       string
	}{
		{"on the holder", "a", func(cluster) {}, "holding served=true a>b [first-holder standby standby] []"},
		{"on a standby", "c", func(cluster) {}, "standby served=true a>b [first-holder standby standby] []"},
		{"a failing check", "b", func(c cluster) { c.Fail("b") }, "unfit served=true a>c [first-holder check-failing standby] [check-failing]"},
		{"drained", "c", func(c cluster) { c.Drains["b"] = &record.Drain{} }, "standby served=true a>c [first-holder drained standby] []"},
		{"just restarted", "c", func(c cluster) { c.Members["b"].Life = 9 }, "standby served=true a>c [first-holder starting standby] []"},
		{"a dead holder", "b", func(c cluster) { c.Kill("a") }, "standby served=false >b [down taking-over taking-over] [node-down]"},
		{
			"no quorum", "a", func(c cluster) { c.Standings["web"] = elect.Standing{} },
			"waiting served=false a>b [no-quorum standby standby] []",
		},
		{
			"an earlier term's word", "b", func(c cluster) { c.Seats["web"].Term++ },
			"standby served=false a>b [not-answering standby standby] []",
		},
		{
			"none fit", "b", func(c cluster) { c.Fail("a", "b"); c.Kill("c"); c.Seat("", record.BecameUnfit) },
			"unfit served=false > [check-failing check-failing down] [check-failing check-failing node-down no-fit-node]",
		},
		{
			"stranded", "c", func(c cluster) { c.Seats["web"].Witnesses = []string{"b"}; c.Kill("a", "b") },
			"standby served=false >c [down down stranded] [node-down node-down stranded]",
		},
		{
			"no etcd, holder heard", "b", func(c cluster) { c.Reachable, c.Peers["a"] = false, elect.Peer{Heard: true} },
			"standby served=true a>b [first-holder standby standby] []",
		},
		{
			"no etcd, holder silent", "b", func(c cluster) { c.Reachable, c.Peers = false, nil },
			"standby served=false a>b [unheard standby standby] []",
		},
		{
			"a blocked port", "a", func(c cluster) { c.Peers["c"] = elect.Peer{Silent: true, Blocked: true} },
			"holding served=true a>b [first-holder standby standby] [peer-port-blocked]",
		},
		{
			"a newer release's seat", "b", func(c cluster) { c.Seats["web"] = &record.Seat{} },
			"standby served=false >a [unknown-format unknown-format unknown-format] [unknown-format]",
		},
		{
			"another VIP's address", "a", func(c cluster) { c.Claims[electtest.Address].VIP = "old" },
			"holding served=true a>b [first-holder standby standby] [address-claimed]",
		},
		{"a witness that does not hear the holder", "b", func(c cluster) { c.Peers = nil }, "standby served=false a>b [not-answering standby standby] []"},
		{
			"a session from before a power cut", "b", func(c cluster) { c.Seats["web"].Witnesses, c.Unseen = nil, map[record.Life]bool{1: true} },
			"standby served=false a>b [unheard standby standby] []",
		},
		{"a standby's dead port", "a", cutOff("b"), "holding served=true a>c [first-holder link-silent standby] [link-silent]"},
		{"dead ports on every standby", "a", cutOff("b", "c"), "holding served=true a> [first-holder link-silent link-silent] [link-silent link-silent]"},
		{
			"a crashed holder's session", "c", func(c cluster) {
				c.Seat("b", record.HolderSilent)
				c.Reports["a"].Serving, c.Peers = map[string]uint64{"web": 1}, map[string]elect.Peer{"b": {Heard: true}}
			},
			"standby served=true b>c [down holder-silent standby] [node-down]",
		},
		{
			"a holder that was only frozen", "c", func(c cluster) {
				c.Seat("b", record.HolderSilent)
				c.Peers = map[string]elect.Peer{"b": {Heard: true}}
			},
			"standby served=true b>a [standby holder-silent standby] []",
		},
		{"the holder's dead port", "c", cutOff("a"), "standby served=false a>b [link-silent standby standby] [link-silent]"},
		{"ports that cannot see each other", "c", cutOff("a", "b", "c"), "standby served=true a>b [first-holder standby standby] []"},
		{
			"the same, beside a third vote", "c", func(c cluster) { lacksWeb(c); cutOff("a", "b")(c) },
			"unfit served=true a>b [first-holder standby not-configured] []",
		},
		{"a third vote", "c", lacksWeb, "unfit served=true a>b [first-holder standby not-configured] []"},
		{
			"a third vote, alone", "c", func(c cluster) { lacksWeb(c); c.Kill("a", "b") },
			"unfit served=false > [down down not-configured] [node-down node-down no-fit-node]",
		},
		{"removed while a node was dead", "c", func(c cluster) { lacksWeb(c); c.Kill("a", "b"); clear(c.Claims) }, "no VIP"},
	} {
		c := electtest.New(tc.self)
		tc.spoil(c)
		if got := summary(c); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", tc.name, got, tc.want)
		}
	}
}

func TestWhyAPreferredNodeWaits(t *testing.T) {
	c := electtest.New("a")
	rules := c.Known["web"].Config
	expect := func(want string) {
		t.Helper()
		if got := status.VIPs(c.Cluster)[0].Candidates[2].Reason.Text; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	rules.Prefer = []string{"c"}
	expect("there is no preempt_after")
	rules.PreemptAfter = new(30 * time.Second)
	expect("fit for 30s")
	c.Seat("a", record.Moved)
	expect("moved by hand")
}

func TestATimeOfDeathLastsUntilTheNodeReturns(t *testing.T) {
	c := electtest.New("a")
	member := c.Members["c"]
	turn := func(change func()) time.Time {
		before, snapshot := *c.Cluster, *c.Snapshot
		before.Snapshot, snapshot.Members = &snapshot, maps.Clone(c.Members)
		c.Time = c.Time.Add(time.Minute)
		change()
		c.Died = c.Deaths(&before)
		return status.Nodes(c.Cluster)[2].LastSeen
	}
	died := turn(func() { c.Kill("c") })
	if later := turn(func() {}); died.IsZero() || !later.Equal(died) {
		t.Errorf("last seen at %v, and then at %v", died, later)
	}
	if turn(func() { c.Members["c"] = member }); len(c.Died) > 0 {
		t.Errorf("still dead: %v", c.Died)
	}
}

func TestHistoryGoesByRevisionNotByClock(t *testing.T) {
	c := electtest.New("a")
	move := func(vip string, revision int64) *record.Move {
		return &record.Move{Stored: record.Stored{Revision: revision}, VIP: vip, Why: record.Why{At: c.Time.Add(-time.Duration(revision))}}
	}
	c.History = map[string][]*record.Move{"db": {move("db", 2)}, "web": {move("web", 1), move("web", 3)}}
	for vip, want := range map[string][]string{"": {"web", "db", "web"}, "db": {"db"}} {
		var got []string
		for _, e := range status.Events(c.Cluster, vip) {
			got = append(got, e.VIP)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", vip, got, want)
		}
	}
}

func TestWhyLooksPastAVacancy(t *testing.T) {
	c := electtest.New("a")
	c.Seat("", record.BecameUnfit)
	c.Seat("b", record.Vacant)
	c.History = map[string][]*record.Move{"web": {
		{Why: record.Why{From: "a", Cause: record.BecameUnfit, Detail: "check primary failing"}},
		{Why: c.Seats["web"].Why, To: "b"},
	}}
	v := status.VIPs(c.Cluster)[0]
	holder := v.Candidates[1].Reason
	got := []string{v.Cause, v.From, v.CauseText, string(holder.Code), holder.Text}
	if want := []string{api.CauseVacant, "a", "on a, check primary failing", "vacant", "holds it because a became unfit"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhyTellsOfPoorHolders(t *testing.T) {
	for _, tc := range []struct {
		failing []string
		node    int
		want    string
	}{
		{[]string{"a", "b", "c"}, 0, "; a is a poor holder: no app"},
		{[]string{"a", "b", "c"}, 2, "; c is a poor holder: no app"},
		{[]string{"b", "c"}, 1, "fit, but only as a last resort: no app"},
		{[]string{"c"}, 2, "fit, but passed over: no app"},
	} {
		c := electtest.New("a")
		cutOff(tc.failing...)(c)
		for _, node := range tc.failing {
			s := &c.Reports[node].Shortfalls[0]
			s.Place, s.Text = record.WantAnnouncers, "no app"
		}
		if got := status.VIPs(c.Cluster)[0].Candidates[tc.node].Reason.Text; !strings.HasSuffix(got, tc.want) {
			t.Errorf("with %v failing: got %q, want %q", tc.failing, got, tc.want)
		}
	}
}
