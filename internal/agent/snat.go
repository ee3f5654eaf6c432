package agent

import (
	"maps"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
)

// snatRetry is the wait before opening the source NAT again.
const snatRetry = time.Second

// translate keeps the source NAT of the VIPs that are served.
func (a *Agent) translate() {
	var want []plumbing.Translation
	for _, name := range slices.Sorted(maps.Keys(a.serving.vips)) {
		if s := a.serving.vips[name]; len(s.Config.SNATSources) > 0 {
			for _, address := range s.addresses {
				want = append(want, plumbing.Translation{Sources: s.Config.SNATSources, Addr: address.Prefix.Addr(), Link: address.Link})
			}
		}
	}
	failedBefore := a.snatErr != nil
	a.snatErr = nil
	if a.snat == nil && len(want) > 0 {
		snat, err := netif.OpenSourceNAT(a.log.Logger, a.inbox.ask(replumbing))
		if err != nil {
			if a.snatErr = err; !failedBefore {
				a.log.Error("cannot set up source NAT", "err", err)
			}
			a.pending(time.Now().Add(snatRetry))
			return
		}
		a.snat = snat
		a.network.start(snat.Run)
	}
	if a.snat != nil {
		a.snat.Set(want)
	}
}
