package dynaddr

import (
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// instant is a reading of both of a node's clocks.
type instant struct {
	wall   time.Time
	steady clock.Instant
}

func sameBinding(a, b record.Binding) bool {
	return a.Source == b.Source && a.From == b.From && slices.Equal(a.Addresses, b.Addresses) && sameLease(a.Lease, b.Lease)
}

// knowledge decides which addresses one VIP has. Only etcd can give it one, so
// that nodes agree. But what the DHCP server tells this node extends or ends
// the lease at once, even while etcd is down.
type knowledge struct {
	shared record.Binding // from etcd
	until  clock.Instant  // when the lease of its address ends

	own      record.Binding // what this node last heard from DNS or DHCP itself
	ownUntil clock.Instant
}

func leaseEnd(b record.Binding, now instant) clock.Instant {
	if b.Lease == nil {
		return 0
	}
	return now.steady.Add(Remaining(*b.Lease, now.wall))
}

// see takes in the binding that etcd has.
func (k *knowledge) see(b record.Binding, now instant) {
	switch {
	case sameBinding(b, k.shared):
	case sameBinding(b, k.own):
		k.until = k.ownUntil
	default:
		k.until = leaseEnd(b, now)
	}
	k.shared = b
}

// learn takes in an answer from DNS or DHCP. An empty one is a refusal.
func (k *knowledge) learn(b record.Binding, now instant) {
	k.own, k.ownUntil, k.until = b, leaseEnd(b, now), 0
	if slices.Equal(b.Addresses, k.shared.Addresses) {
		k.until = k.ownUntil
	}
}

// addresses returns what the VIP may use now.
func (k *knowledge) addresses(source record.Source, now clock.Instant) []netip.Prefix {
	if k.shared.Source != source || source == record.FromDHCP && now >= k.until {
		return nil
	}
	return k.shared.Addresses
}
