package dynaddr

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

const leaseTime = 100 * time.Second

// world is one VIP's etcd record, server and nodes, on a synctest clock.
type world struct {
	t   *testing.T
	vip *config.VIP

	mu       sync.Mutex
	nodes    []*node
	renewing *node
	binding  record.Binding
	etcdDown bool
	// serves is the DHCP server's address for the VIP, or the name's addresses.
	// With "" nothing answers, and "A ?" has no answer for IPv6.
	serves string
}

type node struct {
	*Keeper
	changes atomic.Int32
}

// story runs body in a world with a VIP like vip.
func story(t *testing.T, vip config.VIP, serves string, body func(*world)) {
	synctest.Test(t, func(t *testing.T) { body(&world{t: t, vip: &vip, serves: serves}) })
}

// start adds a node whose wall clock is ahead by skew.
func (w *world) start(skew time.Duration) *node {
	n := &node{}
	n.Keeper = NewKeeper(Options{Log: slog.New(slog.DiscardHandler), Changed: func() { n.changes.Add(1) }, Publish: w.publish})
	boot := time.Now()
	n.now = func() instant { return instant{time.Now().Add(skew), clock.Instant(time.Since(boot) + 1)} }
	n.ask = func(vip *config.VIP) asker {
		if vip.DHCP == nil {
			return resolver{vip.Resolve, w.lookup}.ask
		}
		return func(_ context.Context, last record.Binding, live bool) answer {
			return w.lease(n.now().wall, last, live)
		}
	}
	var running sync.WaitGroup
	running.Go(func() { _ = n.Run(w.t.Context()) })
	w.t.Cleanup(running.Wait)
	w.then(0, func() { w.nodes = append(w.nodes, n) })
	return n
}

// then changes the world, and lets time pass.
func (w *world) then(wait time.Duration, change func()) {
	w.mu.Lock()
	change()
	w.broadcast()
	w.mu.Unlock()
	time.Sleep(wait)
	synctest.Wait()
}

func (w *world) broadcast() {
	for _, n := range w.nodes {
		n.Set([]Want{{VIP: w.vip, Binding: w.binding, Renew: n == w.renewing}})
	}
}

func (w *world) publish(_ context.Context, _ string, b record.Binding) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.etcdDown || b.Revision != w.binding.Revision {
		return errors.New("no")
	}
	b.Revision++
	w.binding = b
	w.broadcast()
	return nil
}

func (w *world) lookup(_ context.Context, family, _ string) (addrs []netip.Addr, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.serves == "" || family == "ip6" && strings.HasSuffix(w.serves, "?") {
		return nil, errors.New("i/o timeout")
	}
	for word := range strings.FieldsSeq(w.serves) {
		if addr, err := netip.ParseAddr(word); err == nil && addr.Is4() == (family == "ip4") {
			addrs = append(addrs, addr)
		}
	}
	return addrs, nil
}

func (w *world) lease(now time.Time, last record.Binding, live bool) answer {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.serves == "" {
		return answer{err: errors.New("silence")}
	}
	if live && last.Addresses[0].String() != w.serves {
		return answer{binding: &record.Binding{Source: record.FromDHCP}, err: errors.New("refused")}
	}
	return answer{next: leaseTime / 2, binding: &record.Binding{
		Source:    record.FromDHCP,
		Addresses: []netip.Prefix{netip.MustParsePrefix(w.serves)},
		Lease:     &record.Lease{Start: now, Duration: leaseTime},
	}}
}

func (w *world) expect(want string, nodes ...*node) {
	w.t.Helper()
	for i, n := range nodes {
		var got []string
		for _, a := range n.Addresses("") {
			got = append(got, a.Prefix.String())
		}
		if strings.Join(got, " ") != want {
			w.t.Fatalf("node %d of those asked has %v, want %q", i, got, want)
		}
	}
}

func (w *world) expectProblem(n *node, want string) {
	w.t.Helper()
	if got := fmt.Sprint(n.Warnings()); !strings.Contains(got, want) {
		w.t.Fatalf("got %s, want %q", got, want)
	}
}

