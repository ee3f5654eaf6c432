package driver

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/store"
)

// liveEtcd is the Etcd behind a Store.
type liveEtcd struct {
	store   *store.Store
	ttl     time.Duration
	log     *slog.Logger
	session atomic.Pointer[concurrency.Session]
	lost    chan int64 // a lease that etcd says is gone
}

// NewEtcd returns the Etcd behind a Store, with sessions of that ttl.
func NewEtcd(s *store.Store, ttl time.Duration, log *slog.Logger) Etcd {
	return &liveEtcd{store: s, ttl: ttl, log: log, lost: make(chan int64, 1)}
}

func (e *liveEtcd) Follow(ctx context.Context, deliver func(record.Update)) {
	var reports record.Joiner
	e.store.Follow(ctx, e.store.Prefix(), func(u record.Update) { deliver(reports.Join(u)) })
}

func (e *liveEtcd) Read(ctx context.Context) (elect.ReadResult, error) {
	prefix := e.store.Prefix() + record.SeatPrefix
	resp, err := e.store.Client().Get(ctx, prefix, clientv3.WithLastRev()...)
	if err != nil {
		return elect.ReadResult{}, err
	}
	result := elect.ReadResult{Cluster: resp.Header.ClusterId, RaftTerm: resp.Header.RaftTerm, Revision: resp.Header.Revision}
	for _, kv := range resp.Kvs {
		result.Seat, result.SeatRevision, result.SeatValue = strings.TrimPrefix(string(kv.Key), prefix), kv.ModRevision, string(kv.Value)
	}
	return result, nil
}

func (e *liveEtcd) Commit(ctx context.Context, writes []elect.Write) []elect.Outcome {
	nested := make([]clientv3.Op, len(writes))
	for i, w := range writes {
		nested[i] = transaction(e.store.Prefix(), w)
	}
	op := nested[0]
	if len(writes) > 1 {
		op = clientv3.OpTxn(nil, nested, nil)
	}
	resp, err := e.store.Client().Do(ctx, op)
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		select {
		case e.lost <- writes[0].Ops[0].Lease:
		default:
		}
	}
	outcomes := make([]elect.Outcome, len(writes))
	for i := range writes {
		if err != nil {
			outcomes[i] = elect.Unknown
		} else if txn := resp.Txn(); !txn.Succeeded || len(writes) > 1 && !txn.Responses[i].GetResponseTxn().GetSucceeded() {
			outcomes[i] = elect.Refused
		}
	}
	return outcomes
}

func transaction(prefix string, w elect.Write) clientv3.Op {
	compares := make([]clientv3.Cmp, len(w.If))
	for i, c := range w.If {
		if c.Value != "" {
			compares[i] = clientv3.Compare(clientv3.Value(prefix+c.Key), "=", c.Value)
		} else {
			compares[i] = clientv3.Compare(clientv3.ModRevision(prefix+c.Key), "=", c.Revision)
		}
	}
	ops := make([]clientv3.Op, len(w.Ops))
	for i, op := range w.Ops {
		switch {
		case op.Prefix:
			ops[i] = clientv3.OpDelete(prefix+op.Key, clientv3.WithPrefix())
		case op.Value == nil:
			ops[i] = clientv3.OpDelete(prefix + op.Key)
		default:
			ops[i] = clientv3.OpPut(prefix+op.Key, string(op.Value), clientv3.WithLease(clientv3.LeaseID(op.Lease)))
		}
	}
	return clientv3.OpTxn(compares, ops, nil)
}
