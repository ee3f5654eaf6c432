package registry

import (
	"context"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/store"
)

// batchSize keeps a transaction within etcd's default of 128 operations and as
// many comparisons, at two for each VIP.
const batchSize = 50

// A change is one transaction.
type change struct {
	compares []clientv3.Cmp
	ops      []clientv3.Op
}

func (r *Registry) key(prefix, name string) string { return r.store.Prefix() + prefix + name }

// unchangedSince holds if no key under a prefix was written after a revision.
func (r *Registry) unchangedSince(prefix string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(r.key(prefix, "")), "<", revision+1).WithPrefix()
}

// transact reads the records afresh, lets plan decide, and commits that if no
// VIP or binding was written meanwhile; otherwise it starts again. It ends when
// a change is committed or plan has nothing to do.
//
// Checking whole prefixes takes the writers in turn, so that no two hand out the
// same address, and needs no record for an address that is free. doubt tells
// plan that an earlier try may have been committed unacknowledged.
func (r *Registry) transact(ctx context.Context, plan func(v *view, doubt bool) (change, error)) error {
	for doubt := false; ; {
		v, err := r.read(ctx)
		if err != nil {
			return err
		}
		c, err := plan(v, doubt)
		if err != nil || len(c.ops) == 0 {
			return err
		}
		c.compares = append(c.compares, r.unchangedSince(record.VIPPrefix, v.revision), r.unchangedSince(record.BindingPrefix, v.revision))
		reply, err := r.store.Client().Txn(ctx).If(c.compares...).Then(c.ops...).Commit()
		switch {
		case err == nil && reply.Succeeded:
			return nil
		case err == nil:
		case store.MayHaveHappened(err):
			doubt = true
		default:
			return r.store.Explain(err)
		}
	}
}

// list returns the records under some prefixes as they are now, which the followed ones may not be.
func (r *Registry) list(ctx context.Context, prefixes ...string) (record.Update, error) {
	var gets []clientv3.Op
	for _, prefix := range prefixes {
		gets = append(gets, clientv3.OpGet(r.key(prefix, ""), clientv3.WithPrefix()))
	}
	reply, err := r.store.Client().Txn(ctx).Then(gets...).Commit()
	if err != nil {
		return record.Update{}, r.store.Explain(err)
	}
	u := record.Update{Snapshot: true, Revision: reply.Header.Revision}
	for _, response := range reply.Responses {
		for _, kv := range response.GetResponseRange().Kvs {
			u.Entries = append(u.Entries, record.Entry{
				Key: strings.TrimPrefix(string(kv.Key), r.store.Prefix()), Value: kv.Value, Modified: kv.ModRevision, Lease: kv.Lease,
			})
		}
	}
	return u, nil
}

// read returns a fresh view.
func (r *Registry) read(ctx context.Context) (*view, error) {
	u, err := r.list(ctx, record.VIPPrefix, record.BindingPrefix, record.ClaimPrefix)
	v := newView()
	v.apply(u)
	return v, err
}
