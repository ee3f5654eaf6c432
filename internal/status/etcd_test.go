package status

import (
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
)

func TestForceIsAdvisedOnlyWhereAMajorityMayBeLost(t *testing.T) {
	never, once := time.Time{}, time.Unix(1, 0)
	for _, c := range []struct {
		contact time.Time
		access  Access
		want    string
	}{
		{never, Access{Starting: true}, "only just started"},
		{never, Access{Forming: true}, "start vipd on every node"},
		{once, Access{LockedOut: true}, "correct etcd.username"},
		{never, Access{}, "--force"},
		{once, Access{Starting: true, Forming: true}, "--force"},
	} {
		fix := EtcdWarnings(api.Etcd{Mode: api.EtcdEmbedded, LastContact: c.contact}, c.access)[0].Fix
		if !strings.Contains(fix, c.want) || strings.Contains(fix, "--force") != (c.want == "--force") {
			t.Errorf("%+v, with the last contact at %v: %s", c.access, c.contact, fix)
		}
	}
}