func TestFollowingAName(t *testing.T) {
	story(t, config.VIP{Resolve: "api.example"}, "192.0.2.2 2001:db8::1 192.0.2.1 192.0.2.2", func(w *world) {
		a, b := w.start(0), w.start(0)
		w.expect("", a, b)
		w.then(time.Minute, func() { w.renewing = a })
		const first = "192.0.2.1/32 192.0.2.2/32 2001:db8::1/128"
		w.expect(first, a, b)

		var many string
		for i := range maxResolved + 1 {
			many += fmt.Sprintf(" 198.51.100.%d", i+1)
		}
		for serves, problem := range map[string]string{
			"":                      "resolve-failed : looking up api.example: i/o timeout",
			"192.0.2.1 192.0.2.2 ?": "i/o timeout",
			"nothing":               "does not exist",
			"0.0.0.0 127.0.1.1 ::":  "no usable address",
			many:                    "the limit is 64",
		} {
			w.then(time.Minute, func() { w.serves = serves })
			w.expect(first, a, b)
			w.expectProblem(a, problem)
		}
		if w.binding.Revision != 1 {
			w.t.Errorf("%d writes for one answer", w.binding.Revision)
		}

		w.then(time.Minute, func() { w.serves, w.etcdDown = "192.0.2.9", true })
		w.expect(first, a, b)
		w.expectProblem(a, "cannot be written to etcd")
		w.then(publishRetry, func() { w.etcdDown = false })
		w.expect("192.0.2.9/32", a, b)
		w.expectProblem(a, "[]")

		w.then(0, func() { w.vip = &config.VIP{DHCP: &config.DHCP{}}; w.serves = "" })
		w.expect("", a, b)
	})
}

const leased = "192.0.2.150/24"

var dhcpVIP = config.VIP{DHCP: &config.DHCP{}}

func TestLeaseOutlivesItsHolderButNotItself(t *testing.T) {
	story(t, dhcpVIP, leased, func(w *world) {
		a, b, slow := w.start(0), w.start(0), w.start(-time.Hour)
		w.then(10*leaseTime, func() { w.renewing = a })
		w.expect(leased, a, b, slow)

		w.then(leaseTime*9/10, func() { w.renewing, w.serves, w.etcdDown = b, "", true })
		w.expect(leased, a, b, slow)
		w.expectProblem(b, "dhcp-failed")
		time.Sleep(leaseTime / 11)
		w.expect("", a, b, slow, w.start(0))
		if a.changes.Load() != 1 || b.changes.Load() != 1 || slow.changes.Load() != 1 {
			w.t.Error("the end of the lease was not reported once to each")
		}

		w.then(slowestRetry, func() { w.serves, w.etcdDown = leased, false })
		w.expect(leased, a, b, slow)
	})
}

func TestHolderRenewsWhileEtcdIsDown(t *testing.T) {
	story(t, dhcpVIP, leased, func(w *world) {
		a, b := w.start(0), w.start(0)
		w.then(0, func() { w.renewing = a })
		w.then(10*leaseTime, func() { w.etcdDown = true })
		w.expect(leased, a)
		w.expect("", b)
		if a.changes.Load() != 0 {
			w.t.Error("the holder was disturbed")
		}
		w.then(publishRetry, func() { w.etcdDown = false })
		w.expect(leased, a, b)
	})
}

func TestRefusedLeaseEndsAtOnce(t *testing.T) {
	story(t, dhcpVIP, leased, func(w *world) {
		a, b := w.start(0), w.start(0)
		w.then(0, func() { w.renewing = a })
		w.then(leaseTime*6/10, func() { w.serves, w.etcdDown = "192.0.2.151/24", true })
		w.expect("", a) // and the new address is not used before etcd has it
		w.then(publishRetry, func() { w.etcdDown = false })
		w.expect("192.0.2.151/24", a, b)
	})
}

func TestRemaining(t *testing.T) {
	start := time.Unix(1e9, 0)
	for _, c := range []struct{ duration, age, want time.Duration }{
		{leaseTime, 0, 95 * time.Second},
		{leaseTime, -time.Hour, 95 * time.Second},
		{leaseTime, 90 * time.Second, 5 * time.Second},
		{leaseTime, time.Hour, 0},
		{24 * time.Hour, time.Hour, 23*time.Hour - time.Minute},
		{-time.Hour, -2 * time.Hour, 0},
	} {
		if got := Remaining(record.Lease{Start: start, Duration: c.duration}, start.Add(c.age)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
