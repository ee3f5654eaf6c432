package plan

import (
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect/electtest"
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

// refusedHere returns a host that the provider refused, and a cluster in which it then refuses b.
func refusedHere() (*host, electtest.Cluster) {
	h, c := newHost(func(v *config.VIP) { v.Announce = []config.Method{config.AnnounceExec} }), electtest.New("a")
	failure := diag.Reason{Code: diag.ProviderAssignFailed}
	h.facts.Health = map[config.Method]announce.Health{config.AnnounceExec: {Acks: map[string]announce.Ack{"web": {Term: 1, Failure: &failure}}}}
	for _, step := range []func(*host){take, plumbed, plumbed, lose(record.Outranked)} {
		step(h)
		h.turn()
	}
	c.Seat("b", record.Outranked)
	c.Reports["b"].Unserved = []record.Unfit{{Reason: failure, VIPs: []string{"web"}}}
	return h, c
}

// refusedAfter lets d pass, assessing only when that is due, and reports whether the host still ranks as refused.
func (h *host) refusedAfter(d time.Duration, c electtest.Cluster) (refused bool) {
	for end := h.now.Add(d); h.now.Before(end); h.now = h.now.Add(time.Second) {
		if due := h.Due(); !due.IsZero() && !due.After(h.now) {
			h.turn()
		}
		refused = h.Review(h.now, c.Snapshot, record.Report{}).Own.Shortfall("web", record.WantAnnouncers) != nil
	}
	return refused
}

func TestARefusalEndsOnceAnotherNodeHasDoneBetter(t *testing.T) {
	h, c := refusedHere()
	if !h.refusedAfter(2*refusalLasts, c) {
		t.Error("it ended while the provider refuses b too")
	}
	if c.Reports["b"].Unserved = nil; h.refusedAfter(2*time.Second, c) {
		t.Error("it outlasts the provider's taking b")
	}
}

func TestANodeIsTriedAgainIfNoOtherDoesBetter(t *testing.T) {
	if h, c := refusedHere(); h.refusedAfter(5*time.Minute+time.Second, c) {
		t.Error("the VIP stays with b, and unserved")
	}
}
