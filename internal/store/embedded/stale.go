package embedded

import (
	"net/netip"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// dropStale has TCP ask the far end of each of this process's connections to those ports whether it still knows
// the connection. A member only reads from the streams that it opens, so if their host restarts without a goodbye, it
// would wait 5 s on each. Meanwhile that host sends a request for each message, which copes badly with lost packets.
//
// etcd gives no access to the connections that it makes. If a descriptor is reused meanwhile, a probe does it no harm.
func dropStale(ports []netip.AddrPort) {
	open, _ := os.ReadDir("/proc/self/fd") // this only helps, so a failure is no reason to stop
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && slices.Contains(ports, farEnd(fd)) {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
			_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 1)
			_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 1) // counted from the last packet, so often at once
		}
	}
}

// farEnd returns zero unless fd is a connected IP socket.
func farEnd(fd int) netip.AddrPort {
	switch peer, _ := unix.Getpeername(fd); at := peer.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(at.Addr), uint16(at.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(at.Addr), uint16(at.Port))
	}
	return netip.AddrPort{}
}
