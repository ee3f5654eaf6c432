package store_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/store"
	"github.com/vipd-project/vipd/internal/store/storetest"
	"github.com/vipd-project/vipd/test/lab"
)

func TestFollowListsInPages(t *testing.T) {
	t.Parallel()
	s, ctx := storetest.New(t), limited(t)
	var puts []clientv3.Op
	for i := range store.PageSize + 10 {
		puts = append(puts, clientv3.OpPut(fmt.Sprint(s.Prefix(), i), "value"))
	}
	for batch := range slices.Chunk(puts, 128) {
		must(s.Client().Txn(ctx).Then(batch...).Commit())
	}
	must(s.Client().Put(ctx, "/vipd/default2/key", "another cluster's"))
	m := follow(t, s)
	if last, _, _ := m.state(); len(last.Entries) != len(puts) {
		t.Errorf("the snapshot has %d records, want %d", len(last.Entries), len(puts))
	}

	revision := must(s.Client().Delete(ctx, s.Prefix(), clientv3.WithPrefix())).Header.Revision
	m.awaitEqual(s)
	if last, _, _ := m.state(); last.Snapshot || last.Revision != revision || len(last.Entries) != len(puts) {
		t.Errorf("revision %d did not come whole: %d records of revision %d", revision, len(last.Entries), last.Revision)
	}
}

func TestFollowKey(t *testing.T) {
	t.Parallel()
	s, ctx := storetest.New(t), limited(t)
	states := make(chan string, 8)
	background(t, func(ctx context.Context) {
		s.FollowKey(ctx, "/service/leader", func(value []byte, exists bool) { states <- fmt.Sprintf("%s %v", value, exists) })
	})
	got := []string{<-states}
	must(s.Client().Put(ctx, "/service/leader-not", "lb2"))
	must(s.Client().Put(ctx, "/service/leader", "lb1"))
	must(s.Client().Delete(ctx, "/service/leader"))
	if got = append(got, <-states, <-states); !slices.Equal(got, []string{" false", "lb1 true", " false"}) {
		t.Errorf("saw %q", got)
	}
}

// TestFollowThroughARollingRestart writes all the while. Every member comes back
// behind the others, and in the end no connection is one that saw the snapshot.
func TestFollowThroughARollingRestart(t *testing.T) {
	t.Parallel()
	if !lab.Inside(t) {
		return
	}
	_, etcd := debianEtcd(t, lab.EtcdOptions{Members: 3})
	s := connect(t, config.Etcd{Endpoints: etcd.Endpoints(), TTL: time.Minute})
	next := make(chan record.Update, 1<<16)
	storetest.Follow(t, s, func(u record.Update) { next <- u })
	stop := background(t, func(ctx context.Context) {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			_, _ = s.Client().Put(ctx, s.Prefix()+"key", "value")
		}
	})
	for _, member := range etcd.Members {
		member.Daemon.Kill()
		put(t, s, "key", "without "+member.Name)
		etcd.Up()
		awaitWorking(t, s, 3)
	}
	stop()

	// Nothing else writes to this etcd, so every revision must come.
	for seen, last := int64(0), put(t, s, "key", "last"); seen < last; {
		select {
		case u := <-next:
			for _, r := range u.Entries {
				if seen++; !u.Snapshot && r.Modified != seen {
					t.Fatalf("revision %d came in place of %d", r.Modified, seen)
				}
			}
			seen = u.Revision
		case <-limited(t).Done():
			t.Fatalf("nothing came after revision %d of %d", seen, last)
		}
	}
}

func TestFollowListsAgainAfterARestore(t *testing.T) {
	t.Parallel()
	if !lab.Inside(t) {
		return
	}
	_, etcd := debianEtcd(t, lab.EtcdOptions{})
	s := connect(t, config.Etcd{Endpoints: etcd.Endpoints()})
	m := follow(t, s)
	for _, key := range []string{"a", "b", "c"} {
		put(t, s, key, "before")
	}
	m.awaitEqual(s)
	before, _, _ := m.state()

	// Started afresh with the same flags, etcd has the same cluster id.
	etcd.Kill()
	if err := os.RemoveAll(etcd.Members[0].DataDir()); err != nil {
		t.Fatal(err)
	}
	etcd.Up()
	put(t, s, "d", "after")
	m.awaitEqual(s)
	if after, _, _ := m.state(); after.Cluster != before.Cluster || after.Revision >= before.Revision {
		t.Errorf("from %+v to %+v", before, after)
	}
}

// A muffler loses what etcd sends on the streams that are open when it is used.
type muffler struct {
	opened, muffled atomic.Int64
}

type muffledStream struct {
	grpc.ServerStream
	silent func() bool
}

func (m *muffler) intercept(server any, s grpc.ServerStream, _ *grpc.StreamServerInfo, serve grpc.StreamHandler) error {
	number := m.opened.Add(1)
	return serve(server, muffledStream{s, func() bool { return number <= m.muffled.Load() }})
}

func (s muffledStream) SendMsg(m any) error {
	if s.silent() {
		return nil
	}
	return s.ServerStream.SendMsg(m)
}

func TestFollowNoticesASilentStream(t *testing.T) {
	t.Parallel()
	if !lab.Inside(t) {
		return
	}
	var mute muffler
	s := connect(t, config.Etcd{Endpoints: []string{currentEtcd(t, grpc.ChainStreamInterceptor(mute.intercept))}, TTL: time.Second})
	m := follow(t, s)
	put(t, s, "heard", "value")
	m.awaitEqual(s)

	mute.muffled.Store(mute.opened.Load())
	put(t, s, "muffled", "value")
	m.awaitEqual(s)

	// What the stream missed is now compacted, so only a list can bring it.
	_, snapshots, _ := m.state()
	mute.muffled.Store(1 << 62)
	must(s.Client().Delete(limited(t), s.Prefix()+"heard"))
	must(s.Client().Compact(limited(t), put(t, s, "compacted", "value"), clientv3.WithCompactPhysical()))
	mute.muffled.Store(mute.opened.Load())
	m.awaitEqual(s)
	if _, now, _ := m.state(); now == snapshots {
		t.Error("there was no new snapshot")
	}
}
