package health

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// tcpWindow is how many connections connectAll starts before it looks at the first, by when a near server has answered.
// It never waits for one: that would hold a thread, and with a farm gone silent the beats would lack one.
const tcpWindow = 16

// tcpProbe passes if a connection can be made. It tries an address as the agenda does, so that a trial shows what the daemon will find.
func tcpProbe(target string) probe {
	plain := plainTarget(target)
	return func(ctx context.Context) (result error) {
		if plain == nil {
			return converse(ctx, "tcp", target, func(net.Conn) error { return nil })
		}
		connectAll([]*tcpTarget{plain}, func(_ int, err error) { result = err }, func(_ int, rest probe) { result = rest(ctx) })
		return result
	}
}

// A tcpTarget is an address that needs no lookup.
type tcpTarget struct {
	family int
	to     unix.Sockaddr
}

// plainTarget returns nil for a name, or an address with a zone.
func plainTarget(target string) *tcpTarget {
	addr, err := netip.ParseAddrPort(target)
	if err != nil || addr.Addr().Zone() != "" {
		return nil
	}
	if ip := addr.Addr().Unmap(); ip.Is4() {
		return &tcpTarget{unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: int(addr.Port())}}
	}
	return &tcpTarget{unix.AF_INET6, &unix.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port())}}
}

// connectAll tries each target, and calls done with its outcome, or late with a probe that must be run to get it.
// Farms do this thousands of times a second, so it makes the few system calls itself: package net, or
// a goroutine for each, costs as much again.
func connectAll(targets []*tcpTarget, done func(i int, err error), late func(i int, rest probe)) {
	spare := spareSockets{}
	defer spare.close()
	for first := 0; first < len(targets); first += tcpWindow {
		window := targets[first:min(first+tcpWindow, len(targets))]
		var fds [tcpWindow]int
		var errs [tcpWindow]error
		for i, t := range window {
			if fds[i], errs[i] = spare.take(t.family); errs[i] == nil {
				// The reset then takes the place of the handshake's last packet, and the server has no connection to accept and log.
				_ = unix.SetsockoptInt(fds[i], unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0)
				errs[i] = unix.Connect(fds[i], t.to)
			}
		}
		for i, t := range window {
			fd, err := fds[i], errs[i]
			if errors.Is(err, unix.EINPROGRESS) {
				err = unix.Connect(fd, t.to) // connecting again tells how the first attempt is going
			}
			if err == nil && connectedToItself(fd, t.to) {
				err = unix.ECONNREFUSED
			}
			switch {
			case errors.Is(err, unix.EALREADY):
				late(first+i, func(ctx context.Context) error { return awaitConnect(ctx, os.NewFile(uintptr(fd), "tcp check"), t.to) })
				continue
			case err == nil && first+tcpWindow < len(targets):
				spare.keep(t.family, fd)
			case fd >= 0:
				_ = unix.Close(fd)
			}
			done(first+i, err)
		}
	}
}

// spareSockets are TCP sockets with no connection, by family. Making and closing one is a third of the kernel's work for a check.
type spareSockets map[int][]int

// take returns a spare socket or a new one, or -1 and an error.
func (s spareSockets) take(family int) (fd int, err error) {
	if n := len(s[family]); n > 0 {
		fd, s[family] = s[family][n-1], s[family][:n-1]
		return fd, nil
	}
	if fd, err = unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
		return -1, err
	}
	_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) // see converse
	return fd, nil
}

// keep resets a socket's connection, as connect(2) describes, and makes it a spare.
func (s spareSockets) keep(family, fd int) {
	nowhere := unix.RawSockaddr{Family: unix.AF_UNSPEC}
	if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&nowhere)), unsafe.Sizeof(nowhere)); errno != 0 {
		_ = unix.Close(fd)
		return
	}
	s[family] = append(s[family], fd)
}

func (s spareSockets) close() {
	for _, fds := range s {
		for _, fd := range fds {
			_ = unix.Close(fd)
		}
	}
}

// connectedToItself spots a socket that was given the closed local port that it
// was dialling. TCP takes that for a simultaneous open, and succeeds.
func connectedToItself(fd int, to unix.Sockaddr) bool {
	var from unix.RawSockaddrInet6 // unix.Getsockname would make a second system call
	size := uint32(unsafe.Sizeof(from))
	_, _, _ = unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(&from)), uintptr(unsafe.Pointer(&size)))
	port := int(binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, from.Port)))
	switch to := to.(type) {
	case *unix.SockaddrInet4:
		return port == to.Port && (*unix.RawSockaddrInet4)(unsafe.Pointer(&from)).Addr == to.Addr
	case *unix.SockaddrInet6:
		return port == to.Port && from.Addr == to.Addr
	}
	return false
}

// awaitConnect waits for a connection that is under way, and closes the socket.
func awaitConnect(ctx context.Context, socket *os.File, to unix.Sockaddr) error {
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) })()
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var result error
	if err := raw.Write(func(fd uintptr) bool {
		result = unix.Connect(int(fd), to)
		return !errors.Is(result, unix.EALREADY)
	}); err != nil {
		return err
	}
	return result
}
