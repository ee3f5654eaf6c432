package driver

import (
	"context"
	"errors"
	"log/slog"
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
	packets chan elect.Packet
	closed  chan struct{}
	ended   atomic.Bool

	mu      sync.Mutex
	open    clock.Instant // until when the kernel lets web answer
	failure error
}

func newRig(t *testing.T, failover, ttl time.Duration) *rig {
	s, log := storetest.New(t), slog.New(slog.DiscardHandler)
	_, err := s.Client().Put(t.Context(), s.Prefix()+record.SeatPrefix+"web", string(record.Encode(record.Seat{Term: 1})))
	testkit.Must(t, err)
	r := &rig{t: t, Etcd: NewEtcd(s, ttl, log), packets: make(chan elect.Packet, 16), closed: make(chan struct{})}
	web := &elect.Want{Config: &config.VIP{Name: "web"}, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.100")}}
	r.Driver = New(Options{
		Identity: elect.Identity{Node: "lb1", TTL: ttl}, Wants: elect.Wants{Failover: failover, VIPs: map[string]*elect.Want{"web": web}},
		Etcd: r, Peers: r, Fence: r, Log: log,
		Held: func([]elect.Hold, []elect.Change) {}, Observed: func(record.Update) {},
	})
	r.stop = testkit.Run(t, r.Run)
	testkit.Await(t, "web to be held with its address", func() bool { return r.answers() })
	return r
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
	r.mu.Lock()
	defer r.mu.Unlock()
	if h := elect.FindHold(holds, "web"); r.failure == nil {
		if r.open = h.Until; len(h.Addresses) == 0 {
			r.open = 0
		}
	}
	return r.failure
}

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
