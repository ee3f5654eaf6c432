package driver

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/store/storetest"
	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

// rig is a Driver on a real etcd, with a kernel and a peer port that the test plays.
type rig struct {
	*Driver
	Etcd
	t    *testing.T
	stop func()

	stall   sync.RWMutex // locked: the kernel takes no write
	stalled atomic.Int32 // calls of Allow that wait for it
	steps   atomic.Int32 // how many more calls of Allow it takes to open everything
	packets chan elect.Packet
	closed  chan struct{}
	ended   atomic.Bool

	mu      sync.Mutex
	open    clock.Instant // until when the kernel lets web answer
	failure error
	holds   []elect.Hold   // as Held last had them
	changes []elect.Change // all that Held has had
	terms   []uint64       // of web's seat, as Observed has had them
}

func newRig(t *testing.T, failover, ttl time.Duration) *rig {
	s, log := storetest.New(t), slog.New(slog.DiscardHandler)
	_, err := s.Client().Put(t.Context(), s.Prefix()+record.SeatPrefix+"web", string(record.Encode(record.Seat{Term: 1})))
	testkit.Must(t, err)
	r := &rig{t: t, Etcd: NewEtcd(s, ttl, log), packets: make(chan elect.Packet, 16), closed: make(chan struct{})}
	r.Driver = New(Options{
		Identity: elect.Identity{Node: "lb1", TTL: ttl}, Wants: wantWeb(failover),
		Etcd: r, Peers: r, Fence: r, Log: log,
		Held: r.held, Observed: r.observed,
	})
	r.stop = testkit.Run(t, r.Run)
	testkit.Await(t, "web to be held with its address", func() bool { return r.answers() })
	return r
}

func wantWeb(failover time.Duration) elect.Wants {
	web := &elect.Want{Config: &config.VIP{Name: "web"}, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.100")}}
	return elect.Wants{Failover: failover, VIPs: map[string]*elect.Want{"web": web}}
}

func (r *rig) held(holds []elect.Hold, changes []elect.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.changes) > 0 && r.changes[len(r.changes)-1].Held && len(holds) == 0 && clock.Now() < r.open && r.failure == nil {
		r.t.Error("Held heard of a release while the kernel could still answer")
	}
	r.holds, r.changes = holds, append(r.changes, changes...)
}

func (r *rig) observed(u record.Update) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range u.Entries {
		if e.Key == record.SeatPrefix+"web" {
			r.terms = append(r.terms, record.Read[record.Seat](e).Term)
		}
	}
}

// told reports that the last that Held heard is that web is held, or that it is not.
func (r *rig) told(held bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.changes) > 0 && r.changes[len(r.changes)-1].Held == held && len(r.holds) > 0 == held
}

// expectNothingLost checks, after a stop, that Held heard of gains and losses by turns, and Observed of every term.
func (r *rig) expectNothingLost() {
	for i, c := range r.changes {
		if c.Held != (i%2 == 0) {
			r.t.Fatalf("Held had %+v", r.changes)
		}
	}
	if terms := slices.Compact(r.terms); uint64(len(terms)) != r.Snapshot().Seats["web"].Term {
		r.t.Errorf("Observed had the terms %v", terms)
	}
}

func (r *rig) answers() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return clock.Now() < r.open
}

func (r *rig) Allow(holds []elect.Hold) error {
	r.stalled.Add(1)
	r.stall.RLock()
	defer r.stall.RUnlock()
	r.stalled.Add(-1)
	if len(holds) > 0 && r.steps.Load() > 0 {
		time.Sleep(time.Millisecond)
		r.steps.Add(-1)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if h := elect.FindHold(holds, "web"); r.failure == nil {
		if r.open = h.Until; len(h.Addresses) == 0 {
			r.open = 0
		}
	}
	return r.failure
}

func (r *rig) Behind() bool { return r.steps.Load() > 0 }

func (r *rig) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure
}

func (r *rig) breakFence(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = err
}

// Commit judges the rule that every test here is about.
func (r *rig) Commit(ctx context.Context, writes []elect.Write) []elect.Outcome {
	for _, w := range writes {
		givesUp := slices.ContainsFunc(w.Ops, func(op elect.Op) bool {
			return op.Key == record.SeatPrefix+"web" && record.Read[record.Seat](record.Entry{Value: op.Value}).Vacant()
		})
		if givesUp && (r.answers() || r.Err() != nil) {
			r.t.Error("the seat was given up while the kernel could still answer")
		}
	}
	return r.Etcd.Commit(ctx, writes)
}

func (r *rig) EndSession()                                { r.ended.Store(true) }
func (r *rig) Identify([]byte, record.Life) error         { return nil }
func (r *rig) Send(_ netip.AddrPort, p elect.Packet)      { r.packets <- p }
func (r *rig) Receive(func(elect.Packet, netip.AddrPort)) { <-r.closed }
func (r *rig) Drain(func(elect.Packet, netip.AddrPort))   {}
func (r *rig) Close() error                               { close(r.closed); return nil }

func (r *rig) vacant() bool { return r.Snapshot().Seats["web"].Vacant() }

// expectVacantOnlyAfter has the driver hand over, and checks that it waits for mend.
func (r *rig) expectVacantOnlyAfter(mend func()) {
	r.Configure(elect.Wants{Failover: config.MaxFailover})
	testkit.Await(r.t, "the handover to begin", func() bool { return r.Snapshot().Standings["web"].Giving })
	if time.Sleep(300 * time.Millisecond); r.vacant() {
		r.t.Error("the handover did not wait")
	}
	mend()
	testkit.Await(r.t, "the handover", r.vacant)
}

