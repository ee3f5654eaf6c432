package arp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

const againAfter = 2 * time.Second

type probeFunc func(context.Context, []announce.Address) (map[netip.Addr]net.HardwareAddr, error)

// Prober keeps a node that stands alone from an address that is another host's.
// With no cluster to tell it, it asks on the wire, and keeps a verdict on each.
type Prober struct {
	probe   probeFunc
	changed func()
	wake    wake.Signal

	mu       sync.Mutex
	verdicts map[announce.Address]*diag.Reason // nil while the address is free
	served   []plumbing.Address
}

var probing = &diag.Reason{Code: diag.Probing} // not asked about yet

// NewProber returns a Prober that calls changed, which must not block, when a verdict changes.
func NewProber(probe probeFunc, changed func()) *Prober {
	return &Prober{probe: probe, changed: changed, wake: wake.NewSignal()}
}

// Set lists the addresses to ask about. It never blocks.
func (p *Prober) Set(addresses []announce.Address) {
	p.mu.Lock()
	defer p.mu.Unlock()
	verdicts := make(map[announce.Address]*diag.Reason, len(addresses))
	for _, address := range addresses {
		verdict, known := p.verdicts[address]
		if !known {
			verdict = probing
			p.wake.Send()
		}
		verdicts[address] = verdict
	}
	p.verdicts = verdicts
}

// SetServed says which addresses this host has. The others are asked about
// again and again: what was free may be taken while this host cannot hold it.
func (p *Prober) SetServed(served []plumbing.Address) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.verdicts) > 0 && !slices.Equal(served, p.served) {
		p.served = served
		p.wake.Send()
	}
}

// Verdicts says of each address that has been asked about why it must not be taken, or nil.
func (p *Prober) Verdicts() map[announce.Address]*diag.Reason {
	p.mu.Lock()
	defer p.mu.Unlock()
	verdicts := maps.Clone(p.verdicts)
	maps.DeleteFunc(verdicts, func(_ announce.Address, r *diag.Reason) bool { return r == probing })
	return verdicts
}

// Run asks until ctx ends.
func (p *Prober) Run(ctx context.Context) error {
	var again <-chan time.Time
	for p.wake.Wait(ctx, again) {
		if doubtful := p.doubtful(); len(doubtful) > 0 {
			answered, err := p.probe(ctx, doubtful)
			if p.record(doubtful, answered, err) {
				p.changed()
			}
			again = time.After(againAfter)
		}
	}
	return nil
}

func (p *Prober) doubtful() []announce.Address {
	p.mu.Lock()
	defer p.mu.Unlock()
	doubtful := maps.Clone(p.verdicts)
	for _, served := range p.served {
		if address := (announce.Address{Addr: served.Prefix.Addr(), Link: served.Link}); doubtful[address] == nil {
			delete(doubtful, address)
		}
	}
	return slices.Collect(maps.Keys(doubtful))
}

// record takes in a probe's result, and reports whether it is news.
func (p *Prober) record(asked []announce.Address, answered map[netip.Addr]net.HardwareAddr, err error) (news bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	unasked, partly := errors.AsType[UnaskedError](err)
	for _, address := range asked {
		old, listed := p.verdicts[address]
		if !listed {
			continue
		}
		if partly {
			err = unasked[address.Addr]
		}
		var verdict *diag.Reason
		if mac, taken := answered[address.Addr]; taken {
			verdict = &diag.Reason{Code: diag.AddressInUse, Text: fmt.Sprintf("%v already answers for %v on %s", mac, address.Addr, address.Link)}
		} else if err != nil {
			verdict = &diag.Reason{Code: diag.AddressInUse, Text: "cannot tell whether another host has its address: " + err.Error()}
		}
		p.verdicts[address] = verdict
		news = news || (old == nil) != (verdict == nil) || old != nil && *old != *verdict
	}
	return news
}
