package driver

import (
	"context"
	"errors"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

const regrantAfter = 200 * time.Millisecond

// errQueued ends a Campaign once its key is in the queue.
var errQueued = errors.New("queued")

// queueOnly makes Election.Campaign return where it would begin to wait its turn.
// That wait proves nothing (it also ends for a waiter whose key is gone) and costs
// a watch for each VIP. The Machine follows the queue from the one watch instead.
type queueOnly struct{ clientv3.KV }

func (queueOnly) Get(context.Context, string, ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return nil, errQueued
}

// KeepSession keeps the node's one lease, which its member record and campaigns hang on.
// The store carries a lease through an outage, so one ends only when etcd says that it is gone.
func (e *liveEtcd) KeepSession(ctx context.Context, leased func(int64)) {
	client := clientv3.NewCtxClient(ctx)
	_ = client.Close() // ends the context in which a Campaign that has timed out would resign
	client.KV, client.Lease = queueOnly{e.store.Client().KV}, e.store.Client().Lease
	for ctx.Err() == nil {
		s, err := e.openSession(ctx, client)
		if err != nil {
			wake.Sleep(ctx, regrantAfter)
			continue
		}
		e.session.Store(s)
		leased(int64(s.Lease()))
		for gone := false; !gone; {
			select {
			case <-s.Done():
				gone = true
			case lease := <-e.lost:
				gone = lease == int64(s.Lease())
			}
		}
		s.Orphan()
		if ctx.Err() == nil {
			e.log.Warn("lost the etcd session", "why", "its lease expired or was revoked")
		}
	}
}

func (e *liveEtcd) openSession(ctx context.Context, client *clientv3.Client) (*concurrency.Session, error) {
	grant, cancel := context.WithTimeout(ctx, e.ttl/2)
	defer cancel()
	lease, err := client.Grant(grant, int64(math.Ceil(e.ttl.Seconds())))
	if err != nil {
		return nil, err
	}
	return concurrency.NewSession(client, concurrency.WithLease(lease.ID), concurrency.WithContext(ctx))
}

func (e *liveEtcd) Renew(on bool) { e.store.SuspendRenewals(!on) }

func (e *liveEtcd) EndSession() {
	if s := e.session.Load(); s != nil && e.store.Reachable() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, _ = e.store.Client().Revoke(ctx, s.Lease()) // it lapses anyway
	}
}

func (e *liveEtcd) Campaign(ctx context.Context, q elect.Enqueue) error {
	s := e.session.Load()
	if int64(s.Lease()) != q.Lease {
		return rpctypes.ErrLeaseNotFound
	}
	if err := concurrency.NewElection(s, e.store.Prefix()+record.CampaignPrefix+q.VIP).Campaign(ctx, string(q.Value)); !errors.Is(err, errQueued) {
		return err
	}
	return nil
}
