package plan

import (
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/elect/electtest"
	"github.com/vipd-project/vipd/internal/record"
)

// pair is the holder a and the standby b, which want one check and share their reports at once.
type pair struct {
	now   time.Time
	hosts map[string]*host
	views map[string]electtest.Cluster
}

func newPair() *pair {
	p := &pair{time.Unix(1000, 0), map[string]*host{}, map[string]electtest.Cluster{}}
	for _, node := range []string{"a", "b"} {
		h := newHost(func(v *config.VIP) { v.Want = []string{"app"} })
		h.facts.Config.Node, h.facts.Checks = node, map[string]Check{}
		p.hosts[node], p.views[node] = h, electtest.New(node)
		p.views[node].Kill("c")
	}
	p.play("a+ b+")
	return p
}

// play takes events such as "a+": a run of a's check, with its outcome. + and - are
// verdicts, and ? is an outcome against the verdict, which rise or fall has yet to turn.
// It reports whether a ever yields.
func (p *pair) play(events string) (yields bool) {
	for event := range strings.FieldsSeq(events) {
		p.now = p.now.Add(time.Second)
		if event[1] != '?' {
			p.hosts[event[:1]].facts.Checks["app"] = Check{Known: true, Passing: event[1] == '+', AsOf: p.now, Reason: p.now.String()}
		}
		for range 3 {
			for _, node := range []string{"a", "b"} {
				p.now = p.now.Add(time.Millisecond)
				h := p.hosts[node]
				h.Assess(p.now, h.facts)
				own := h.Review(p.now, p.views[node].Snapshot, record.Report{Life: p.views[node].Life}).Own
				for _, view := range p.views {
					view.Reports[node] = own
				}
				yields = yields || len(h.vips["web"].Yield) > 0
			}
		}
	}
	return yields
}

func TestAHolderYieldsOnlyOnFreshResultsFromBoth(t *testing.T) {
	for name, tc := range map[string]struct {
		events string
		yields bool
	}{
		"its own fault":                                     {"a- b+ a-", true},
		"the other has not looked again":                    {"a- a- a-", false},
		"it has not looked again itself":                    {"a- b+ b+", false},
		"a shared fault that the other notices later":       {"a- b? a- b? a- b- a- b- a-", false},
		"a shared fault whose end the other notices first":  {"a- b- a- b+ a? b+ a+", false},
		"a shared fault that ends before the other notices": {"a- a- b+ a? a+", false},
		"a shared fault that ends only for the other":       {"a- b- a- b+ b+ a-", true},
		"an answer about an earlier fault is no use":        {"a- b+ a+ a- a-", false},
		"the other's fault":                                 {"b- a+ b- a+", false},
	} {
		if got := newPair().play(tc.events); got != tc.yields {
			t.Errorf("%s (%s): yields is %t", name, tc.events, got)
		}
	}
}

func TestAContestHurriesTheChecksAndEnds(t *testing.T) {
	p := newPair()
	p.play("a-")
	b := p.hosts["b"]
	if doubt := b.Assess(p.now, b.facts).Doubt; !doubt.After(b.facts.Checks["app"].AsOf) || !b.Due().Equal(p.now.Add(contestPoll)) {
		t.Errorf("b doubts what is older than %v, and is due at %v", doubt, b.Due())
	}
	p.play("a+")
	if a, b := p.views["a"].Reports["a"], p.views["a"].Reports["b"]; a.Question != 0 || len(a.Shortfalls) != len(b.Shortfalls) || b.Answers != nil {
		t.Errorf("the reports are %+v and %+v", a.Ranking, b.Ranking)
	}
}