func (r *rig) expectAnAnswerToABeat(life record.Life) {
	go r.heard(elect.Packet{Kind: elect.Beat, From: 7, To: life, Sent: 1, Promise: time.Second}, netip.AddrPort{})
	select {
	case p := <-r.packets:
		if p.Kind != elect.Ack || p.To != 7 {
			r.t.Errorf("got %+v", p)
		}
	case <-time.After(testkit.Limit):
		r.t.Error("the beat was not answered")
	}
}

const long = 10 * time.Minute

func TestAHandoverWaitsForTheFenceAndABeatDoesNot(t *testing.T) {
	r := newRig(t, config.MaxFailover, long)
	r.stall.Lock()
	r.expectVacantOnlyAfter(func() {
		testkit.Await(t, "the write to the kernel", func() bool { return r.stalled.Load() > 0 })
		r.expectAnAnswerToABeat(r.Snapshot().Life)
		r.stall.Unlock()
	})
}

func TestAHandoverWaitsForABrokenFenceToBeMended(t *testing.T) {
	r := newRig(t, config.MaxFailover, long)
	r.breakFence(errors.New("broken"))
	r.expectVacantOnlyAfter(func() { r.breakFence(nil) })
}

func TestAHolderWhoseFenceIsStuckHandsOverOnceItHasClosed(t *testing.T) {
	r := newRig(t, 300*time.Millisecond, config.MinTTL)
	r.stall.Lock()
	testkit.Await(t, "the handover", r.vacant)
	if unfit := r.Snapshot().Standings["web"].Unfit; unfit != fenceStuck {
		t.Errorf("it is kept from web by %v", unfit)
	}
	r.stall.Unlock()
	testkit.Await(t, "web to be held again", r.answers)
}

// Or its route would stay announced, and its release hooks wait, while another node has the VIP.
func TestHeldHearsOfAReleaseWhileTheFenceIsStuck(t *testing.T) {
	r := newRig(t, 300*time.Millisecond, config.MinTTL)
	testkit.Await(t, "Held to hear of the gain", func() bool { return r.told(true) })
	r.stall.Lock()
	mend := sync.OnceFunc(r.stall.Unlock)
	defer mend()
	testkit.Await(t, "the handover", r.vacant)
	testkit.Await(t, "Held to hear of the release", func() bool { return r.told(false) })
	mend()
	testkit.Await(t, "Held to hear of the next gain", func() bool { return r.told(true) })
	r.stop()
	r.expectNothingLost()
}

// As for thousands of addresses on a busy host, the steps take several times failover in all.
func TestAFenceThatOpensStepByStepIsNotStuck(t *testing.T) {
	const failover = time.Second
	r := newRig(t, failover, long)
	r.Configure(elect.Wants{Failover: failover})
	testkit.Await(t, "Held to hear of the release", func() bool { return r.told(false) && r.vacant() })
	r.steps.Store(2000)
	r.Configure(wantWeb(failover))
	testkit.Await(t, "the last step", func() bool { return r.told(true) && !r.Behind() })
	if seat := r.Snapshot().Seats["web"]; seat.Term != 4 {
		t.Errorf("the seat is %+v", seat)
	}
}

func TestNothingIsLostBehindAnUnsteadyKernel(t *testing.T) {
	r := newRig(t, config.MaxFailover, long)
	stopKernel := background(t, func(ctx context.Context) {
		for ctx.Err() == nil {
			r.stall.Lock()
			time.Sleep(rand.N(20 * time.Millisecond))
			r.stall.Unlock()
			time.Sleep(rand.N(time.Millisecond))
		}
	})
	for range 2 {
		background(t, func(ctx context.Context) {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Microsecond) {
				r.Snapshot().Holder("web")
			}
		})
	}
	const rounds = 30
	for range rounds {
		r.Configure(elect.Wants{Failover: config.MaxFailover})
		testkit.Await(t, "the handover", r.vacant)
		r.Configure(wantWeb(config.MaxFailover))
		testkit.Await(t, "web to be held", func() bool { return r.Snapshot().Standings["web"].Open })
	}
	r.stop()
	stopKernel()
	r.expectNothingLost()
	if len(r.changes) != 1+2*rounds {
		t.Errorf("Held had %d changes", len(r.changes))
	}
}

func TestTheSessionIsEndedOnlyBehindAClosedFence(t *testing.T) {
	for _, failure := range []error{nil, errors.New("broken")} {
		r := newRig(t, config.MaxFailover, long)
		r.breakFence(failure)
		if r.stop(); r.ended.Load() != (failure == nil) || r.ended.Load() == r.answers() {
			t.Errorf("with the error %v: ended %t, and answers %t", failure, r.ended.Load(), r.answers())
		}
	}
}

func TestReadersAndBeatsDoNotWaitForEachOther(t *testing.T) {
	r := newRig(t, config.MaxFailover, long)
	r.Driver.mu.Lock()
	s := r.Snapshot()
	r.Driver.mu.Unlock()
	if s.Holder("web") != "lb1" || len(s.Claims) != 1 {
		t.Errorf("got %+v", s)
	}
	r.mirror.mu.Lock() // as a reader that is descheduled would
	defer r.mirror.mu.Unlock()
	r.expectAnAnswerToABeat(s.Life)
}

func background(t *testing.T, run func(context.Context)) (stop func()) {
	return testkit.Run(t, func(ctx context.Context) error { run(ctx); return nil })
}
