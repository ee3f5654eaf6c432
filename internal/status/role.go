package status

import (
	"maps"
	"slices"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/record"
)

// Role sums up a node's report in one line.
func Role(r *record.Report, etcdReachable bool) string {
	role := "standby"
	switch {
	case len(r.Serving) > 0:
		role = "holding " + api.Few(slices.Sorted(maps.Keys(r.Serving)))
	case len(r.Fit) == 0 && len(r.Unfit) > 0:
		role = "unfit: " + r.Unfit[0].Text
	}
	if !etcdReachable {
		role += "; etcd is out of reach"
	}
	return role
}
