// Package dynaddr looks after addresses that come from DNS or DHCP. One node asks
// and publishes the answer in etcd as the VIP's binding; all read it from there.
package dynaddr

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// Options are what a Keeper needs from its owner.
type Options struct {
	Log     *slog.Logger
	Cluster string // part of each VIP's DHCP client id
	// Changed is called when Addresses changes other than through Set: a lease
	// expired, was refused or was won back. It must not block.
	Changed func()
	// Publish writes a VIP's binding, if etcd still has it at binding.Revision.
	Publish func(ctx context.Context, vip string, binding record.Binding) error
}

// Want is a VIP with `resolve` or `dhcp`.
type Want struct {
	VIP     *config.VIP
	Binding record.Binding // as last seen in etcd; zero if there is none
	// Renew makes this node the one that asks DNS or DHCP. Set it on the holder,
	// or on one candidate while there is none, and keep it while etcd is down.
	Renew bool
}

// Keeper follows names and keeps leases.
type Keeper struct {
	opts Options
	wake wake.Signal
	now  func() instant
	ask  func(vip *config.VIP) asker

	mu   sync.Mutex
	vips map[string]*entry
}

// entry is one VIP. Keeper.mu guards it.
type entry struct {
	knowledge
	vip     *config.VIP
	renew   bool
	renewer *renewer
	usable  bool // whether the owner last had cause to think that it has addresses
	problem string
}

// NewKeeper returns a Keeper with no VIPs.
func NewKeeper(opts Options) *Keeper {
	return &Keeper{
		opts: opts,
		wake: wake.NewSignal(),
		now:  func() instant { return instant{time.Now(), clock.Now()} },
		ask: func(vip *config.VIP) asker {
			if vip.DHCP != nil {
				return newDHCPClient(opts.Cluster, vip).ask
			}
			return resolver{vip.Resolve, systemLookup}.ask
		},
	}
}

// Set makes want the exact set of VIPs. It never blocks, and Addresses follows at once.
func (k *Keeper) Set(want []Want) {
	now := k.now()
	k.mu.Lock()
	defer k.mu.Unlock()
	vips := make(map[string]*entry, len(want))
	for _, w := range want {
		e := k.vips[w.VIP.Name]
		if e == nil {
			e = &entry{}
		}
		e.vip, e.renew = w.VIP, w.Renew
		e.see(w.Binding, now)
		e.usable = len(e.current(now.steady)) > 0
		vips[w.VIP.Name] = e
	}
	k.vips = vips
	k.wake.Send()
}

// Addresses returns the addresses that a VIP has now: none before the first
// answer, and none once its lease has expired.
func (k *Keeper) Addresses(vip string) []config.Address {
	k.mu.Lock()
	defer k.mu.Unlock()
	e := k.vips[vip]
	if e == nil {
		return nil
	}
	var addresses []config.Address
	for _, prefix := range e.current(k.now().steady) {
		addresses = append(addresses, config.Address{Prefix: prefix, Interface: e.vip.Interface})
	}
	return addresses
}

// Warnings lists the VIPs that this node renews without success.
func (k *Keeper) Warnings() []diag.Warning {
	k.mu.Lock()
	defer k.mu.Unlock()
	var problems []diag.Warning
	for _, name := range slices.Sorted(maps.Keys(k.vips)) {
		if e := k.vips[name]; e.renew && e.problem != "" {
			code := diag.ResolveFailed
			if e.vip.DHCP != nil {
				code = diag.DHCPFailed
			}
			problems = append(problems, diag.Warning{Code: code, VIP: name, Message: name + ": " + e.problem})
		}
	}
	return problems
}

// Run does the work until ctx ends. It gives no lease back: a successor needs it.
func (k *Keeper) Run(ctx context.Context) error {
	var (
		running  sync.WaitGroup
		renewers = map[*renewer]context.CancelFunc{}
	)
	defer running.Wait()
	for {
		wanted, changed, expiry := k.review()
		for r, stop := range renewers {
			if !wanted[r] {
				stop()
				delete(renewers, r)
			}
		}
		for r := range wanted {
			if renewers[r] == nil {
				ctx, stop := context.WithCancel(ctx)
				renewers[r] = stop
				running.Go(func() { r.run(ctx) })
			}
		}
		for name, usable := range changed {
			k.opts.Changed()
			if !usable {
				k.opts.Log.Warn("lease ended", "vip", name)
			}
		}
		if !k.wake.Wait(ctx, expiry) {
			return nil
		}
	}
}

// review returns the renewers that should run, the VIPs that have gained or
// lost their addresses unannounced, and a channel for the next lease's end.
func (k *Keeper) review() (renewers map[*renewer]bool, changed map[string]bool, expiry <-chan time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	renewers, changed = map[*renewer]bool{}, map[string]bool{}
	now, next := k.now().steady, clock.Instant(0)
	for name, e := range k.vips {
		if e.renewer != nil && (!e.renew || !sameSource(e.renewer.vip, e.vip)) {
			e.renewer, e.problem = nil, ""
		}
		if e.renew {
			if e.renewer == nil {
				e.renewer = &renewer{keeper: k, entry: e, vip: e.vip}
			}
			renewers[e.renewer] = true
		}
		if usable := len(e.current(now)) > 0; usable != e.usable {
			e.usable, changed[name] = usable, usable
		}
		if e.until > now && (next == 0 || e.until < next) {
			next = e.until
		}
	}
	if next != 0 {
		expiry = time.After(next.Sub(now))
	}
	return renewers, changed, expiry
}

func (e *entry) current(now clock.Instant) []netip.Prefix {
	if e.vip.DHCP != nil {
		return e.addresses(record.FromDHCP, now)
	}
	return e.addresses(record.FromDNS, now)
}

func sameSource(a, b *config.VIP) bool {
	if a.DHCP != nil && b.DHCP != nil {
		return *a.DHCP == *b.DHCP && a.Interface == b.Interface
	}
	return a.Resolve == b.Resolve
}
