// Package kernel has the netlink sockets and the nftables writer that netif and
// the fence share.
package kernel

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	// socketBuffer is what we ask for. In a user namespace the kernel grants
	// no more than net.core.rmem_max and wmem_max.
	socketBuffer = 4 << 20
	// datagramSize holds the largest datagram that netlink sends unasked.
	datagramSize = 32 << 10
	// BatchMessages keeps the replies to one write within the default buffer.
	BatchMessages = 64
)

// Dial opens a netlink socket that has joined groups and applies filter, if any.
func Dial(family int, filter []bpf.Instruction, groups ...uint32) (*netlink.Conn, error) {
	conn, err := netlink.Dial(family, nil)
	if err != nil {
		return nil, fmt.Errorf("opening a netlink socket: %w", err)
	}
	err = tune(conn)
	if filter != nil {
		program, asmErr := bpf.Assemble(filter)
		err = errors.Join(err, asmErr, conn.SetBPF(program))
	}
	for _, group := range groups {
		err = errors.Join(err, conn.JoinGroup(group))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("setting up a netlink socket: %w", err), conn.Close())
	}
	return conn, nil
}

// DialRoute opens a socket for links, addresses and routes.
func DialRoute() (*netlink.Conn, error) { return Dial(unix.NETLINK_ROUTE, nil) }

func tune(conn *netlink.Conn) error {
	return errors.Join(
		conn.SetReadBuffer(socketBuffer),
		conn.SetWriteBuffer(socketBuffer),
		conn.SetOption(netlink.CapAcknowledge, true), // or each error quotes its whole request
	)
}

// Drain hands every queued message to see, which must not keep it. If wait is
// set it first waits for one. It reports whether the queue had overflowed.
func Drain(conn *netlink.Conn, buf []byte, wait bool, see func(syscall.NetlinkMessage)) (overflowed bool, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false, err
	}
	pollErr := raw.Read(func(fd uintptr) bool {
		for {
			n, readErr := unix.Read(int(fd), buf)
			switch {
			case errors.Is(readErr, unix.EAGAIN):
				return !wait
			case errors.Is(readErr, unix.ENOBUFS):
				overflowed = true
			case readErr != nil:
				err = readErr
				return true
			default:
				messages, parseErr := syscall.ParseNetlinkMessage(buf[:n])
				overflowed = overflowed || parseErr != nil // cut short, so lost
				for _, m := range messages {
					see(m)
				}
			}
			wait = false
		}
	})
	return overflowed, errors.Join(pollErr, err)
}

// NewMessage returns a request of the given kind.
func NewMessage(kind netlink.HeaderType, data []byte) netlink.Message {
	return netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request}, Data: data}
}

// AppendAttribute adds a netlink attribute to b.
func AppendAttribute(b []byte, kind int, value []byte) []byte {
	return append(b, nl.NewRtAttr(kind, value).Serialize()...)
}

// Watch calls react after each burst of events on conn in which one matters, or
// some were lost. It closes conn and returns when ctx ends.
func Watch(ctx context.Context, conn *netlink.Conn, matters func(syscall.NetlinkMessage) bool, react func()) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	buf := make([]byte, datagramSize)
	for {
		seen := false
		overflowed, err := Drain(conn, buf, true, func(m syscall.NetlinkMessage) { seen = matters(m) || seen })
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return fmt.Errorf("reading netlink events: %w", err)
		case seen || overflowed:
			react()
		}
	}
}

// FilterWord is what a socket filter loads where a netlink message holds v:
// filters read big-endian, and netlink writes in the host's order.
func FilterWord(v uint32) uint32 {
	return binary.BigEndian.Uint32(binary.NativeEndian.AppendUint32(nil, v))
}

// The ends of a socket filter.
var (
	FilterDrop = bpf.RetConstant{Val: 0}
	FilterKeep = bpf.RetConstant{Val: datagramSize}
)

// Closers undoes a constructor that fails half-way.
type Closers []func() error

func (c *Closers) Add(conn *netlink.Conn, err error) (*netlink.Conn, error) {
	if err == nil {
		*c = append(*c, conn.Close)
	}
	return conn, err
}

func (c *Closers) CloseOn(err *error) {
	if *err != nil {
		for _, closeOne := range *c {
			_ = closeOne()
		}
	}
}
