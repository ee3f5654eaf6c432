package netif

import (
	"errors"
	"maps"
	"net/netip"
)

// An address leaves in two steps: its connections are reset, and then it is removed.

// clearWay removes, with their connections intact, departing and stray copies
// of addresses that are about to be added: IPv6 allows only one on a link.
func (p *plumber) clearWay(due []*entry) {
	if len(p.leaving)+len(p.host.strays) == 0 {
		return
	}
	coming := make(map[netip.Addr]netip.Prefix, len(due))
	for _, e := range due {
		coming[e.Zoned()] = e.Prefix
	}
	// One that stays is tried again later in work, which reports why.
	_ = p.removeIf(func(at linkAddr) bool { return coming[p.host.zoned(at)].IsValid() })
	_ = p.host.removeStrays(p.conn, func(s stray) bool {
		prefix := coming[p.host.zoned(s.linkAddr)]
		return prefix == s.prefix || prefix.Addr().Is6()
	})
}

func (p *plumber) removeReset() error {
	return p.removeIf(func(at linkAddr) bool { return p.leaving[at] })
}

func (p *plumber) removeIf(ready func(linkAddr) bool) error {
	err := p.host.remove(p.conn, addrsWhere(p.leaving, ready))
	maps.DeleteFunc(p.leaving, func(at linkAddr, _ bool) bool { return p.host.ours[at] == unmarked })
	return err
}

// A resetRound is one turn of the goroutine that resets connections.
type resetRound struct {
	addrs, owed []linkAddr
	connected   map[netip.Addr]bool // the local addresses that have connections, if any is owed
}

// startReset resets the connections of departing addresses on a goroutine of
// its own, because a busy host takes long to list them. It must come before the
// removal: IPv4 cannot send from an address that is gone.
func (p *plumber) startReset() {
	if p.resetting {
		return
	}
	round := resetRound{addrs: addrsWhere(p.leaving, func(at linkAddr) bool { return !p.leaving[at] }), owed: p.owed()}
	if len(round.addrs)+len(round.owed) == 0 {
		return
	}
	p.resetting = true
	go func() {
		switch count, err := p.resetter.reset(round.addrs); {
		case err != nil:
			p.log.Warn("cannot reset the connections of a released address", "err", err)
		case count > 0:
			p.log.Info("reset connections", "count", count, "why", "their address was released")
		}
		if len(round.owed) > 0 {
			round.connected = p.resetter.connected()
		}
		p.resetDone <- round
	}()
}

func (p *plumber) endReset(round resetRound) {
	p.resetting = false
	for _, at := range round.addrs {
		if _, still := p.leaving[at]; still {
			p.leaving[at] = true
		}
	}
	_ = p.removeReset() // or one that was suspended just now could not be recalled; work reports a failure
	p.recall(round.owed, round.connected)
}

// removeAll is the last thing that a plumber does.
func (p *plumber) removeAll() error {
	p.take(nil)
	for p.startReset(); p.resetting; p.startReset() {
		p.endReset(<-p.resetDone)
	}
	p.stale = true
	return errors.Join(p.review(), p.removeReset(), p.removeEmptyHomes(), p.letGo())
}
