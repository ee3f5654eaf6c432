// Package upnp asks the gateway on a VIP's link to forward its services' ports.
//
// A forwarding names the VIP, not its holder, so it stays as it is in a move.
// Its lease is short: a gateway may accept a request only from the address that
// it concerns, and a node that has given the VIP up cannot send one.
package upnp

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// Announcer is the [announce.Announcer] for announce = ["upnp"].
type Announcer struct {
	announce.Plain
	log  *slog.Logger
	want wake.Value[wanted]

	mu       sync.Mutex
	failures map[announce.Address]diag.Warning
}

type wanted struct {
	vips     map[announce.Address]announce.VIP // by its first IPv4 address
	unusable []diag.Warning
}

// New returns an Announcer with nothing to announce.
func New(log *slog.Logger) *Announcer {
	return &Announcer{log: log, failures: map[announce.Address]diag.Warning{}}
}

// Set makes want the exact set of VIPs whose ports are forwarded.
func (a *Announcer) Set(want []announce.VIP) {
	w := wanted{vips: make(map[announce.Address]announce.VIP, len(want))}
	for _, vip := range want {
		if i := slices.IndexFunc(vip.Addresses, func(a announce.Address) bool { return a.Addr.Is4() }); i >= 0 {
			w.vips[vip.Addresses[i]] = vip
		} else {
			w.unusable = append(w.unusable, diag.Warning{Code: diag.UPnPFailed, VIP: vip.Config.Name, Message: "UPnP forwards only to an IPv4 address, and the VIP has none"})
		}
	}
	a.want.Set(w)
}

// Warnings lists the VIPs whose ports are not all forwarded.
func (a *Announcer) Warnings() []diag.Warning {
	a.mu.Lock()
	defer a.mu.Unlock()
	want := a.want.Get()
	problems := slices.Clone(want.unusable)
	for address, p := range a.failures {
		if _, held := want.vips[address]; held {
			problems = append(problems, p)
		}
	}
	slices.SortFunc(problems, func(p, q diag.Warning) int { return cmp.Compare(p.VIP, q.VIP) })
	return problems
}

// Run keeps the ports forwarded until ctx ends, then withdraws those of VIPs
// that no other node has taken.
func (a *Announcer) Run(ctx context.Context) error {
	forwarders := map[announce.Address]*forwarder{}
	ended := make(chan announce.Address)
	done := ctx.Done()
	for done != nil || len(forwarders) > 0 {
		select {
		case <-done:
			done = nil
		case <-a.want.Changed():
		case address := <-ended:
			delete(forwarders, address)
		}
		for _, f := range forwarders {
			f.wake.Send()
		}
		for address := range a.want.Get().vips {
			if forwarders[address] == nil && ctx.Err() == nil {
				f := &forwarder{owner: a, address: address, wake: wake.NewSignal()}
				forwarders[address] = f
				go func() {
					f.run(ctx)
					ended <- address
				}()
			}
		}
	}
	return nil
}

// report records how the last attempt for a VIP went, and logs a first failure.
func (a *Announcer) report(address announce.Address, name string, err error) {
	a.mu.Lock()
	_, known := a.failures[address]
	delete(a.failures, address)
	if err != nil {
		a.failures[address] = diag.Warning{Code: diag.UPnPFailed, VIP: name, Message: err.Error()}
	}
	a.mu.Unlock()
	if err != nil && !known {
		a.log.Warn("cannot forward ports by UPnP", "vip", name, "err", err)
	}
}
