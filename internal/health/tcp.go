package health

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// tcpProbe passes if a connection can be made. This is the check that farms run
// thousands of times a second, so for a plain address it makes the few system
// calls itself: package net costs much more.
func tcpProbe(target string) probe {
	addr, err := netip.ParseAddrPort(target)
	if err != nil || addr.Addr().Zone() != "" {
		return func(ctx context.Context) error {
			return converse(ctx, "tcp", target, func(net.Conn) error { return nil })
		}
	}
	family, to := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port())})
	if ip := addr.Addr().Unmap(); ip.Is4() {
		family, to = unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: int(addr.Port())}
	}
	return func(ctx context.Context) error {
		fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) // see converse
		// The reset then takes the place of the handshake's last packet, and the server has no connection to accept and log.
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0)
		// Connecting again tells how the first attempt is going. A server on this
		// host, or behind a veth pair, has answered by then.
		if err = unix.Connect(fd, to); errors.Is(err, unix.EINPROGRESS) {
			err = unix.Connect(fd, to)
		}
		if errors.Is(err, unix.EALREADY) {
			return awaitConnect(ctx, os.NewFile(uintptr(fd), "tcp check"), to)
		}
		if err == nil && connectedToItself(fd, to) {
			err = unix.ECONNREFUSED
		}
		_ = unix.Close(fd)
		return err
	}
}

// connectedToItself spots a socket that was given the closed local port that it
// was dialling. TCP takes that for a simultaneous open, and succeeds.
func connectedToItself(fd int, to unix.Sockaddr) bool {
	switch from, _ := unix.Getsockname(fd); from := from.(type) {
	case *unix.SockaddrInet4:
		to, ok := to.(*unix.SockaddrInet4)
		return ok && from.Port == to.Port && from.Addr == to.Addr
	case *unix.SockaddrInet6:
		to, ok := to.(*unix.SockaddrInet6)
		return ok && from.Port == to.Port && from.Addr == to.Addr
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
