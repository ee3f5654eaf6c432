package netif

import (
	"errors"
	"time"

	"github.com/mdlayher/netlink"

	"github.com/vipd-project/vipd/internal/netif/kernel"
)

// To add an IPv6 address, the kernel goes through every multicast group of the link, and it leaves the joining of the
// new address's group to a worker. So a list takes the square of its length, unless the additions keep ahead of that worker.

const (
	// leastBulk is how many new IPv6 addresses are worth adding together, and the lead that is worth going on for.
	leastBulk = 512
	// leadEvery is how often the lead is looked at.
	leadEvery = time.Second
)

// errUntried is the verdict on what was not sent, and is to be added in turn.
var errUntried = errors.New("not tried")

// splitOffBulk sets the new IPv6 addresses apart, if they are many.
func splitOffBulk(due []*entry) (rest, bulk []*entry) {
	for _, e := range due {
		if e.Prefix.Addr().Is6() && !e.Placed {
			bulk = append(bulk, e)
		} else {
			rest = append(rest, e)
		}
	}
	if len(bulk) < leastBulk {
		return due, nil
	}
	return rest, bulk
}

// together is the requester for a bulk. It gives up once it has no lead, as on a host with no core to spare:
// its threads then gain nothing, and would take time from the beats and the fence.
func (p *plumber) together(entries []*entry, messages []netlink.Message, guard func() error) []error {
	looked := time.Now()
	return kernel.RequestTogether(p.conn, messages, func(i int) error {
		if time.Since(looked) >= p.leadEvery {
			looked = time.Now()
			if e := entries[max(0, i-leastBulk)]; i < leastBulk || isLocal(p.lookups, e.Prefix.Addr(), e.link.index) {
				return errUntried
			}
		}
		if guard() != nil {
			return errUntried // some of the rest may need no fence
		}
		return nil
	})
}
