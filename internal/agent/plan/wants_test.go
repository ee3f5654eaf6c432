package plan

import (
	"testing"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/record"
)

func TestALinkThatIsNotTriedHasNoResult(t *testing.T) {
	answered, silent := &announce.Answer{Answered: true}, &announce.Answer{}
	proven := func(h *host) { h.facts.Proven = "eth0" }
	linkless := func(h *host) { h.facts.Addresses = nil }
	for name, tc := range map[string]struct {
		a     announce.Reach
		b     func(*host)
		worse bool
	}{
		"a silent gateway, and b reaches etcd on the link": {announce.Reach{Anybody: answered, Gateway: silent}, proven, false},
		"a dead port, and b reaches etcd on the link":      {announce.Reach{Anybody: silent, Gateway: silent}, proven, true},
		"nobody answers, and b has no such link":           {announce.Reach{Anybody: silent, Gateway: silent}, linkless, false},
	} {
		p := newPair()
		p.hosts["a"].facts.Reach = map[string]announce.Reach{"eth0": tc.a}
		tc.b(p.hosts["b"])
		p.play("a+")
		reports := p.views["a"].Reports
		if order, _ := record.Compare(reports["a"], reports["b"], "web"); order > 0 != tc.worse {
			t.Errorf("%s: the order is %d", name, order)
		}
	}
}
