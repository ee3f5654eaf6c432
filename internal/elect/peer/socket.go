package peer

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls never block, and so go round Go's scheduler. An ordinary system
// call wakes the runtime's monitor thread, which was a fifth of an idle daemon's CPU.

// sockaddr is a sockaddr_in or a sockaddr_in6.
type sockaddr [unix.SizeofSockaddrInet6]byte

func newSockaddr(to netip.AddrPort) (sa sockaddr) {
	binary.BigEndian.PutUint16(sa[2:], to.Port())
	// An IPv6 socket takes IPv4 addresses in their own form too.
	if addr := to.Addr().Unmap(); addr.Is4() {
		binary.NativeEndian.PutUint16(sa[:], unix.AF_INET)
		copy(sa[4:], addr.AsSlice())
	} else {
		binary.NativeEndian.PutUint16(sa[:], unix.AF_INET6)
		copy(sa[8:], addr.AsSlice())
		scope, _ := strconv.ParseUint(addr.Zone(), 10, 32) // a link's name means nothing on another host
		binary.NativeEndian.PutUint32(sa[24:], uint32(scope))
	}
	return sa
}

func (sa *sockaddr) addrPort() netip.AddrPort {
	addr := netip.AddrFrom4([4]byte(sa[4:]))
	if binary.NativeEndian.Uint16(sa[:]) == unix.AF_INET6 {
		addr = netip.AddrFrom16([16]byte(sa[8:])).Unmap()
		if scope := binary.NativeEndian.Uint32(sa[24:]); scope != 0 {
			addr = addr.WithZone(strconv.FormatUint(uint64(scope), 10))
		}
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(sa[2:]))
}

func sendTo(fd int, packet []byte, to netip.AddrPort) {
	sa := newSockaddr(to)
	_, _, _ = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&packet[0])), uintptr(len(packet)),
		unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(&sa)), uintptr(len(sa)))
}

// receiveFrom reads one packet, if there is one.
func receiveFrom(fd int, buf []byte) (int, netip.AddrPort, bool) {
	var sa sockaddr
	size := uint32(len(sa))
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)),
		unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(&sa)), uintptr(unsafe.Pointer(&size)))
	return int(n), sa.addrPort(), errno == 0
}

// dropped returns how many packets the kernel has dropped on their way to the socket.
func dropped(fd int) uint64 {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return uint64(info[unix.SK_MEMINFO_DROPS])
}
