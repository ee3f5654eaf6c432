package elect

import (
	"net/netip"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// Kind says what a packet is.
type Kind uint8

// The kinds of packet.
const (
	Beat Kind = 1 // asks for a promise
	Ack  Kind = 2 // gives one
	// These go only to a node whose member record says that it confirms. They promise nothing.
	Query   Kind = 3 // asks whether the receiver could take a VIP up now
	Confirm Kind = 4 // says that it could: it has read etcd since the query came
	Notice  Kind = 5 // says that the sender has withdrawn from a life
)

// Packet is a beat or a query, the answer to one, or a notice.
type Packet struct {
	Kind     Kind
	From, To record.Life
	// Revision is that of the witness's member record, as the sender has seen it.
	Revision int64
	// Sent is when the beat left, on its sender's clock. An Ack repeats it.
	Sent clock.Instant
	// Promise is how long the witness is asked, or undertakes, not to withdraw.
	Promise time.Duration
	// Withdrawn is the life that a notice is about. It stands in the place of Promise.
	Withdrawn record.Life
}

// MaxPromise is the longest promise that a packet may carry.
const MaxPromise = 30 * time.Second

// Datagram is a packet and where it goes.
type Datagram struct {
	To     netip.AddrPort
	Packet Packet
}
