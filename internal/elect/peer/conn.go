package peer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// Conn is the peer port.
type Conn struct {
	udp    *net.UDPConn
	raw    syscall.RawConn
	closed atomic.Bool

	mu     sync.Mutex
	codec  *codec // nil until the cluster's key is known
	life   record.Life
	newest map[stream]clock.Instant
	buf    [packetSize + 1]byte

	forged, replayed, invalid atomic.Uint64
}

// stream is a run of packets whose Sent only rises.
type stream struct {
	from record.Life
	kind elect.Kind
}

// maxStreams bounds the replay table. Only holders of the key can add to it,
// five entries for each start of a node.
const maxStreams = 4096

// Rejected counts the packets that were dropped, by reason.
type Rejected struct {
	Foreign  uint64 // wrong size, version or cluster, or no room in the socket
	Forged   uint64 // wrong signature
	Replayed uint64 // not newer than the last, or meant for another life
	Invalid  uint64 // signed, but with a field out of range
}

// Listen opens the peer port. An address that is not valid means all of the host's.
func Listen(addr netip.Addr, port uint16) (*Conn, error) {
	// At boot, the address may not be on its link yet.
	early := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_FREEBIND, 1) })
	}}
	local := net.UDPAddr{IP: addr.AsSlice(), Zone: addr.Zone(), Port: int(port)}
	udp, err := early.ListenPacket(context.Background(), "udp", local.String())
	if err != nil {
		return nil, fmt.Errorf("opening the peer port: %w", err)
	}
	c := &Conn{udp: udp.(*net.UDPConn)}
	if c.raw, err = c.udp.SyscallConn(); err != nil {
		return nil, errors.Join(err, udp.Close())
	}
	c.control(func(fd int) {
		// All three only help under load, so a refusal is no reason to stop.
		const networkControl = 0xc0 // DSCP CS6, as routing protocols use
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 2<<20)
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TOS, networkControl)
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_TCLASS, networkControl)
	})
	return c, nil
}

func (c *Conn) control(f func(fd int)) {
	_ = c.raw.Control(func(fd uintptr) { f(int(fd)) }) // fails only once closed
}

// Identify sets the cluster's key and the life that packets must be meant for.
func (c *Conn) Identify(key []byte, life record.Life) error {
	codec := newCodec(key)
	c.mu.Lock()
	c.codec, c.life, c.newest = codec, life, map[stream]clock.Instant{}
	c.mu.Unlock()

	// A flood that this filter drops cannot crowd beats out of the socket.
	const udpHeader = 8
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtLen},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: udpHeader + packetSize, SkipTrue: 5},
		bpf.LoadAbsolute{Off: udpHeader, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: binary.BigEndian.Uint32(codec.header[:]), SkipTrue: 3},
		bpf.LoadAbsolute{Off: udpHeader + 3, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: binary.BigEndian.Uint32(codec.header[3:]), SkipTrue: 1},
		bpf.RetConstant{Val: udpHeader + packetSize},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return err
	}
	return ipv4.NewPacketConn(c.udp).SetBPF(filter)
}

// Send sends p, or loses it as the network might. It never blocks: packets
// that wait for a dead neighbour's ARP reply can fill the socket's buffer.
func (c *Conn) Send(to netip.AddrPort, p elect.Packet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.codec != nil {
		c.control(func(fd int) { sendTo(fd, c.codec.encode(p), to) })
	}
}

// Receive passes each good packet to deliver, until the Conn is closed.
func (c *Conn) Receive(deliver func(elect.Packet, netip.AddrPort)) {
	// Read calls this whenever the socket may have something, and ends only when it is closed.
	_ = c.raw.Read(func(fd uintptr) bool {
		for !c.closed.Load() && c.receiveOne(int(fd), deliver) {
		}
		return false
	})
}

// Drain passes the good packets that wait to deliver. It never blocks, and may be called beside Receive.
func (c *Conn) Drain(deliver func(elect.Packet, netip.AddrPort)) {
	const most = 256 // or a flood could keep the caller for good
	c.control(func(fd int) {
		for i := 0; i < most && c.receiveOne(fd, deliver); i++ {
		}
	})
}

// receiveOne reports whether there was a packet. It reads under the lock, or two readers could take each other's for replays.
func (c *Conn) receiveOne(fd int, deliver func(elect.Packet, netip.AddrPort)) bool {
	c.mu.Lock()
	n, from, arrived := receiveFrom(fd, c.buf[:])
	p, good := elect.Packet{}, false
	if arrived {
		p, good = c.accept(c.buf[:n])
	}
	c.mu.Unlock()
	if good {
		deliver(p, from)
	}
	return arrived
}

func (c *Conn) accept(b []byte) (elect.Packet, bool) {
	if c.codec == nil {
		return elect.Packet{}, false
	}
	p, err := c.codec.decode(b)
	s := stream{p.From, p.Kind}
	switch {
	case errors.Is(err, errInvalid):
		c.invalid.Add(1)
	case err != nil:
		c.forged.Add(1)
	case p.To != c.life || p.Sent <= c.newest[s]:
		// A replayed beat would keep a dead holder looking alive.
		c.replayed.Add(1)
	default:
		if len(c.newest) >= maxStreams {
			clear(c.newest)
		}
		c.newest[s] = p.Sent
		return p, true
	}
	return elect.Packet{}, false
}

// Rejected returns the counts since the port was opened.
func (c *Conn) Rejected() Rejected {
	r := Rejected{Forged: c.forged.Load(), Replayed: c.replayed.Load(), Invalid: c.invalid.Load()}
	c.control(func(fd int) { r.Foreign = dropped(fd) })
	return r
}

// Close closes the port and ends Receive.
func (c *Conn) Close() error {
	c.closed.Store(true)
	return c.udp.Close()
}
