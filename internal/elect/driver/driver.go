// Package driver runs an elect.Machine against etcd, the peer port and the fence.
// It decides nothing.
package driver

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// Options are what a Driver needs. None of the functions may block for long or call the Driver.
type Options struct {
	Identity elect.Identity
	Wants    elect.Wants
	Etcd     Etcd
	Peers    Peers // nil for a node that stands alone
	Links    Links // nil if no VIP will have a referee
	Fence    Fence
	Log      *slog.Logger
	Resume   *Checkpoint // of the last process, after a restart in place

	// Held is called once the fence has holds that differ in more than their deadlines.
	Held func(holds []elect.Hold, changes []elect.Change)
	// Observed is called with each update, once Snapshot shows it.
	Observed func(record.Update)
}

// Driver feeds one Machine. Its methods may be called from any goroutine.
type Driver struct {
	opts       Options
	events     chan event
	alarm      *clock.Alarm
	relist     wake.Signal
	fenceDue   wake.Signal
	ended      <-chan struct{}
	stopped    chan struct{}
	setStopped func()
	requests   sync.WaitGroup
	mirror     mirror
	// campaigns has room for a few at once, so that a thousand do not crowd out a takeover.
	campaigns chan struct{}

	// Packets and the alarm are handled on the goroutines that read them, which saves a
	// wake-up for each. Nothing that can wait is done under mu.
	mu       sync.Mutex
	ctx      context.Context // nil unless running
	machine  *elect.Machine
	failover time.Duration
	vips     int
	fencing  fencing
	wake     clock.Instant
	key      []byte
	life     record.Life
	observed []record.Update
	pausing  pausing
	pace     pace
}

type event func(m *elect.Machine, now clock.Instant)

// New returns a Driver that does nothing until Run.
func New(opts Options) *Driver {
	d := &Driver{
		opts: opts, machine: elect.New(opts.Identity, opts.Wants, clock.Now()), failover: opts.Wants.Failover, vips: len(opts.Wants.VIPs),
		events: make(chan event, 4096), relist: wake.NewSignal(), fenceDue: wake.NewSignal(),
		stopped: make(chan struct{}), campaigns: make(chan struct{}, 4), mirror: mirror{newest: new(step)},
	}
	d.mirror.at, d.setStopped = d.mirror.newest, sync.OnceFunc(func() { close(d.stopped) })
	if opts.Resume != nil {
		d.resume(opts.Resume)
		d.opts.Resume = nil
	}
	d.mirror.publish(d.machine.State())
	return d
}

// Run takes part in the election until ctx ends; it then closes the fence and
// gives up the session, unless it was halted. Once it runs, it fails only if another host has this node's name.
func (d *Driver) Run(ctx context.Context) error {
	alarm, err := clock.NewAlarm()
	if err != nil {
		return err
	}
	alarm.Set(0)
	ctx, cancel := context.WithCancel(ctx)
	d.mu.Lock()
	d.ctx, d.ended, d.alarm = ctx, ctx.Done(), alarm
	d.mu.Unlock()
	d.requests.Go(func() {
		for alarm.Wait() {
			d.apply(func(*elect.Machine) { d.wake = 0 })
		}
	})
	var fence sync.WaitGroup
	fence.Go(func() { d.moveFence(ctx) })
	d.requests.Go(func() { d.follow(ctx) })
	d.requests.Go(func() {
		d.opts.Etcd.KeepSession(ctx, func(lease int64) { d.post(func(m *elect.Machine, _ clock.Instant) { m.Leased(lease) }) })
	})
	if d.opts.Peers != nil {
		d.requests.Go(func() { d.opts.Peers.Receive(d.heard) })
	}

	err = d.loop(ctx)

	d.mu.Lock()
	d.ctx = nil
	halted := d.pausing.halted
	d.mu.Unlock()
	cancel()
	_ = alarm.Close()
	fence.Wait()
	fenced := !halted && d.opts.Fence.Allow(nil) == nil
	if !halted {
		d.opts.Held(nil, d.fencing.changes)
	}
	if d.opts.Peers != nil {
		_ = d.opts.Peers.Close()
	}
	d.requests.Wait()
	if fenced {
		d.opts.Etcd.EndSession()
	}
	return err
}

// loop turns until ctx ends. While it rests, events gather; packets and the Machine's timer do not wait.
func (d *Driver) loop(ctx context.Context) (err error) {
	var rested <-chan time.Time // nil unless it rests
	for err == nil && ctx.Err() == nil {
		events := d.events
		if rested != nil {
			events = nil
		}
		select {
		case <-ctx.Done():
		case <-rested:
			rested = nil
		case e := <-events:
			var rest time.Duration
			if rest, err = d.turn(e); rest > 0 {
				rested = time.After(rest)
			}
		}
	}
	return err
}

