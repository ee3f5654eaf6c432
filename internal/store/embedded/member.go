// Package embedded runs an etcd member for vipd: alone and on no network port,
// or as one of several under mutual TLS that is derived from a shared secret.
//
// The member has a process of its own, because raft panics in goroutines where
// nothing can recover, and the VIPs must outlive that. Member is the daemon's
// end, and runner the other.
//
// The runner drives etcdserver directly. The embed package would add an HTTP
// gateway and metrics that nothing uses, and leave no way to talk to the other
// members before deciding whether to found a cluster.
package embedded

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vipd-project/vipd/internal/sys/wake"
)

const (
	pollPause  = 200 * time.Millisecond
	retryPause = time.Second

	refusedMemory = 10 * time.Second
	maxRefused    = 16
)

// Options are what stays the same for a Member's whole life.
type Options struct {
	Name     string
	Dir      string // its data
	Prefix   string // of the cluster's records
	Failover time.Duration
	Quota    int64 // the database's limit, in bytes; zero: the default
}

// Roster is what a reload can change. The zero one is that of a single host.
type Roster struct {
	Members  map[string]netip.AddrPort // client addresses; a node that is not among them runs no member
	Identity *Identity
}

// Member is this node's etcd member.
type Member struct {
	opts       Options
	log        *slog.Logger
	roster     wake.Value[Roster]
	problem    wake.Value[string]
	forming    atomic.Bool
	recoveries chan chan error

	mu       sync.Mutex
	process  *process      // nil unless etcd runs in it
	running  chan struct{} // closed while it does
	refused  map[netip.Addr]time.Time
	replaced []uint64
}

// New prepares a Member. Nothing happens until Run.
func New(opts Options, log *slog.Logger) *Member {
	return &Member{
		opts: opts, log: log, recoveries: make(chan chan error),
		running: make(chan struct{}), refused: map[netip.Addr]time.Time{}, replaced: loadReplaced(opts.Dir),
	}
}

// PeerURL returns where other members reach the one with a client address.
func PeerURL(client netip.AddrPort) string { return "https://" + PeerAddress(client).String() }

// PeerAddress is PeerURL as an address and a port.
func PeerAddress(client netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(client.Addr(), client.Port()+1)
}

// Set replaces the roster. Other secrets, or another address of its own, restart the member.
func (m *Member) Set(r Roster) { m.roster.Set(r) }

func (m *Member) orders(r Roster) orders {
	o := orders{Options: m.opts, Members: r.Members}
	if r.Identity != nil {
		o.Secrets = r.Identity.secrets
	}
	return o
}

// Run keeps the member running, as far as it can, until ctx ends. Problem says
// what stands in the way.
func (m *Member) Run(ctx context.Context) {
	var failed *verdict
	for ctx.Err() == nil {
		roster := m.roster.Get()
		if _, listed := roster.Members[m.opts.Name]; !listed && len(roster.Members) > 0 {
			m.problem.Set("")
			m.roster.Changed().Wait(ctx, nil)
			continue
		}
		o := m.orders(roster)
		o.Failed = failed
		p, err := spawn(o, m.hear)
		if err != nil {
			m.noteProblem("cannot start its process: " + err.Error())
			wake.Sleep(ctx, retryPause)
			continue
		}
		recovery := m.attend(ctx, p, roster)
		end := p.stop()
		m.setRunning(nil)
		if end.ran {
			failed = nil
		}
		switch {
		case recovery != nil:
			if err = m.recover(); err == nil {
				failed = nil
			}
			recovery <- err
		case end.failed != nil:
			failed = end.failed
			if !end.ran {
				wake.Sleep(ctx, pollPause)
			}
		case end.killed != nil: // by the kernel for lack of memory, say, which is no fault of its data
			m.noteProblem("its process ended (" + end.killed.Error() + "), and is started again")
			wake.Sleep(ctx, retryPause)
		}
	}
}

// attend returns when the process has ended or has to, with the request for a recovery if that is why.
func (m *Member) attend(ctx context.Context, p *process, began Roster) (recovery chan error) {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-p.ended:
			return nil
		case recovery = <-m.recoveries:
			return recovery
		case <-m.roster.Changed():
			// etcd reads its CAs only once. The restart also ends the connections that a dropped secret has made.
			r := m.roster.Get()
			if r.Members[m.opts.Name] != began.Members[m.opts.Name] || r.Identity != nil && !r.Identity.Equal(began.Identity) {
				return nil
			}
			p.order(m.orders(r))
		}
	}
}

// Recover makes a new cluster of this member alone, with the records that it has.
func (m *Member) Recover(ctx context.Context) error {
	done := make(chan error, 1)
	select {
	case m.recoveries <- done:
		return <-done
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *Member) recover() error {
	o := m.orders(m.roster.Get())
	o.Recover = true
	p, err := spawn(o, m.hear)
	if err != nil {
		return err
	}
	<-p.ended
	end := p.stop()
	if end.failed != nil {
		return errors.New(end.failed.Cause)
	}
	if end.killed == nil {
		m.problem.Set("")
	}
	return end.killed
}

func (m *Member) hear(p *process, n news) {
	switch {
	case n.Running != 0:
		m.problem.Set("")
		m.setRunning(p)
	case n.Problem != "":
		m.forming.Store(n.Forming)
		m.noteProblem(n.Problem)
	case n.Refused.IsValid():
		m.noteRefused(n.Refused)
	case n.Replaced != nil:
		m.mu.Lock()
		m.replaced = n.Replaced
		m.mu.Unlock()
	case n.Log != nil:
		m.log.Log(context.Background(), n.Log.Level, n.Log.Message, n.Log.Args...)
	}
}

func (m *Member) noteProblem(why string) {
	if m.problem.Set(why) != why {
		m.log.Warn("etcd member is not running", "why", why)
	}
}

func (m *Member) setRunning(p *process) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p != nil {
		close(m.running)
	} else if m.process != nil {
		m.running = make(chan struct{})
	}
	m.process = p
}

// Dial waits until the member runs, and connects to it without the network.
func (m *Member) Dial(ctx context.Context) (net.Conn, error) {
	for {
		m.mu.Lock()
		p, running := m.process, m.running
		m.mu.Unlock()
		if p != nil {
			return p.dial()
		}
		select {
		case <-running:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Problem says why the member is not running, and what to do about it. It is
// empty while all is well.
func (m *Member) Problem() string { return m.problem.Get() }

// Forming reports that when the member last waited, it had no data and waited for the others to found a cluster with.
func (m *Member) Forming() bool { return m.forming.Load() }

// Replaced reports whether a recovery is known to have ended the cluster with that id.
func (m *Member) Replaced(cluster uint64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Contains(m.replaced, cluster)
}

func (m *Member) noteRefused(host netip.Addr) {
	m.mu.Lock()
	m.forgetRefused()
	_, known := m.refused[host]
	room := known || len(m.refused) < maxRefused
	if room {
		m.refused[host] = time.Now()
	}
	m.mu.Unlock()
	if room && !known {
		m.log.Warn("refused a host that has another secret", "host", host)
	}
}

func (m *Member) forgetRefused() {
	maps.DeleteFunc(m.refused, func(_ netip.Addr, at time.Time) bool { return time.Since(at) > refusedMemory })
}

// RefusedHosts returns the hosts that were lately refused for having another secret.
func (m *Member) RefusedHosts() []netip.Addr {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.forgetRefused()
	return slices.SortedFunc(maps.Keys(m.refused), netip.Addr.Compare)
}
