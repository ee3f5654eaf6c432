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
	"google.golang.org/grpc/status"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// vouchTimeout is how long a new link waits for an old one to speak for it.
const vouchTimeout = 500 * time.Millisecond

var errListAgain = errors.New("the watch cannot carry on")

func listAgain(why string) error { return fmt.Errorf("%w: %s", errListAgain, why) }

// A watch carries on from one snapshot. It has a stream on every link, and takes
// each revision from the first to bring it, so a dead or lagging member delays
// nothing. A stream starts no later than the next revision due and leaves no
// gap, so skipping what is already delivered is all the merging there is.
//
// etcd's history can change only while all its members are down. So a link is
// trusted to have the snapshot's history if it was up at the snapshot, or while
// a trusted link still answered.
type watch struct {
	router   *router
	keys     span
	cluster  uint64
	revision atomic.Int64 // the last delivered
	batches  chan []*mvccpb.Event

	mu      sync.Mutex
	trusted []*link
}

func newWatch(r *router, keys span, from record.Update, trusted []*link) *watch {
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
	wg.Go(func() { stop(w.recruit(ctx, &wg, stop)) })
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

// recruit puts every healthy link to work, as it appears.
func (w *watch) recruit(ctx context.Context, wg *sync.WaitGroup, stop context.CancelCauseFunc) error {
	var working []*link
	for {
		links, healthy, changed := w.router.usable()
		working = slices.DeleteFunc(working, isDead)
		for _, l := range links[:healthy] {
			if l.state().cluster != w.cluster {
				return listAgain("another cluster id")
			}
			if !slices.Contains(working, l) {
				working = append(working, l)
				wg.Go(func() {
					if err := w.employ(ctx, l); err != nil {
						stop(err)
					}
				})
			}
		}
		if !slices.ContainsFunc(links, w.trusts) {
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

func isDead(l *link) bool { return l.ctx.Err() != nil }

func (w *watch) trusts(l *link) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Contains(w.trusted, l)
}

// employ keeps a stream open on l while l lives. An error ends the whole watch.
func (w *watch) employ(ctx context.Context, l *link) error {
	if !w.trusts(l) {
		if err := w.vouch(ctx, l); err != nil {
			return err
		}
	}
	for !isDead(l) {
		if err := w.stream(ctx, l); !isOutage(err) {
			return err
		}
		if !wake.Sleep(ctx, retryPause) {
			break
		}
	}
	return nil
}

// vouch gains trust for a link that came up after the snapshot.
func (w *watch) vouch(ctx context.Context, l *link) error {
	ctx, cancel := context.WithTimeout(ctx, vouchTimeout)
	defer cancel()
	// This fails if the revision is compacted or has gone back. The watch would
	// say nothing of the second, and some versions lose a deletion at the very
	// revision compacted.
	_, err := pb.NewKVClient(l).Range(ctx, &pb.RangeRequest{Key: []byte(w.keys.key), CountOnly: true, Revision: w.revision.Load()})
	if err == nil {
		_, _, err = hedge(ctx, w.router, func(ctx context.Context, old *link) (*pb.RangeResponse, error) {
			if !w.trusts(old) {
				return nil, old.unavailable("it is new too")
			}
			return probe(ctx, old)
		})
	}
	if err != nil {
		return listAgain("cannot tell that " + l.endpoint.name + " has the same history: " + l.endpoint.explain(err))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trusted = append(slices.DeleteFunc(w.trusted, isDead), l)
	return nil
}

// stream passes on the events of one stream until it breaks.
func (w *watch) stream(ctx context.Context, l *link) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	s, err := pb.NewWatchClient(l).Watch(ctx)
	if err != nil {
		return err
	}
	var pulse pulse
	pulse.revision.Store(w.revision.Load())
	pulse.awaited.Store(true)
	_ = s.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{
		Key: []byte(w.keys.key), RangeEnd: []byte(w.keys.end), StartRevision: pulse.revision.Load() + 1,
	}}}) // Recv has the reason
	wg.Go(func() {
		defer cancel()
		pulse.awaitSilence(ctx, l, s)
	})

	for {
		reply, err := s.Recv()
		switch {
		case err != nil:
			return l.unavailable(l.endpoint.explain(err))
		case reply.Header.GetClusterId() != w.cluster && reply.Header.GetClusterId() != 0:
			return listAgain("another cluster id")
		case reply.CompactRevision != 0:
			return listAgain("compacted")
		case reply.Canceled:
			return status.Error(codes.FailedPrecondition, reply.CancelReason)
		}
		pulse.revision.Store(max(pulse.revision.Load(), reply.Header.GetRevision()))
		pulse.awaited.Store(false)
		if len(reply.Events) > 0 {
			select {
			case w.batches <- reply.Events:
			case <-ctx.Done():
				return ended(ctx)
			}
		}
	}
}

// A pulse finds a stream that has gone silent on a connection that still works.
type pulse struct {
	revision atomic.Int64 // the member's, as the stream last gave it
	awaited  atomic.Bool  // the stream owes us an answer
}

// awaitSilence asks for a sign of life whenever the member has moved on and the
// stream has not. The answer is no more than that: in etcd 3.4 it can overtake
// events, so its revision proves nothing.
func (p *pulse) awaitSilence(ctx context.Context, l *link, s pb.Watch_WatchClient) {
	for wake.Sleep(ctx, l.router.period()) && !p.awaited.Load() {
		if l.state().revision > p.revision.Load() {
			p.awaited.Store(true)
			_ = s.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}})
		}
	}
}
