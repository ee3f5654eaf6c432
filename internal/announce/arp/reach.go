package arp

import (
	"net/netip"
	"time"
)

// Neighbours says whom to ask on each link, to learn whether its switch port passes traffic.
type Neighbours struct {
	Failover time.Duration
	Links    []string
	// Peers are the other live nodes' own addresses, on any of their links.
	Peers []netip.Addr
	// Doubt asks for answers that are as of this time or later, without waiting for the next round.
	Doubt time.Time
}
