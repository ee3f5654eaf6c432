package e2e

import (
	"strings"
	"testing"
)

func TestWantAndOnConflictAtRunTime(t *testing.T) {
	t.Parallel()
	c := calmCluster(t, 1, "[check.a]\nlink = \"eth0\"\n[check.z]\nlink = \"lo\"\n")
	c.Up()
	n := c.Nodes[0]
	const add = "vip add shop --address 192.0.2.100 "
	expectCtl(t, n, 1, add+"--want b", "there is no [check.b]")
	expectCtl(t, n, 1, add+"--want a --require a", "a is in require too")
	expectCtl(t, n, 1, add+"--on-conflict tkae", `did you mean "take"?`)
	expectCtl(t, n, 1, add+"--anycast --announce route --want a", "want needs a single holder")

	expectCtl(t, n, 0, add+"--want Z --want a --on-conflict Take")
	c.Settle("shop")
	stored := c.Etcd.MustCtl("get", "/vipd/default/vip/shop")
	for _, want := range []string{`want = [\"z\", \"a\"]`, `on_conflict = \"take\"`} {
		if !strings.Contains(stored, want) {
			t.Errorf("no %s in %s", want, stored)
		}
	}
}
