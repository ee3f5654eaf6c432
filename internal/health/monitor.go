package health

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// Options are what a Monitor needs from its owner.
type Options struct {
	Log *slog.Logger
	// Changed is called when a check's Passing or Known changes, and when a
	// node's own check settles on another Reason. It must not block.
	Changed func()
	// WatchKey serves etcd_key checks.
	WatchKey WatchKey
}

// Monitor runs a set of checks, each under a key of its owner's choosing.
type Monitor[K comparable] struct {
	opts    Options
	agenda  *agenda
	want    wake.Value[map[K]Spec]
	roots   rootCache
	running sync.WaitGroup // the checks that are watched, and what probes have left running
	started int            // entries so far; it gives each its slot

	mu       sync.Mutex
	entries  map[K]*entry
	assumed  map[K]Result    // for entries that have yet to start
	expected map[K]time.Time // since when
}

// entry is one running check.
type entry struct {
	spec   Spec
	cancel context.CancelFunc
	state  state  // guarded by Monitor.mu
	job    *job   // nil unless it is polled; guarded likewise
	told   string // the reason at the last call of Changed; guarded likewise
}

// NewMonitor returns a Monitor with no checks.
func NewMonitor[K comparable](opts Options) *Monitor[K] {
	return &Monitor[K]{opts: opts, agenda: newAgenda()}
}

// Set makes want the exact set of checks. It never blocks, and the caller does
// not change want afterwards. An unchanged check keeps its state. A changed one
// keeps its verdict, or what Assume gave, until its first new result, which counts
// at once, so that editing a check does not by itself move a VIP.
func (m *Monitor[K]) Set(want map[K]Spec) { m.want.Set(want) }

// Results returns what is known of every check.
func (m *Monitor[K]) Results() map[K]Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	want := m.want.Get()
	results := make(map[K]Result, len(want))
	for key, spec := range want {
		e := m.entries[key]
		if r, assumed := m.assumed[key]; assumed && (e == nil || !e.spec.equal(spec)) {
			results[key] = r
		} else {
			results[key] = e.result()
		}
	}
	return results
}

func (e *entry) result() Result {
	if e == nil {
		return Result{}
	}
	r := e.state.Result
	if r.Known && e.spec.Check.Kind.Watched() {
		r.AsOf = time.Now().Add(-watchLag)
	}
	return r
}

// watchLag allows for two nodes' hearing of one change at different moments.
const watchLag = 250 * time.Millisecond

// Hurry runs a check now, or as soon as its present run ends.
func (m *Monitor[K]) Hurry(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hurry(key)
}

func (m *Monitor[K]) hurry(key K) {
	if e := m.entries[key]; e != nil && e.job != nil {
		m.agenda.hurry(e.job)
	}
}

// Run runs the checks until ctx ends, and returns once all have stopped.
func (m *Monitor[K]) Run(ctx context.Context) error {
	for m.want.Changed().Wait(ctx, nil) {
		m.reconcile(ctx)
	}
	m.agenda.stop()
	m.running.Wait()
	return nil
}

// reconcile starts and stops entries. Only it changes m.entries, so it can
// compare without the lock and keep readers waiting only for what differs.
func (m *Monitor[K]) reconcile(ctx context.Context) {
	want := m.want.Get()
	for key, e := range m.entries {
		if _, wanted := want[key]; !wanted {
			e.cancel()
			m.mu.Lock()
			delete(m.entries, key)
			m.mu.Unlock()
		}
	}
	added, now := 0, m.agenda.now()
	for key, spec := range want {
		if old := m.entries[key]; old == nil || !old.spec.equal(spec) {
			m.start(ctx, key, spec, now, added)
			added++
		}
	}
}

