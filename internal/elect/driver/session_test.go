package driver

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/store/storetest"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

// These tests pin what queueOnly relies on in concurrency.Election.Campaign.

// queue is web's campaign on a real etcd, with a stock client's campaign in the lead and a session of ours.
type queue struct {
	t      *testing.T
	client *clientv3.Client
	prefix string
	etcd   *liveEtcd
	lease  int64

	calls     []string // that the library has made on our session's client
	committed func()   // is called after each of its transactions
}

func newQueue(t *testing.T) *queue {
	s := storetest.New(t)
	q := &queue{t: t, client: s.Client(), prefix: s.Prefix() + record.CampaignPrefix + "web", committed: func() {}}
	first, err := concurrency.NewSession(q.client, concurrency.WithTTL(int(long.Seconds())))
	testkit.Must(t, err)
	testkit.Must(t, concurrency.NewElection(first, q.prefix).Campaign(t.Context(), "first"))

	q.etcd = NewEtcd(s, long, slog.New(slog.DiscardHandler)).(*liveEtcd)
	leased := make(chan int64, 1)
	background(t, func(ctx context.Context) { q.etcd.KeepSession(ctx, func(lease int64) { leased <- lease }) })
	q.lease = <-leased
	ours := q.etcd.session.Load().Client()
	ours.KV, ours.Watcher = spyKV{ours.KV, q}, spyWatcher{q.client.Watcher, q}
	return q
}

type spyKV struct {
	clientv3.KV
	q *queue
}

func (s spyKV) Get(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	s.q.calls = append(s.q.calls, "read")
	return s.KV.Get(ctx, key, opts...)
}

func (s spyKV) Txn(ctx context.Context) clientv3.Txn { return spyTxn{s.KV.Txn(ctx), s.q} }

type spyTxn struct {
	clientv3.Txn
	q *queue
}

func (s spyTxn) If(cs ...clientv3.Cmp) clientv3.Txn   { return spyTxn{s.Txn.If(cs...), s.q} }
func (s spyTxn) Then(ops ...clientv3.Op) clientv3.Txn { return spyTxn{s.Txn.Then(ops...), s.q} }
func (s spyTxn) Else(ops ...clientv3.Op) clientv3.Txn { return spyTxn{s.Txn.Else(ops...), s.q} }

func (s spyTxn) Commit() (*clientv3.TxnResponse, error) {
	defer s.q.committed()
	s.q.calls = append(s.q.calls, "transaction")
	return s.Txn.Commit()
}

type spyWatcher struct {
	clientv3.Watcher
	q *queue
}

func (s spyWatcher) Watch(ctx context.Context, key string, opts ...clientv3.OpOption) clientv3.WatchChan {
	s.q.calls = append(s.q.calls, "watch")
	return s.Watcher.Watch(ctx, key, opts...)
}

// campaign returns our key, which must then be the second in the queue, on our lease and with that value.
func (q *queue) campaign(ctx context.Context, value string) *mvccpb.KeyValue {
	q.t.Helper()
	q.calls = nil
	ctx, cancel := context.WithTimeout(ctx, testkit.Limit)
	defer cancel()
	testkit.Must(q.t, q.etcd.Campaign(ctx, elect.Enqueue{VIP: "web", Value: []byte(value), Lease: q.lease}))
	resp, err := q.client.Get(q.t.Context(), q.prefix+"/", clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
	testkit.Must(q.t, err)
	if len(resp.Kvs) != 2 {
		q.t.Fatalf("the queue is %v", resp.Kvs)
	}
	own := resp.Kvs[1]
	if string(own.Key) != fmt.Sprintf("%s/%x", q.prefix, q.lease) || own.Lease != q.lease || string(own.Value) != value {
		q.t.Fatalf("with the lease %x and the value %q, it wrote %v", q.lease, value, own)
	}
	return own
}

func (q *queue) expectCalls(want ...string) {
	q.t.Helper()
	if !slices.Equal(q.calls, want) {
		q.t.Errorf("the library's calls were %q, want %q", q.calls, want)
	}
}

func TestCampaignWritesItsKeyAndStopsAtItsFirstRead(t *testing.T) {
	q := newQueue(t)
	q.campaign(t.Context(), "ours")
	q.expectCalls("transaction", "read")
}

func TestARepeatedCampaignKeepsItsPlace(t *testing.T) {
	q := newQueue(t)
	first := q.campaign(t.Context(), "ours")
	if again := q.campaign(t.Context(), "ours"); again.ModRevision != first.ModRevision {
		t.Errorf("%v was written again as %v", first, again)
	}
	q.expectCalls("transaction", "read")

	// A new life can begin on the same session.
	if renamed := q.campaign(t.Context(), "a new life's"); renamed.CreateRevision != first.CreateRevision {
		t.Errorf("%v was replaced by %v", first, renamed)
	}
	q.expectCalls("transaction", "transaction", "read")
}

func TestACampaignWhoseTimeRunsOutAfterItsWriteStaysQueued(t *testing.T) {
	q := newQueue(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	q.committed = cancel
	q.campaign(ctx, "ours")
}
