// Package peer carries beats and promises between nodes over UDP.
package peer

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"strconv"
	"time"

	"github.com/vipd-project/vipd/internal/sys/clock"
)

// Life names one run of one node. It is random, and never zero.
type Life uint64

// String returns the life in hexadecimal.
func (l Life) String() string { return fmt.Sprintf("%016x", uint64(l)) }

// MarshalText writes a string, because not every JSON reader keeps 64 bits of a number.
func (l Life) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (l *Life) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	*l = Life(n)
	return err
}

// Kind says what a packet is.
type Kind uint8

// The kinds of packet.
const (
	Beat Kind = 1 // asks for a promise
	Ack  Kind = 2 // gives one
)

// Packet is a beat or its acknowledgement.
type Packet struct {
	Kind     Kind
	From, To Life
	// Revision is that of the witness's member record, as the beat's sender has seen it.
	Revision int64
	// Sent is when the beat left, on its sender's clock. An Ack repeats it.
	Sent clock.Instant
	// Promise is how long the witness is asked, or undertakes, not to withdraw.
	Promise time.Duration
}

// MaxPromise is the longest promise that a packet may carry.
const MaxPromise = 30 * time.Second

const (
	version = 1
	// A packet is a header (magic, version, key tag), the kind, five 64-bit
	// fields and a truncated HMAC.
	headerSize = 7
	signedSize = headerSize + 1 + 5*8
	packetSize = signedSize + 16
)

var (
	errForeign = errors.New("not a packet of this cluster and version")
	errForged  = errors.New("wrong signature")
	errInvalid = errors.New("a field is out of range")
)

// codec signs and checks one cluster's packets. It is not safe for concurrent use.
type codec struct {
	header [headerSize]byte
	mac    hash.Hash
	sum    [sha256.Size]byte
}

func newCodec(key []byte) *codec {
	c := &codec{header: [headerSize]byte{'v', 'p', version}, mac: hmac.New(sha256.New, key)}
	// The tag lets the kernel drop other traffic before it can fill the socket.
	copy(c.header[3:], c.sign([]byte("vipd key tag")))
	return c
}

func (c *codec) sign(data []byte) []byte {
	c.mac.Reset()
	c.mac.Write(data)
	return c.mac.Sum(c.sum[:0])[:packetSize-signedSize]
}

func (c *codec) encode(p Packet) []byte {
	b := append(make([]byte, 0, packetSize), c.header[:]...)
	b = append(b, byte(p.Kind))
	for _, field := range [...]uint64{uint64(p.From), uint64(p.To), uint64(p.Revision), uint64(p.Sent), uint64(p.Promise)} {
		b = binary.BigEndian.AppendUint64(b, field)
	}
	return append(b, c.sign(b)...)
}

func (c *codec) decode(b []byte) (Packet, error) {
	if len(b) != packetSize || [headerSize]byte(b) != c.header {
		return Packet{}, errForeign
	}
	if !hmac.Equal(b[signedSize:], c.sign(b[:signedSize])) {
		return Packet{}, errForged
	}
	field := func(i int) uint64 { return binary.BigEndian.Uint64(b[headerSize+1+8*i:]) }
	p := Packet{
		Kind: Kind(b[headerSize]), From: Life(field(0)), To: Life(field(1)),
		Revision: int64(field(2)), Sent: clock.Instant(field(3)), Promise: time.Duration(field(4)),
	}
	if p.Kind != Beat && p.Kind != Ack || p.From == 0 || p.To == 0 || p.Sent <= 0 || p.Promise <= 0 || p.Promise > MaxPromise {
		return Packet{}, errInvalid
	}
	return p, nil
}
