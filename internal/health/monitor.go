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
	epoch   time.Time
	want    wake.Value[map[K]Spec]
	roots   rootCache
	running sync.WaitGroup // one count for each entry that has not finished
	started int            // entries so far; it gives each its slot

	mu       sync.Mutex
	entries  map[K]*entry
	assumed  map[K]Result    // for entries that have yet to start
	expected map[K]time.Time // since when
}

// entry is one running check. Between probes it is only a timer: a goroutine
// each would cost tens of megabytes of stack for a large farm.
type entry struct {
	spec    Spec
	cancel  context.CancelFunc
	state   state       // guarded by Monitor.mu
	timer   *time.Timer // nil unless it is polled; guarded likewise
	told    string      // the reason at the last call of Changed; guarded likewise
	hurried bool        // since its last run began; guarded likewise
}

// NewMonitor returns a Monitor with no checks.
func NewMonitor[K comparable](opts Options) *Monitor[K] {
	return &Monitor[K]{opts: opts, epoch: time.Now()}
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
	m.entries[key].hurry()
}

func (e *entry) hurry() {
	if e != nil && e.timer != nil {
		e.hurried = true
		e.timer.Reset(0)
	}
}

// Run runs the checks until ctx ends, and returns once all have stopped.
func (m *Monitor[K]) Run(ctx context.Context) error {
	for m.want.Changed().Wait(ctx, nil) {
		m.reconcile(ctx)
	}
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
	added := 0
	for key, spec := range want {
		if old := m.entries[key]; old == nil || !old.spec.equal(spec) {
			m.start(ctx, key, spec, added)
			added++
		}
	}
}

// start runs a check, the nth of those added together, in place of any under its key.
func (m *Monitor[K]) start(ctx context.Context, key K, spec Spec, n int) {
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
	m.poll(ctx, key, e, m.started, firstDelay(n, spec.Check.Interval))
}

// poll probes after delay, and then once an interval until ctx ends.
func (m *Monitor[K]) poll(ctx context.Context, key K, e *entry, slot int, delay time.Duration) {
	check, probe := e.spec.Check, newProbe(e.spec, &m.roots)
	if check.Kind == config.CheckPatroni && !e.spec.Server.IsValid() {
		probe = newPatroni(e.spec, &m.roots).vigilantProbe(ctx, m.running.Go, func() { m.Hurry(key) })
	}
	var (
		turn  sync.Mutex // held during a probe; guards timer
		timer *time.Timer
	)
	turn.Lock()
	defer turn.Unlock()
	timer = time.AfterFunc(delay, func() {
		turn.Lock()
		defer turn.Unlock()
		if ctx.Err() != nil {
			return
		}
		started := time.Now()
		m.mu.Lock()
		e.hurried = false
		m.mu.Unlock()
		m.record(ctx, e, started, probe.within(ctx, check.Timeout), check.Rise, check.Fall)
		m.schedule(key, e, nextStart(slot, check.Interval, started.Sub(m.epoch))-time.Since(m.epoch))
	})
	m.mu.Lock()
	e.timer = timer
	m.mu.Unlock()
	m.running.Add(1)
	context.AfterFunc(ctx, func() {
		turn.Lock()
		defer turn.Unlock()
		timer.Stop()
		m.running.Done()
	})
}

// schedule sets the time of a check's next run, which is after usual unless something is afoot.
func (m *Monitor[K]) schedule(key K, e *entry, usual time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch retry := e.spec.Check.RetryInterval; {
	case e.hurried: // the timer is set already
	case e.state.eager(time.Now(), m.expected[key]):
		e.timer.Reset(min(usual, eagerInterval))
	case retry > 0 && e.state.Passing && e.state.against > 0:
		e.timer.Reset(retry)
	default:
		e.timer.Reset(usual)
	}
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
