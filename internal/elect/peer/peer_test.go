package peer

import (
	"bytes"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

var (
	key  = []byte("the cluster's key")
	beat = elect.Packet{Kind: elect.Beat, From: 1, To: 2, Revision: 3, Sent: 4, Promise: time.Second}
)

// Adjacent releases must understand each other, so the layout is fixed.
func TestWireFormat(t *testing.T) {
	got := newCodec(key).encode(beat)
	fields := []byte{
		1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 3,
		0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0, 0, 0x3b, 0x9a, 0xca, 0,
	}
	want := slices.Concat([]byte("vp\x01"), []byte("\x7c\x03\x06\x8f"), fields, []byte("\x6a\x12\xb6\xfa\x69\x86\xb0\x94\x1b\x6c\x3f\x29\xe0\xfd\x5a\xb3"))
	if !bytes.Equal(got, want) {
		t.Errorf("got  %x\nwant %x", got, want)
	}
}

func FuzzDecode(f *testing.F) {
	c := newCodec(key)
	f.Add(c.encode(beat), false)
	f.Add(c.encode(elect.Packet{Kind: elect.Ack, From: 9, To: 8, Sent: 7, Promise: elect.MaxPromise + 1}), true)
	f.Add(c.encode(elect.Packet{Kind: elect.Notice, From: 9, To: 8, Sent: 7, Withdrawn: 1 << 63}), false)
	f.Add([]byte("vp"), false)
	f.Fuzz(func(t *testing.T, data []byte, signed bool) {
		if signed && len(data) == packetSize { // or the fuzzer would never get past the signature
			data = append(slices.Clone(data[:signedSize]), c.sign(data[:signedSize])...)
		}
		p, err := c.decode(data)
		if err == nil && (!bytes.Equal(c.encode(p), data) || (p.Promise <= 0) != (p.Kind == elect.Notice) || p.Promise > elect.MaxPromise) {
			t.Errorf("%x was accepted as %+v", data, p)
		}
	})
}

func TestBadPacketsAreCountedAndNotDelivered(t *testing.T) {
	conn, err := Listen(netip.MustParseAddr("127.0.0.1"), 0)
	if err != nil {
		t.Fatal(err)
	}
	if err := conn.Identify(key, beat.To); err != nil {
		t.Fatal(err)
	}
	delivered := make(chan elect.Packet, 100)
	var receiving sync.WaitGroup
	receiving.Go(func() { conn.Receive(func(p elect.Packet, _ netip.AddrPort) { delivered <- p }) })
	defer receiving.Wait()
	defer conn.Close()

	c := newCodec(key)
	changed := func(change func(*elect.Packet)) []byte {
		p := beat
		change(&p)
		return c.encode(p)
	}
	flipped := func(i int) []byte {
		b := changed(func(p *elect.Packet) { p.Sent = 50 })
		b[i] ^= 1
		return b
	}
	const last = clock.Instant(100)
	sender, err := net.Dial("udp", conn.udp.LocalAddr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer sender.Close()
	for _, b := range [][]byte{
		c.encode(beat),
		// Foreign: empty, oversized, another version and another cluster.
		{}, append(c.encode(beat), make([]byte, 9000)...), flipped(2), newCodec([]byte("another")).encode(beat),
		// Forged: a field, and the signature.
		flipped(20), flipped(packetSize - 1),
		// Replayed: the same, an older one, and one for an earlier life.
		c.encode(beat), changed(func(p *elect.Packet) { p.Sent-- }), changed(func(p *elect.Packet) { p.To, p.Sent = 7, 60 }),
		// Invalid.
		changed(func(p *elect.Packet) { p.Promise, p.Sent = time.Hour, 70 }),
		changed(func(p *elect.Packet) { p.Sent = last }),
	} {
		if _, err := sender.Write(b); err != nil {
			t.Fatal(err)
		}
	}
	for _, want := range []clock.Instant{beat.Sent, last} {
		select {
		case p := <-delivered:
			if p.Sent != want {
				t.Fatalf("delivered %+v, want the beat sent at %d", p, want)
			}
		case <-time.After(time.Minute):
			t.Fatal("a good beat was not delivered")
		}
	}
	if got, want := conn.Rejected(), (Rejected{Foreign: 4, Forged: 2, Replayed: 3, Invalid: 1}); got != want {
		t.Errorf("counted %+v, want %+v", got, want)
	}
}

func TestAPacketArrivesWithItsSender(t *testing.T) {
	for _, addr := range []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.IPv6Loopback()} {
		conn, err := Listen(addr, 0)
		if err != nil {
			t.Fatal(err)
		}
		if err := conn.Identify(key, beat.To); err != nil {
			t.Fatal(err)
		}
		self := netip.AddrPortFrom(addr, conn.udp.LocalAddr().(*net.UDPAddr).AddrPort().Port())
		conn.Send(self, beat)
		limit := time.AfterFunc(time.Minute, func() { _ = conn.Close() })
		var got elect.Packet
		var sender netip.AddrPort
		conn.Receive(func(p elect.Packet, from netip.AddrPort) {
			got, sender = p, from
			limit.Reset(0)
		})
		if got != beat || sender != self {
			t.Errorf("got %+v from %v, want %+v from %v", got, sender, beat, self)
		}
	}
}

func TestDrainDeliversWhatWaitsWhileReceiveIsHeldUp(t *testing.T) {
	conn, err := Listen(netip.MustParseAddr("127.0.0.1"), 0)
	if err != nil {
		t.Fatal(err)
	}
	if err := conn.Identify(key, beat.To); err != nil {
		t.Fatal(err)
	}
	held, release := make(chan struct{}), make(chan struct{})
	var receiving sync.WaitGroup
	receiving.Go(func() { conn.Receive(func(elect.Packet, netip.AddrPort) { close(held); <-release }) })
	defer receiving.Wait()
	defer conn.Close()
	defer close(release)

	for p := beat; p.Sent <= beat.Sent+2; p.Sent++ {
		conn.Send(conn.udp.LocalAddr().(*net.UDPAddr).AddrPort(), p)
	}
	<-held
	var drained []clock.Instant
	testkit.Await(t, "the other two beats", func() bool {
		conn.Drain(func(p elect.Packet, _ netip.AddrPort) { drained = append(drained, p.Sent) })
		return len(drained) >= 2
	})
	if want := []clock.Instant{beat.Sent + 1, beat.Sent + 2}; !slices.Equal(drained, want) {
		t.Errorf("drained the beats sent at %v, want %v", drained, want)
	}
}
