// Package exec has a provider send a floating address to this node, by running
// the operator's commands.
package exec

import (
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// atOnce bounds the commands running together, to spare host and provider when
// many VIPs arrive at once.
const atOnce = 8

// Provider is the announcer behind announce = ["exec"].
type Provider struct {
	announce.Plain
	log     *slog.Logger
	changed func()
	want    wake.Value[[]announce.VIP]
	slots   chan struct{}

	mu      sync.Mutex
	keepers map[string]*keeper
}

var _ announce.Announcer = (*Provider)(nil)

// New returns a Provider that holds nothing. It calls changed, which must not block, when its Health changes.
func New(log *slog.Logger, changed func()) *Provider {
	return &Provider{log: log, changed: changed, slots: make(chan struct{}, atOnce), keepers: map[string]*keeper{}}
}

// Set makes want the exact set kept assigned. The command running for a VIP
// that is dropped is killed.
func (p *Provider) Set(want []announce.VIP) { p.want.Set(want) }

// Run works until ctx ends. There is nothing to withdraw: the next holder's
// assign takes the address away.
func (p *Provider) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	for p.want.Changed().Wait(ctx, nil) {
		p.apply(ctx, &running)
	}
	return nil
}

func (p *Provider) apply(ctx context.Context, running *sync.WaitGroup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	want, old := p.want.Get(), p.keepers
	p.keepers = make(map[string]*keeper, len(want))
	for _, v := range want {
		k := old[v.Config.Name]
		delete(old, v.Config.Name)
		if k == nil {
			ctx, stop := context.WithCancel(ctx)
			k = &keeper{log: p.log.With("vip", v.Config.Name), changed: p.changed, slots: p.slots, stop: stop, wake: wake.NewSignal()}
			k.vip.Set(v)
			running.Go(func() { k.run(ctx) })
		}
		k.set(v)
		p.keepers[v.Config.Name] = k
	}
	for _, k := range old {
		k.stop()
	}
}

// Health says for each VIP whether the provider has taken it in this term.
func (p *Provider) Health() announce.Health {
	p.mu.Lock()
	defer p.mu.Unlock()
	h := announce.Health{Acks: make(map[string]announce.Ack, len(p.keepers))}
	for name, k := range p.keepers {
		h.Acks[name] = k.ack.Get()
	}
	return h
}

// Warnings lists the VIPs that the provider is not known to send here.
func (p *Provider) Warnings() []diag.Warning {
	p.mu.Lock()
	defer p.mu.Unlock()
	var problems []diag.Warning
	for _, name := range slices.Sorted(maps.Keys(p.keepers)) {
		if problem := p.keepers[name].problem.Get(); problem.Code != "" {
			problems = append(problems, problem)
		}
	}
	return problems
}

// sameAssignment reports whether what was done for a still stands for b.
func sameAssignment(a, b announce.VIP) bool {
	return a.Term == b.Term && a.Epoch == b.Epoch &&
		slices.Equal(a.Addresses, b.Addresses) && reflect.DeepEqual(a.Config.Exec, b.Config.Exec)
}
