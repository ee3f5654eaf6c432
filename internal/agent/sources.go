package agent

import (
	"maps"
	"slices"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/registry/dynaddr"
)

// addressesOf returns the addresses that a VIP has now, wherever they come from.
func (a *Agent) addressesOf(v *config.VIP) []config.Address {
	switch {
	case v.Pool != "":
		return a.registry.PoolAddresses(v)
	case dynaddr.Supplies(v):
		return a.sources.Addresses(v.Name)
	}
	return v.Addresses
}

func (a *Agent) followSources() {
	var want []dynaddr.Want
	for _, name := range slices.Sorted(maps.Keys(a.cfg.VIPs)) {
		if v := a.cfg.VIPs[name]; dynaddr.Supplies(v) {
			want = append(want, dynaddr.Want{VIP: v, Binding: a.registry.Binding(name), Tend: a.published.tending[name]})
		}
	}
	a.sources.Set(want)
}
