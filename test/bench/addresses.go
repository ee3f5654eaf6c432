package main

import (
	"fmt"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

func init() {
	for _, s := range []struct {
		name   string
		count  int
		strike fault
		bar    float64
	}{{"sigterm", 1000, terminate, 0.7}, {"power", 1000, powerLoss, 1}, {"10000", 10_000, powerLoss, 1}} {
		register(scenario{
			name:  "addresses-" + s.name,
			about: fmt.Sprintf("%d addresses in one VIP (at most 668 IPv4), until the client has heard every one announced", s.count),
			long:  s.count > 1000,
			run:   func(t lab.TB) { moveAddresses(t, s.count, s.strike, s.bar) },
		})
	}
}

func moveAddresses(t lab.TB, count int, strike fault, bar float64) {
	addresses := manyAddresses(count)
	v := newVipd(t, 300*time.Millisecond, addresses...)
	// Both use the same addresses, so each has a segment and a client of its own.
	other := v.Segment(lab.NetA)
	k := newKeepalived(t, other, 100*time.Millisecond, addresses...)
	clients := map[contender]*lab.Host{v: v.Client, k: other.Host("client2", 250)}

	duel(v, k, func(c contender, pause func()) (took time.Duration) {
		// Each repeats its announcements for 5 s after a move, which would slow the other.
		quiet := func() { time.Sleep(5 * time.Second); pause() }
		watchFault(clients[c], c, func(h *lab.Host, daemon *lab.Process) {
			took = untilAnnounced(t, clients[c], h, addresses, func() { strike(h, daemon) })
		}, quiet).Stop()
		return took
	}, bar)
}
