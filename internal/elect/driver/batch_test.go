package driver

import (
	"fmt"
	"slices"
	"testing"

	"github.com/vipd-project/vipd/internal/elect"
)

// swap compares and changes the keys, and compares one more.
func swap(compared string, keys ...string) elect.Write {
	w := elect.Write{If: []elect.Compare{{Key: compared}}}
	for _, key := range keys {
		w.If, w.Ops = append(w.If, elect.Compare{Key: key}), append(w.Ops, elect.Op{Key: key})
	}
	return w
}

func TestOnlyWritesThatCannotAffectEachOtherShareACommit(t *testing.T) {
	var many []elect.Write
	for i := range 150 {
		many = append(many, swap("member/lb1", fmt.Sprint("seat/v", i), fmt.Sprint("claim/192.0.2.", i)))
	}
	for name, c := range map[string]struct {
		writes []elect.Write
		sizes  []int
	}{
		"claims on different addresses":   {many, []int{64, 64, 22}},
		"claims on one address":           {[]elect.Write{swap("m", "seat/a", "claim/x"), swap("m", "seat/b", "claim/x")}, []int{1, 1}},
		"a seat taken, then found vacant": {[]elect.Write{swap("m", "seat/a"), swap("seat/a", "seat/b")}, []int{1, 1}},
		"a seat found vacant, then taken": {[]elect.Write{swap("seat/a", "seat/b"), swap("m", "seat/a")}, []int{1, 1}},
		"a lease":                         {[]elect.Write{many[0], {Ops: []elect.Op{{Key: "k", Lease: 1}}}, many[1]}, []int{1, 2}},
		"a prefix":                        {[]elect.Write{many[0], {Ops: []elect.Op{{Key: "k", Prefix: true}}}}, []int{1, 1}},
		"too many comparisons":            {[]elect.Write{many[0], {If: make([]elect.Compare, batchLimit+1)}}, []int{1, 1}},
	} {
		var sizes []int
		for _, b := range batches(c.writes) {
			sizes = append(sizes, len(b))
		}
		if !slices.Equal(sizes, c.sizes) {
			t.Errorf("%s: commits of %v writes, want %v", name, sizes, c.sizes)
		}
	}
}
