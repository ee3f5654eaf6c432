// Package peer carries beats and promises between nodes over UDP.
package peer

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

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

func (c *codec) encode(p elect.Packet) []byte {
	b := append(make([]byte, 0, packetSize), c.header[:]...)
	b = append(b, byte(p.Kind))
	for _, field := range [...]uint64{uint64(p.From), uint64(p.To), uint64(p.Revision), uint64(p.Sent), uint64(p.Promise) | uint64(p.Withdrawn)} {
		b = binary.BigEndian.AppendUint64(b, field)
	}
	return append(b, c.sign(b)...)
}

func (c *codec) decode(b []byte) (elect.Packet, error) {
	if len(b) != packetSize || [headerSize]byte(b) != c.header {
		return elect.Packet{}, errForeign
	}
	if !hmac.Equal(b[signedSize:], c.sign(b[:signedSize])) {
		return elect.Packet{}, errForged
	}
	field := func(i int) uint64 { return binary.BigEndian.Uint64(b[headerSize+1+8*i:]) }
	p := elect.Packet{
		Kind: elect.Kind(b[headerSize]), From: record.Life(field(0)), To: record.Life(field(1)),
		Revision: int64(field(2)), Sent: clock.Instant(field(3)), Promise: time.Duration(field(4)),
	}
	inRange := p.Promise > 0 && p.Promise <= elect.MaxPromise
	if p.Kind == elect.Notice {
		p.Promise, p.Withdrawn, inRange = 0, record.Life(field(4)), field(4) != 0
	}
	if p.Kind < elect.Beat || p.Kind > elect.Notice || p.From == 0 || p.To == 0 || p.Sent <= 0 || !inRange {
		return elect.Packet{}, errInvalid
	}
	return p, nil
}
