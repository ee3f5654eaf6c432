package driver

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// follow feeds the Machine the one list-then-watch, and starts it again when asked.
func (d *Driver) follow(ctx context.Context) {
	for ctx.Err() == nil {
		watch, cancel := context.WithCancel(ctx)
		d.requests.Go(func() {
			defer cancel()
			select {
			case <-d.relist:
			case <-watch.Done():
			}
		})
		d.opts.Store.Follow(watch, d.opts.Store.Prefix(), d.observe)
		<-watch.Done()
	}
}

func (d *Driver) observe(u record.Update) {
	d.post(func(m *elect.Machine, now clock.Instant) {
		m.Observe(now, u)
		d.observed = append(d.observed, u)
	})
}

// request runs one call to etcd on a goroutine of its own, for a ttl at most.
func (d *Driver) request(call func(context.Context)) {
	ctx, cancel := context.WithTimeout(d.ctx, d.opts.Identity.TTL)
	d.requests.Go(func() {
		defer cancel()
		call(ctx)
	})
}

func (d *Driver) read(r elect.Read) {
	d.request(func(ctx context.Context) {
		prefix := d.opts.Store.Prefix() + record.SeatPrefix
		resp, err := d.opts.Store.Client().Get(ctx, prefix, append(clientv3.WithLastRev(), clientv3.WithKeysOnly())...)
		if err != nil {
			return
		}
		result := elect.ReadResult{Cluster: resp.Header.ClusterId, RaftTerm: resp.Header.RaftTerm, Revision: resp.Header.Revision}
		for _, kv := range resp.Kvs {
			result.Seat, result.SeatRevision = strings.TrimPrefix(string(kv.Key), prefix), kv.ModRevision
		}
		d.post(func(m *elect.Machine, now clock.Instant) { m.ReadDone(now, r, result) })
	})
}

// etcd allows 128 operations, counting a transaction's nested ones and the largest of their own.
const batchLimit = 64

// write sends transactions. Those about different VIPs share a commit, which is
// what lets a node take over hundreds at once.
func (d *Driver) write(writes []elect.Write) {
	var shared []elect.Write
	for _, w := range writes {
		if mayShare(w) {
			shared = append(shared, w)
		} else {
			d.commit([]elect.Write{w})
		}
	}
	for batch := range slices.Chunk(shared, batchLimit) {
		d.commit(batch)
	}
}

// mayShare reports that no other write can name the keys that w changes. etcd
// makes all of a commit's comparisons before any of its changes.
func mayShare(w elect.Write) bool {
	return len(w.Ops) <= batchLimit && !slices.ContainsFunc(w.Ops, func(op elect.Op) bool {
		return op.Lease != 0 || strings.HasPrefix(op.Key, record.ClaimPrefix)
	})
}

func (d *Driver) commit(batch []elect.Write) {
	d.request(func(ctx context.Context) {
		nested := make([]clientv3.Op, len(batch))
		for i, w := range batch {
			nested[i] = transaction(d.opts.Store.Prefix(), w)
		}
		op := nested[0]
		if len(batch) > 1 {
			op = clientv3.OpTxn(nil, nested, nil)
		}
		resp, err := d.opts.Store.Client().Do(ctx, op)
		if errors.Is(err, rpctypes.ErrLeaseNotFound) {
			signal(d.lost, batch[0].Ops[0].Lease)
		}
		d.post(func(m *elect.Machine, now clock.Instant) {
			for i, w := range batch {
				outcome := elect.Committed
				if err != nil {
					outcome = elect.Unknown
				} else if txn := resp.Txn(); !txn.Succeeded || len(batch) > 1 && !txn.Responses[i].GetResponseTxn().GetSucceeded() {
					outcome = elect.Refused
				}
				m.WriteDone(now, w.Ticket, outcome)
			}
		})
	})
}

func transaction(prefix string, w elect.Write) clientv3.Op {
	compares := make([]clientv3.Cmp, len(w.If))
	for i, c := range w.If {
		compares[i] = clientv3.Compare(clientv3.ModRevision(prefix+c.Key), "=", c.Revision)
	}
	ops := make([]clientv3.Op, len(w.Ops))
	for i, op := range w.Ops {
		if op.Value == nil {
			ops[i] = clientv3.OpDelete(prefix + op.Key)
		} else {
			ops[i] = clientv3.OpPut(prefix+op.Key, string(op.Value), clientv3.WithLease(clientv3.LeaseID(op.Lease)))
		}
	}
	return clientv3.OpTxn(compares, ops, nil)
}
