package plan

import (
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect/electtest"
	"github.com/vipd-project/vipd/internal/record"
)

func TestWhoRenewsANameOrALease(t *testing.T) {
	type cluster = electtest.Cluster
	without := func(d time.Duration) func(cluster) {
		return func(c cluster) {
			c.Seat("", record.Vacant)
			c.Known["web"].Addresses, c.Known["web"].Unfit = nil, &diag.Reason{Since: c.Time.Add(-d)}
		}
	}
	for name, story := range map[string]struct {
		change func(cluster)
		want   string
	}{
		"the holder":                     {func(c cluster) { c.Seat("c", record.Moved) }, "c"},
		"the first, even if unfit":       {func(c cluster) { c.Seat("", record.Vacant); c.Fail("a") }, "a"},
		"the first during its turn":      {without(firstTurn - time.Second), "a"},
		"all after it":                   {without(firstTurn), "abc"},
		"not one without the VIP":        {func(c cluster) { c.Seat("", record.Vacant); c.Reports["a"].Fit = nil }, "b"},
		"none before etcd is read":       {func(c cluster) { c.Listed = false }, ""},
		"none where addresses are fixed": {func(c cluster) { c.Known["web"].Config.Resolve = "" }, ""},
	} {
		var got string
		for _, node := range []string{"a", "b", "c"} {
			c := electtest.New(node)
			c.Known["web"].Config.Resolve = "api.example"
			if story.change(c); renewing(c.Cluster)["web"] {
				got += node
			}
		}
		if got != story.want {
			t.Errorf("%s: got %q, want %q", name, got, story.want)
		}
	}
}
