package store_test

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/store"
	"github.com/vipd-project/vipd/internal/store/storetest"
	"github.com/vipd-project/vipd/internal/sys/testkit"
	"github.com/vipd-project/vipd/test/lab"
)

func TestMain(m *testing.M) {
	lab.Enter()
	m.Run()
}

// forever is a ttl that puts the store's own probes out of the picture: what
// then gets past a dead member does so without their help.
const forever = time.Hour

func limited(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Limit)
	t.Cleanup(cancel)
	return ctx
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// debianEtcd puts this process on a LAN with the etcd that is on PATH.
func debianEtcd(t *testing.T, options lab.EtcdOptions) (*lab.Lab, *lab.Etcd) {
	l := lab.New(t)
	lan := l.Segment(lab.NetA)
	lan.Attach(l.Self(), 1)
	options.Flags = append(options.Flags, "--heartbeat-interval=50", "--election-timeout=250")
	return l, lan.Etcd(options)
}

// currentEtcd starts the version of etcd that vipd links, as an external one. It
// needs lab.Inside, for its fixed ports.
func currentEtcd(t *testing.T, options ...grpc.ServerOption) (endpoint string) {
	cfg := embed.NewConfig()
	cfg.Dir, cfg.BcryptCost, cfg.TickMs, cfg.ElectionMs = t.TempDir(), 4, 10, 50
	cfg.ZapLoggerBuilder, cfg.GRPCAdditionalServerOptions = embed.NewZapLoggerBuilder(zap.NewNop()), options
	cfg.ListenClientUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:2379"}}
	cfg.ListenPeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:2380"}}
	t.Cleanup(must(embed.StartEtcd(cfg)).Close)
	return cfg.ListenClientUrls[0].String()
}

func open(t *testing.T, etcd config.Etcd) *store.Store {
	s, _ := storetest.Start(t, store.Options{Node: "lb1", Cluster: "default", Etcd: etcd})
	return s
}

// connect returns a Store once all its endpoints work.
func connect(t *testing.T, etcd config.Etcd) *store.Store {
	t.Helper()
	s := open(t, etcd)
	awaitWorking(t, s, len(etcd.Endpoints))
	return s
}

func awaitWorking(t *testing.T, s *store.Store, want int) {
	t.Helper()
	lab.Eventually(t, fmt.Sprint(want, " working endpoints"), func() error {
		if st := s.Status(); st.Working != want {
			return fmt.Errorf("%+v", st)
		}
		return nil
	})
}

// awaitSaying waits until the status's error or a warning contains words.
func awaitSaying(t *testing.T, s *store.Store, words string) {
	t.Helper()
	lab.Eventually(t, "the status to say "+words, func() error {
		st := s.Status()
		if said := fmt.Sprint(st.Error, st.Warnings); !strings.Contains(said, words) {
			return fmt.Errorf("it says %s", said)
		}
		return nil
	})
}

// put writes until the write is acknowledged, as the election does.
func put(t *testing.T, s *store.Store, key, value string) (revision int64) {
	t.Helper()
	ctx := limited(t)
	for {
		reply, err := s.Client().Put(ctx, s.Prefix()+key, value)
		if err == nil {
			return reply.Header.Revision
		}
		if ctx.Err() != nil {
			t.Fatal(s.Explain(err))
		}
	}
}

// A mirror is what Follow has delivered. It fails the test if a revision comes
// twice or out of order.
type mirror struct {
	t *testing.T

	mu        sync.Mutex
	values    map[string]string
	last      record.Update
	snapshots int
	changes   []record.Entry
}

func follow(t *testing.T, s *store.Store) *mirror {
	m := &mirror{t: t}
	storetest.Follow(t, s, m.apply)
	return m
}

func (m *mirror) apply(u record.Update) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if u.Snapshot {
		m.values = map[string]string{}
		m.snapshots++
	} else {
		if u.Entries[0].Modified <= m.last.Revision || u.Entries[len(u.Entries)-1].Modified != u.Revision {
			m.t.Errorf("after revision %d came %+v", m.last.Revision, u)
		}
		m.changes = append(m.changes, u.Entries...)
	}
	for _, r := range u.Entries {
		if m.values[r.Key] = string(r.Value); r.Deleted {
			delete(m.values, r.Key)
		}
	}
	m.last = u
}

func (m *mirror) state() (last record.Update, snapshots int, changes []record.Entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.last, m.snapshots, slices.Clone(m.changes)
}

// awaitEqual waits until the mirror holds just what etcd does.
func (m *mirror) awaitEqual(s *store.Store) {
	m.t.Helper()
	want := map[string]string{}
	for _, kv := range must(s.Client().Get(limited(m.t), s.Prefix(), clientv3.WithPrefix())).Kvs {
		want[strings.TrimPrefix(string(kv.Key), s.Prefix())] = string(kv.Value)
	}
	testkit.Await(m.t, "Follow to catch up", func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return maps.Equal(m.values, want)
	})
}

func background(t *testing.T, run func(context.Context)) (stop func()) {
	return testkit.Run(t, func(ctx context.Context) error { run(ctx); return nil })
}
