package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

const pageSize = 4096

// Follow delivers a snapshot of the keys under prefix, and then every change to
// them: in whole revisions, in order, each once. When it cannot be sure of
// carrying on from where it was, it delivers another snapshot. It is silent
// while etcd is away, calls deliver on the caller's goroutine, and returns when
// ctx ends or the Store stops.
func (s *Store) Follow(ctx context.Context, prefix string, deliver func(record.Update)) {
	s.follow(ctx, span{prefix, clientv3.GetPrefixRangeEnd(prefix)}, deliver)
}

// FollowKey is Follow for exactly one key, which may lie outside Prefix. It
// calls seen with the first state and with every later one.
func (s *Store) FollowKey(ctx context.Context, key string, seen func(value []byte, exists bool)) {
	s.follow(ctx, span{key: key}, func(u record.Update) {
		if len(u.Entries) == 0 {
			seen(nil, false)
		}
		for _, r := range u.Entries {
			seen(r.Value, !r.Deleted)
		}
	})
}

// A span is the keys from key up to end, or key alone.
type span struct {
	key, end string
}

func (sp span) record(kv *mvccpb.KeyValue, deleted bool) record.Entry {
	return record.Entry{
		Key: strings.TrimPrefix(string(kv.Key), sp.key), Value: kv.Value,
		Created: kv.CreateRevision, Modified: kv.ModRevision, Lease: kv.Lease, Deleted: deleted,
	}
}

func (s *Store) follow(ctx context.Context, keys span, deliver func(record.Update)) {
	defer s.noteRefusal(keys, nil)
	for pause := time.Duration(0); wake.Sleep(ctx, pause); {
		began := time.Now()
		snapshot, trusted, err := s.router.list(ctx, keys)
		if err == nil {
			s.noteRefusal(keys, nil)
			err = newWatch(s.router, keys, snapshot, trusted).run(ctx, snapshot, deliver)
		}
		pause = retryPause - time.Since(began)
		switch {
		case ctx.Err() != nil, errors.Is(err, errStopped):
			return
		case errors.Is(err, errListAgain), isOutage(err):
			s.opts.Log.Debug("listing etcd again", "keys", keys.key, "why", err)
		default:
			s.noteRefusal(keys, err)
			pause = refusedPause
		}
	}
}

func (s *Store) noteRefusal(keys span, err error) {
	s.mu.Lock()
	_, known := s.refusals[keys]
	delete(s.refusals, keys)
	if err != nil {
		s.refusals[keys] = err
	}
	s.mu.Unlock()
	if err != nil && !known {
		s.opts.Log.Warn("etcd refuses a read", "keys", keys.key, "why", new(endpoint).explain(err))
	}
}

// list reads all the keys at one revision. It also returns the connections that were
// up before it began: any of them that lives on has the same history.
func (r *router) list(ctx context.Context, keys span) (record.Update, []*memberConn, error) {
	if _, err := r.pick(ctx); err != nil {
		return record.Update{}, nil, err
	}
	trusted, _, _ := r.usable()
	snapshot, mc, err := hedge(ctx, r, func(ctx context.Context, mc *memberConn) (record.Update, error) {
		u := record.Update{Snapshot: true}
		for from := []byte(keys.key); ; {
			page, err := pb.NewKVClient(mc).Range(ctx, &pb.RangeRequest{Key: from, RangeEnd: []byte(keys.end), Limit: pageSize, Revision: u.Revision})
			if err != nil {
				return u, err
			}
			if u.Revision == 0 {
				u.Cluster, u.Revision = page.Header.ClusterId, page.Header.Revision
			}
			for _, kv := range page.Kvs {
				u.Entries = append(u.Entries, keys.record(kv, false))
			}
			if !page.More {
				return u, nil
			}
			from = slices.Concat(page.Kvs[len(page.Kvs)-1].Key, []byte{0})
		}
	})
	if errors.Is(rpctypes.Error(err), rpctypes.ErrCompacted) {
		err = listAgain("compacted between two pages")
	}
	return snapshot, append(trusted, mc), err
}
