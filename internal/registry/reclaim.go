package registry

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/store"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

var errOutdated = errors.New("the cluster changed meanwhile")

// reclaim deletes bindings that were orphans at a revision, unless a node has
// joined or changed its file since. It returns the pool addresses that it freed.
func (r *Registry) reclaim(ctx context.Context, orphans []orphan, revision int64, why string) (freed []netip.Addr, err error) {
	for batch := range slices.Chunk(orphans, batchSize) {
		c := change{compares: []clientv3.Cmp{
			clientv3.Compare(clientv3.CreateRevision(r.key(record.MemberPrefix, "")), "<", revision+1).WithPrefix(),
			r.unchangedSince(record.ReportPrefix, revision), r.unchangedSince(record.AmendmentPrefix, revision),
		}}
		for _, o := range batch {
			key := r.key(record.BindingPrefix, o.vip)
			c.compares = append(c.compares, clientv3.Compare(clientv3.ModRevision(key), "=", o.revision))
			c.ops = append(c.ops, clientv3.OpDelete(key, clientv3.WithPrevKV()))
		}
		reply, err := r.store.Client().Txn(ctx).If(c.compares...).Then(c.ops...).Commit()
		switch {
		case err == nil && !reply.Succeeded, store.MayHaveHappened(err):
			return freed, errOutdated
		case err != nil:
			return freed, r.store.Explain(err)
		}
		for i, o := range batch {
			old := record.Read[record.Binding](record.Entry{Value: reply.Responses[i].GetResponseDeleteRange().PrevKvs[0].Value})
			addresses := addressesOf(&config.VIP{}, *old)
			r.log.Info("reclaimed", "vip", o.vip, "addresses", addresses, "why", why)
			if old.Source == record.FromPool {
				freed = append(freed, addresses...)
			}
		}
	}
	return freed, nil
}

// Forget reclaims at once the addresses of those of a dead node's VIPs that no
// live node can hold, and then deletes the node's own records. vips are all that
// the node had, as its report lists them. Interrupted, it can be run again.
func (r *Registry) Forget(ctx context.Context, node string, vips []string) (api.Forgotten, error) {
	forgotten := api.Forgotten{Node: node}
	dead := clientv3.Compare(clientv3.CreateRevision(r.key(record.MemberPrefix, node)), "=", 0)
	// ifDead commits ops unless the node has a session.
	ifDead := func(ops ...clientv3.Op) error {
		reply, err := r.store.Client().Txn(ctx).If(dead).Then(ops...).Commit()
		switch {
		case err == nil && !reply.Succeeded:
			return fmt.Errorf("%s is alive: stop vipd there first", node)
		case store.MayHaveHappened(err):
			return errOutdated
		}
		return r.store.Explain(err)
	}
	attempt := func() error {
		r.mu.Lock()
		orphans, revision := among(r.view.orphans(r.config(), r.cluster.Holdable), vips), r.view.revision
		r.mu.Unlock()
		if err := ifDead(clientv3.OpGet(r.key(record.MemberPrefix, node))); err != nil {
			return err
		}
		freed, err := r.reclaim(ctx, orphans, revision, "node "+node+" was forgotten")
		if forgotten.Reclaimed = append(forgotten.Reclaimed, freed...); err != nil {
			return err
		}
		// The report goes last, because a second try needs it to find the VIPs.
		return ifDead(clientv3.OpDelete(r.key(record.DrainPrefix, node)), clientv3.OpDelete(r.key(record.ReportPrefix, node)),
			clientv3.OpDelete(r.key(record.AmendmentsOf(node), ""), clientv3.WithPrefix()))
	}
	for {
		err := attempt()
		if !errors.Is(err, errOutdated) {
			slices.SortFunc(forgotten.Reclaimed, netip.Addr.Compare)
			return forgotten, err
		}
		wake.Sleep(ctx, 50*time.Millisecond) // for the view to catch up
	}
}
