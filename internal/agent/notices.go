package agent

import (
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/notify"
)

// noticeLimit is how long an address that is slow to go can hold up on_release.
const noticeLimit = 5 * time.Second

// A notice is a release that the hooks hear of once the addresses are gone.
type notice struct {
	notify.Event
	latest time.Time
}

// giveNotices tells the hooks of the releases that are complete, and of those
// whose VIP is back, so that each comes before the next on_acquire.
func (a *Agent) giveNotices(state plumbing.Snapshot) {
	a.serving.notices = slices.DeleteFunc(a.serving.notices, func(n notice) bool {
		if a.serving.vips[n.VIP.Name] == nil && slices.ContainsFunc(n.Addresses, state.Leaving) && a.pending(n.latest) {
			return false
		}
		a.hooks.Released(n.Event)
		return true
	})
}

// awaitNotices leaves none waiting in a daemon that is stopping, whose loop may not turn again.
func (a *Agent) awaitNotices() {
	for a.stopping && len(a.serving.notices) > 0 {
		time.Sleep(time.Millisecond)
		a.giveNotices(a.addresses.Snapshot())
	}
}
