package service

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vipd-project/vipd/internal/health"
	"github.com/vipd-project/vipd/internal/ipvs"
	"github.com/vipd-project/vipd/internal/sys/nldump"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// gather is the least time between two decisions caused by checks. A whole
// farm changes verdict together at the start, or when its switch fails.
const gather = 50 * time.Millisecond

// Options are what a Farm needs from its owner.
type Options struct {
	Log *slog.Logger
	// Changed is called when Unfit, Ready, Services or Warnings may answer
	// differently. It must not block.
	Changed func()
	// Decided, if set, is given Services after each decision. It must not block.
	Decided func([]Service)
	// WatchKey serves etcd_key checks.
	WatchKey health.WatchKey
}

// Farm checks real servers and balances over them. Apart from Run and Status,
// its methods return at once.
type Farm struct {
	opts     Options
	monitor  *health.Monitor[checkKey]
	balancer *ipvs.Balancer
	newInput wake.Signal
	verdict  wake.Signal
	view     wake.Value[view]

	mu    sync.Mutex
	input Input
	byVIP map[string][]string // the names of each VIP's balanced services, in order
}

// view is the outcome of one decision. Nothing changes it afterwards.
type view struct {
	input    Input
	lists    []serverList
	services []Service // one for each list
	skipped  []string
	heldFrom map[string]uint64 // by VIP, the first table in which it was held
}

// New returns a Farm that does nothing until the first Set.
func New(opts Options) *Farm {
	f := &Farm{opts: opts, newInput: wake.NewSignal(), verdict: wake.NewSignal()}
	f.monitor = health.NewMonitor[checkKey](health.Options{Log: opts.Log, Changed: f.verdict.Send, WatchKey: opts.WatchKey})
	f.balancer = ipvs.New(opts.Log, opts.Changed)
	return f
}

// Set gives the farm everything that it goes by. It never blocks, and the
// caller does not change in afterwards. Repeating an input costs little: its
// Config, VIP.Config and Runtime are compared as pointers.
func (f *Farm) Set(in Input) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if in.equal(f.input) {
		return
	}
	if in.Config != f.input.Config {
		f.byVIP = map[string][]string{}
		for name, s := range in.Config.Services {
			if !s.NoBalancer {
				f.byVIP[s.VIP] = append(f.byVIP[s.VIP], name)
			}
		}
		for _, names := range f.byVIP {
			slices.Sort(names)
		}
	}
	f.input = in
	f.newInput.Send()
}

// Repair looks for drift in the kernel now, as after `nft flush ruleset`.
func (f *Farm) Repair() { f.balancer.Repair() }

// Run works until ctx ends. Services that still carry connections then stay
// in the kernel, for the next start to adopt or ipvs.Cleanup to remove.
func (f *Farm) Run(ctx context.Context) error {
	// The parts outlive the loop, to be given its last word.
	partsCtx, stopParts := context.WithCancel(context.WithoutCancel(ctx))
	var parts errgroup.Group
	parts.Go(func() error { return f.monitor.Run(partsCtx) })
	parts.Go(func() error { return f.balancer.Run(partsCtx) })
	f.loop(ctx)
	stopParts()
	return parts.Wait()
}

func (f *Farm) loop(ctx context.Context) {
	var (
		in      Input
		verdict = f.verdict
		rested  <-chan time.Time
	)
	for {
		select {
		case <-ctx.Done():
			if in.Config != nil {
				f.decide(in.released(), true)
			}
			return
		case <-f.newInput:
			old := in
			f.mu.Lock()
			in = f.input
			f.mu.Unlock()
			f.decide(in, true)
			if in.Config != old.Config && old.Config != nil {
				f.Repair()
			}
		case <-verdict:
			f.decide(in, false)
			verdict, rested = nil, time.After(gather)
		case <-rested:
			verdict, rested = f.verdict, nil
		}
	}
}

// decide brings the checks, the kernel and the view up to date.
func (f *Farm) decide(in Input, isNew bool) {
	old := f.view.Get()
	v := view{input: in, lists: old.lists, skipped: old.skipped, heldFrom: map[string]uint64{}}
	if isNew {
		v.lists, v.skipped = serverLists(in)
		f.monitor.Set(checks(v.lists))
	}
	verdicts := f.verdicts()
	for _, l := range v.lists {
		v.services = append(v.services, l.decide(verdicts))
	}
	serial := f.balancer.Set(table(v.lists, v.services, in.Config.IPVS, f.ownAddresses(v.lists)))
	for name, vip := range in.VIPs {
		if from, was := old.heldFrom[name]; vip.Held && was {
			v.heldFrom[name] = from
		} else if vip.Held {
			v.heldFrom[name] = serial
		}
	}
	f.view.Set(v)
	logChanges(f.opts.Log, old, v, isNew)
	f.opts.Changed()
	if f.opts.Decided != nil {
		f.opts.Decided(v.services)
	}
}

// verdicts reads every check at once. Asking for each would queue for the
// monitor's lock thousands of times, behind the running probes.
func (f *Farm) verdicts() results {
	all := f.monitor.Results()
	return func(key checkKey) health.Result { return all[key] }
}

// ownAddresses lists this host's addresses, if any service cares.
func (f *Farm) ownAddresses(all []serverList) map[netip.Addr]bool {
	if !slices.ContainsFunc(all, func(l serverList) bool { return keepsPacket(l.config) }) {
		return nil
	}
	addrs, err := nldump.ParsedAddresses()
	if err != nil {
		f.opts.Log.Error("cannot tell which servers are this host", "why", err)
	}
	own := make(map[netip.Addr]bool, len(addrs))
	for _, a := range addrs {
		if addr, ok := netip.AddrFromSlice(a.IP); ok {
			own[addr.Unmap()] = true
		}
	}
	return own
}
