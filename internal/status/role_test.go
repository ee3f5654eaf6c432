package status_test

import (
	"testing"

	"github.com/vipd-project/vipd/internal/elect/electtest"
	"github.com/vipd-project/vipd/internal/status"
)

func TestRole(t *testing.T) {
	c := electtest.New("a")
	c.Fail("c")
	for want, got := range map[string]string{
		"holding web":                   status.Role(c.Reports["a"], true),
		"standby; etcd is out of reach": status.Role(c.Reports["b"], false),
		"unfit: check app failing":      status.Role(c.Reports["c"], true),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
