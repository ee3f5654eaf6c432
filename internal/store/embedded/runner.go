package embedded

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/vipd-project/vipd/internal/sys/wake"
)

// Here, and not in main, so that any program with a Member can be its process too.
func init() {
	if len(os.Args) != 1 || os.Args[0] != processName {
		return
	}
	// What is meant for every vipd process is not meant for this one: the daemon needs it to hand over.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1)
	_ = os.WriteFile("/proc/self/comm", []byte(processName), 0) // for ps and top
	wal.SegmentSizeBytes = 8 << 20                              // etcd keeps two log segments allocated, of 64 MB each unless told otherwise
	m := &runner{news: json.NewEncoder(os.Stdout)}
	if err := m.obey(json.NewDecoder(os.Stdin)); err != nil {
		failed := &failure{cause: err}
		errors.As(err, &failed)
		m.tell(news{Failed: failed.verdict()})
	}
	syscall.Exit(0) // under the race detector, os.Exit lingers for a second
}

// A runner is the member's process. etcd runs in it at most once.
type runner struct {
	opts     orders
	roster   wake.Value[map[string]netip.AddrPort]
	replaced wake.Value[[]uint64] // as in its file
	identity *Identity
	local    net.Listener
	server   atomic.Pointer[server] // nil while not running

	telling sync.Mutex
	news    *json.Encoder
}

func (m *runner) members() map[string]netip.AddrPort { return m.roster.Get() }

func (m *runner) alone() bool { return len(m.opts.Members) == 0 }

func (m *runner) tell(n news) {
	m.telling.Lock()
	defer m.telling.Unlock()
	_ = m.news.Encode(n) // without the daemon, the process is about to end
}

func (m *runner) log(level slog.Level, message string, args ...any) {
	m.tell(news{Log: &logLine{level, message, args}})
}

// obey returns when the orders end, or with the member's failure.
func (m *runner) obey(input *json.Decoder) error {
	if err := input.Decode(&m.opts); err != nil {
		return err
	}
	m.replaced.Set(loadReplaced(m.opts.Dir))
	if m.opts.Recover {
		return m.recoverAlone()
	}
	door, err := unixConn(doorDescriptor)
	if err != nil {
		return err
	}
	if m.alone() {
		runtime.GOMAXPROCS(1) // it has no heartbeat to be late for, and a fifth of its idle cost is threads waking each other
	}
	m.local = doorListener{door}
	m.roster.Set(m.opts.Members)
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		for next := (orders{}); input.Decode(&next) == nil; next = (orders{}) {
			m.roster.Set(next.Members)
		}
	}()
	return m.run(ctx)
}

func (m *runner) run(ctx context.Context) error {
	var others *peers
	for !m.alone() && others == nil {
		var err error
		if others, err = m.openPeerPort(ctx); err != nil && !m.wait(ctx, news{Problem: err.Error()}, retryPause) {
			return nil
		}
	}
	if others != nil {
		defer others.close()
	}

	failed := m.opts.Failed.failure()
	for ctx.Err() == nil {
		own := situation{name: m.opts.Name, dir: m.opts.Dir, members: m.members(), failed: failed}
		own.data, own.database = hasData(own.dir), hasDatabase(own.dir)
		var reports map[string]report
		if !m.alone() && (!own.data || failed != nil) {
			reports = others.ask(ctx)
			m.learnReplaced(reports)
		}
		plan := own.decide(reports)
		if plan.wait != "" {
			m.wait(ctx, news{Problem: plan.wait, Forming: plan.forming}, pollPause)
			continue
		}
		s, err := m.start(ctx, plan, others)
		if err == nil {
			return m.serve(ctx, s, plan, others)
		}
		if _, final := errors.AsType[*failure](err); final {
			return err
		}
		failed = nil
		m.wait(ctx, news{Problem: err.Error()}, retryPause)
	}
	return nil
}

// wait says why the member is not running, and reports whether ctx is still
// alive after the pause.
func (m *runner) wait(ctx context.Context, why news, pause time.Duration) bool {
	if ctx.Err() == nil {
		m.tell(why)
	}
	return wake.Sleep(ctx, pause)
}

// serve looks after a server until it fails or ctx ends.
func (m *runner) serve(ctx context.Context, s *server, p plan, others *peers) (err error) {
	id := uint64(s.etcd.MemberID())
	m.server.Store(s)
	m.tell(news{Running: id})
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go m.keepUp(ctx, s.etcd)
	replaced := make(chan struct{})
	if !m.alone() {
		m.log(slog.LevelInfo, "etcd member started", "how", p.how, "id", s.etcd.MemberID().String())
		go m.watchForRecovery(ctx, others, uint64(s.etcd.Cluster().ID()), replaced)
	}

	select {
	case <-ctx.Done():
	case <-replaced:
		err = errReplaced
	case err = <-s.fatal:
		return &failure{id, err} // the goroutine that the trap has parked would hold a stop up
	case <-s.etcd.StoppingNotify(): // it stops itself for one reason only
		err = &failure{id, errRemoved}
	}
	cancel()
	m.server.Store(nil)
	s.stop()
	if errors.Is(err, errReplaced) {
		m.log(slog.LevelWarn, "etcd member stands down", "why", err.Error())
		return setAside(m.opts.Dir)
	}
	return err
}