// start runs a check, the nth of those added at now, in place of any under its key.
func (m *Monitor[K]) start(ctx context.Context, key K, spec Spec, now time.Duration, n int) {
	ctx, cancel := context.WithCancel(ctx)
	e := &entry{spec: spec, cancel: cancel}
	m.mu.Lock()
	if old := m.entries[key]; old != nil {
		old.cancel()
		e.state.Result = old.state.Result
	}
	before := e.state.Result
	if r, assumed := m.assumed[key]; assumed {
		e.state.Result = r
		delete(m.assumed, key)
	}
	after := e.state.Result
	if m.entries == nil {
		m.entries = map[K]*entry{}
	}
	m.entries[key] = e
	m.mu.Unlock()
	m.logFlip(spec, before, after)

	if spec.Check.Kind.Watched() {
		m.running.Go(func() {
			watchers[spec.Check.Kind](ctx, m.opts.WatchKey, spec.Check, func(err error) { m.record(ctx, e, time.Now(), err, 1, 1) })
		})
		return
	}
	m.started++
	m.poll(ctx, key, e, m.started, now+firstDelay(n, spec.Check.Interval))
}

// poll probes at due, and then once an interval until ctx ends.
func (m *Monitor[K]) poll(ctx context.Context, key K, e *entry, slot int, due time.Duration) {
	check := e.spec.Check
	j := &job{ctx: ctx, timeout: check.Timeout, ended: func(began time.Time, err error) time.Duration {
		m.record(ctx, e, began, err, check.Rise, check.Fall)
		return m.nextRun(key, e, nextStart(slot, check.Interval, began.Sub(m.agenda.epoch)))
	}}
	if check.Kind == config.CheckTCP {
		j.tcp = plainTarget(e.spec.target())
	}
	if check.Kind == config.CheckPatroni && !e.spec.Server.IsValid() {
		j.probe = newPatroni(e.spec, &m.roots).vigilantProbe(ctx, m.running.Go, func() { m.Hurry(key) })
	} else if j.tcp == nil {
		j.probe = newProbe(e.spec, &m.roots)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	e.job = j
	m.agenda.add(j, due)
}

// nextRun returns when a check is next due, which is at usual unless something is afoot.
func (m *Monitor[K]) nextRun(key K, e *entry, usual time.Duration) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch retry := e.spec.Check.RetryInterval; {
	case e.state.eager(time.Now(), m.expected[key]):
		return min(usual, m.agenda.now()+eagerInterval)
	case retry > 0 && e.state.Passing && e.state.against > 0:
		return m.agenda.now() + retry
	}
	return usual
}

// record counts one outcome, unless the check was stopped meanwhile.
func (m *Monitor[K]) record(ctx context.Context, e *entry, began time.Time, err error, rise, fall int) {
	o := outcomeOf(e.spec.Check, err)
	m.mu.Lock()
	before := e.state
	if ctx.Err() == nil {
		if e.state = before.next(o, rise, fall, time.Now()); o.ok == e.state.Passing {
			e.state.AsOf = began
		}
	}
	after := e.state
	flipped := after.Known != before.Known || after.Passing != before.Passing || after.Code != before.Code
	// A node's reasons are shared through etcd, so one that differs each time,
	// with a timestamp in it say, is not news.
	settled := after.Reason == before.Reason || e.spec.Check.Kind.Watched()
	news := flipped || settled && after.Reason != e.told && !e.spec.Server.IsValid()
	if news {
		e.told = after.Reason
	}
	m.mu.Unlock()
	if news && m.opts.Changed != nil {
		m.opts.Changed()
	}
	m.logFlip(e.spec, before.Result, after.Result)
}

func (m *Monitor[K]) logFlip(spec Spec, before, after Result) {
	if !after.Known || before.Known && after.Passing == before.Passing && after.Code == before.Code {
		return
	}
	log := m.opts.Log.With("check", spec.Check.Name)
	if spec.Server.IsValid() {
		log = log.With("server", spec.Server)
	}
	switch {
	case after.Code == diag.OtherRole && !before.Known:
		log.Debug("check failing", "why", after.Reason)
	case after.Code == diag.OtherRole:
		log.Info("check failing", "why", after.Reason)
	case !after.Passing:
		log.Warn("check failing", "why", after.Reason)
	case before.Known:
		log.Info("check passing")
	default:
		log.Debug("check passing") // a healthy start is not news, least of all for each of a farm's servers
	}
}