// turn applies an event and all that are queued behind it, so that a burst costs one plan.
func (d *Driver) turn(first event) (rest time.Duration, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pausing.halted {
		return 0, nil
	}
	began := clock.Now()
	first(d.machine, began)
	for range len(d.events) {
		e := <-d.events
		e(d.machine, clock.Now())
	}
	d.act()
	for _, u := range d.observed {
		d.opts.Observed(u)
	}
	d.observed = nil
	if other := d.machine.Usurper(); other != nil {
		return 0, fmt.Errorf("another live host (%v) already has the node name %q; give each host its own with the key `node`",
			other.Address.Addr(), other.Name)
	}
	return d.pace.rest(began, clock.Now(), d.vips, d.failover), nil
}

func (d *Driver) heard(p elect.Packet, from netip.AddrPort) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx != nil {
		d.machine.Heard(clock.Now(), p, from)
		d.act()
	}
}

// act does what the Machine decides.
func (d *Driver) act() {
	// Packets that came during a long plan must count now. One by one, each stale
	// answer would change a peer's standing, and cost another plan.
	if d.opts.Peers != nil {
		d.opts.Peers.Drain(func(p elect.Packet, from netip.AddrPort) { d.machine.Heard(clock.Now(), p, from) })
	}
	d.send(d.machine.Beat(clock.Now()))
	var obstacle *diag.Reason
	now := clock.Now()
	if began := d.fencing.began; began != 0 && now.Sub(began) > d.failover {
		obstacle = fenceStuck
	}
	d.machine.Obstruct(obstacle)
	if d.machine.RoundDue(now) {
		d.machine.EndRound(now, d.opts.Links.Hear())
	}
	a := d.machine.Decide(now, time.Now())
	if len(a.Questions) > 0 {
		d.opts.Links.Ask(a.Questions)
	}
	d.send(a.Packets)
	d.opts.Etcd.Renew(!a.Ailing)
	if d.fencing.want(a, d.opts.Fence.Err() != nil) {
		d.fenceDue.Send()
	}
	if f := &d.fencing; obstacle != nil && len(a.Holds) == 0 && f.excess() <= now {
		d.tell(nil, a.Layout, len(f.changes)) // the stuck fence has closed by itself
	}
	if until := d.sendWrites(); until != 0 {
		a.Wake = min(a.Wake, until)
	}
	if a.Read != nil {
		d.read(*a.Read)
	}
	d.campaign(a.Campaigns)
	if a.Relist {
		d.relist.Send()
	}
	if a.Wake != d.wake {
		d.wake = a.Wake
		d.alarm.Set(a.Wake)
	}
	d.mirror.publish(d.machine.State())
	if d.machine.Stopped() {
		d.setStopped()
	}
}

func (d *Driver) send(packets []elect.Datagram) {
	if d.opts.Peers == nil {
		return
	}
	if key, life := d.machine.Credentials(); key != nil && (life != d.life || !bytes.Equal(key, d.key)) {
		d.key, d.life = key, life
		if err := d.opts.Peers.Identify(key, life); err != nil {
			d.opts.Log.Warn("cannot filter the peer port", "err", err)
		}
	}
	for _, p := range packets {
		d.opts.Peers.Send(p.To, p.Packet)
	}
}

func (d *Driver) post(e event) {
	select {
	case d.events <- e:
	case <-d.ended:
	}
}

// Configure replaces what the node wants. Snapshots reflect it at once.
func (d *Driver) Configure(w elect.Wants) {
	d.apply(func(m *elect.Machine) { d.failover, d.vips = w.Failover, len(w.VIPs); m.Configure(w) })
}

// SetReport replaces what the node tells the others about itself.
func (d *Driver) SetReport(r record.Report) { d.apply(func(m *elect.Machine) { m.SetReport(r) }) }

// Force is elect.Machine.Force.
func (d *Driver) Force(vip string) (err error) {
	d.apply(func(m *elect.Machine) { err = m.Force(clock.Now(), vip) })
	return err
}

// Stop begins handing over. The channel is closed once no seat needs this node.
func (d *Driver) Stop() <-chan struct{} {
	d.apply((*elect.Machine).Stop)
	return d.stopped
}

func (d *Driver) apply(change func(*elect.Machine)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(d.machine)
	if d.ctx != nil {
		d.act()
	}
}

// Ping returns nil once the deciding loop has turned.
func (d *Driver) Ping(ctx context.Context) error {
	turned := make(chan struct{})
	select {
	case d.events <- func(*elect.Machine, clock.Instant) { close(turned) }:
	case <-ctx.Done():
	}
	select {
	case <-turned:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the election's loop is stuck: %w", ctx.Err())
	}
}
