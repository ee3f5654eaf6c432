package driver

import (
	"slices"

	"github.com/vipd-project/vipd/internal/elect"
)

// etcd allows 128 operations, counting a transaction's nested ones and the largest of their own.
const batchLimit = 64

// batches sorts writes into commits. etcd makes all of a commit's comparisons before any
// of its changes, so no write in one may change a key that another names.
func batches(writes []elect.Write) (all [][]elect.Write) {
	var open batch
	for _, w := range writes {
		if !mayShare(w) || open.clashes(w) {
			all = append(all, []elect.Write{w})
		} else if open.add(w); len(open.writes) == batchLimit {
			all, open = append(all, open.writes), batch{}
		}
	}
	if len(open.writes) > 0 {
		all = append(all, open.writes)
	}
	return all
}

// mayShare reports that w is small, names each of its keys, and has no lease, whose loss would fail the whole commit.
func mayShare(w elect.Write) bool {
	return max(len(w.If), len(w.Ops)) <= batchLimit && !slices.ContainsFunc(w.Ops, func(op elect.Op) bool { return op.Lease != 0 || op.Prefix })
}

type batch struct {
	writes  []elect.Write
	changes map[string]bool // for each key that they name, whether one changes it
}

func (b *batch) clashes(w elect.Write) bool {
	return slices.ContainsFunc(w.If, func(c elect.Compare) bool { return b.changes[c.Key] }) ||
		slices.ContainsFunc(w.Ops, func(op elect.Op) bool { _, named := b.changes[op.Key]; return named })
}

func (b *batch) add(w elect.Write) {
	if b.writes = append(b.writes, w); b.changes == nil {
		b.changes = map[string]bool{}
	}
	for _, c := range w.If {
		b.changes[c.Key] = false
	}
	for _, op := range w.Ops {
		b.changes[op.Key] = true
	}
}
