package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc/codes"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// verifyTimeout is how long a new connection waits for an old one to confirm its history.
const verifyTimeout = 500 * time.Millisecond

var errListAgain = errors.New("the watch cannot carry on")

func listAgain(why string) error { return fmt.Errorf("%w: %s", errListAgain, why) }

// A watch carries on from one snapshot. It has a stream on every connection, and takes
// each revision from the first to bring it, so a dead or lagging member delays
// nothing. A stream starts no later than the next revision due and leaves no
// gap, so skipping what is already delivered is all the merging there is.
//
// etcd's history can change only while all its members are down. So a connection is
// trusted to have the snapshot's history if it was up at the snapshot, or while
// a trusted connection still answered.
type watch struct {
	router   *router
	keys     span
	cluster  uint64
	revision atomic.Int64 // the last delivered
	batches  chan []*mvccpb.Event

	mu      sync.Mutex
	trusted []*memberConn
}

func newWatch(r *router, keys span, from record.Update, trusted []*memberConn) *watch {
	w := &watch{router: r, keys: keys, cluster: from.Cluster, trusted: trusted, batches: make(chan []*mvccpb.Event)}
	w.revision.Store(from.Revision)
	return w
}

// run delivers the snapshot and what follows it, and returns why it cannot go on.
func (w *watch) run(ctx context.Context, snapshot record.Update, deliver func(record.Update)) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	// Streams open first: etcd serves one that starts in the past from a slow
	// loop, and whoever takes the snapshot is about to write.
	wg.Go(func() { stop(w.watchMembers(ctx, &wg, stop)) })
	deliver(snapshot)
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case events := <-w.batches:
			u := record.Update{Cluster: w.cluster}
			for _, ev := range events {
				if ev.Kv.ModRevision > w.revision.Load() {
					u.Entries = append(u.Entries, w.keys.record(ev.Kv, ev.Type == mvccpb.Event_DELETE))
					u.Revision = ev.Kv.ModRevision
				}
			}
			if len(u.Entries) > 0 {
				w.revision.Store(u.Revision)
				deliver(u)
			}
		}
	}
}

// watchMembers starts a watch on every healthy connection, as it appears.
func (w *watch) watchMembers(ctx context.Context, wg *sync.WaitGroup, stop context.CancelCauseFunc) error {
	var working []*memberConn
	for {
		conns, healthy, changed := w.router.usable()
		working = slices.DeleteFunc(working, isDead)
		for _, mc := range conns[:healthy] {
			if mc.state().cluster != w.cluster {
				return listAgain("another cluster id")
			}
			if !slices.Contains(working, mc) {
				working = append(working, mc)
				wg.Go(func() {
					if err := w.watchMember(ctx, mc); err != nil {
						stop(err)
					}
				})
			}
		}
		if !slices.ContainsFunc(conns, w.trusts) {
			return listAgain("every connection was lost")
		}
		select {
		case <-changed:
		case <-w.router.stopped:
			return errStopped
		case <-ctx.Done():
			return nil
		}
	}
}

func isDead(mc *memberConn) bool { return mc.ctx.Err() != nil }

func (w *watch) trusts(mc *memberConn) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Contains(w.trusted, mc)
}

// watchMember keeps a stream open on mc while mc lives. An error ends the whole watch.
func (w *watch) watchMember(ctx context.Context, mc *memberConn) error {
	if !w.trusts(mc) {
		if err := w.verifyHistory(ctx, mc); err != nil {
			return err
		}
	}
	for !isDead(mc) {
		if err := w.stream(ctx, mc); !isOutage(err) {
			return err
		}
		if !wake.Sleep(ctx, retryPause) {
			break
		}
	}
	return nil
}

// verifyHistory checks that a connection made after the snapshot has the same history, and then trusts it.
func (w *watch) verifyHistory(ctx context.Context, mc *memberConn) error {
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	// This fails if the revision is compacted or has gone back. The watch would
	// say nothing of the second, and some versions lose a deletion at the very
	// revision compacted.
	_, err := pb.NewKVClient(mc).Range(ctx, &pb.RangeRequest{Key: []byte(w.keys.key), CountOnly: true, Revision: w.revision.Load()})
	if err == nil {
		_, _, err = hedge(ctx, w.router, func(ctx context.Context, old *memberConn) (*pb.RangeResponse, error) {
			if !w.trusts(old) {
				return nil, old.unavailable("it is new too")
			}
			return probe(ctx, old)
		})
	}
	if err != nil {
		return listAgain("cannot tell that " + mc.endpoint.name + " has the same history: " + mc.endpoint.explain(err))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trusted = append(slices.DeleteFunc(w.trusted, isDead), mc)
	return nil
}

// stream passes on the events of one stream until it breaks.
func (w *watch) stream(ctx context.Context, mc *memberConn) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	s, err := pb.NewWatchClient(mc).Watch(ctx)
	if err != nil {
		return err
	}
	var progress streamProgress
	progress.revision.Store(w.revision.Load())
	progress.awaited.Store(true)
	_ = s.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{
		Key: []byte(w.keys.key), RangeEnd: []byte(w.keys.end), StartRevision: progress.revision.Load() + 1,
	}}}) // Recv has the reason
	wg.Go(func() {
		defer cancel()
		progress.awaitSilence(ctx, mc, s)
	})

	for {
		reply, err := s.Recv()
		switch {
		case err != nil:
			return mc.unavailable(mc.endpoint.explain(err))
		case reply.Header.GetClusterId() != w.cluster && reply.Header.GetClusterId() != 0:
			return listAgain("another cluster id")
		case reply.CompactRevision != 0:
			return listAgain("compacted")
		case reply.Canceled:
			return rpcError{codes.FailedPrecondition, reply.CancelReason}
		}
		progress.revision.Store(max(progress.revision.Load(), reply.Header.GetRevision()))
		progress.awaited.Store(false)
		if len(reply.Events) > 0 {
			select {
			case w.batches <- reply.Events:
			case <-ctx.Done():
				return ended(ctx)
			}
		}
	}
}

// A streamProgress finds a stream that has gone silent on a connection that still works.
type streamProgress struct {
	revision atomic.Int64 // the member's, as the stream last gave it
	awaited  atomic.Bool  // the stream owes us an answer
}

// awaitSilence asks for a sign of life whenever the member has moved on and the
// stream has not. The answer is no more than that: in etcd 3.4 it can overtake
// events, so its revision proves nothing.
func (p *streamProgress) awaitSilence(ctx context.Context, mc *memberConn, s pb.Watch_WatchClient) {
	for wake.Sleep(ctx, mc.router.period()) && !p.awaited.Load() {
		if mc.state().revision > p.revision.Load() {
			p.awaited.Store(true)
			_ = s.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}})
		}
	}
}
