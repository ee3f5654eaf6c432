package driver

import (
	"context"
	"net/netip"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// Etcd is all that the election asks of etcd. Keys are without the cluster's prefix.
type Etcd interface {
	// Follow delivers one list-then-watch, until ctx ends.
	Follow(ctx context.Context, deliver func(record.Update))
	// KeepSession has a session at all times until ctx ends, and tells of each new one.
	KeepSession(ctx context.Context, leased func(lease int64))
	// Renew says, without blocking, whether the lease is to be renewed from now on.
	Renew(bool)
	// EndSession revokes the last lease, so that the others need not wait for it to lapse.
	EndSession()
	Read(ctx context.Context) (elect.ReadResult, error)
	// Commit makes the writes in one commit, and returns the outcome of each.
	Commit(ctx context.Context, writes []elect.Write) []elect.Outcome
	// Campaign returns once the campaign is in its VIP's queue.
	Campaign(ctx context.Context, e elect.Enqueue) error
}

// Peers is the peer port, as package peer has it.
type Peers interface {
	Identify(key []byte, life record.Life) error
	// Send never blocks.
	Send(to netip.AddrPort, p elect.Packet)
	// Receive delivers packets until Close.
	Receive(deliver func(elect.Packet, netip.AddrPort))
	// Drain delivers those that wait, in place of Receive. It never blocks.
	Drain(deliver func(elect.Packet, netip.AddrPort))
	Close() error
}

// Links carries the rounds of the VIPs that have a referee. Neither method blocks.
type Links interface {
	Ask([]elect.Question)
	// Hear returns all that has reached the host since Ask.
	Hear() map[string]elect.Answer
}

// Fence is the kernel's side of the holds.
type Fence interface {
	// Allow returns nil once the kernel allows no more than holds. It may take long.
	Allow(holds []elect.Hold) error
	// Behind reports at once that the kernel has yet to allow all of the last holds, and that Allow is to be called again.
	Behind() bool
	// Err returns at once why the fence does not work, if it does not.
	Err() error
}
