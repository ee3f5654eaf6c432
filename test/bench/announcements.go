package main

import (
	"bytes"
	"net"
	"net/netip"
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/test/lab"
)

// manyAddresses returns n addresses. Every third is IPv6, and all past 1,000, because
// too few IPv4 addresses are set aside for documentation.
func manyAddresses(n int) []netip.Addr {
	var v4, addresses []netip.Addr
	for number := 40; number < 200; number++ {
		v4 = append(v4, lab.NetA.IP4(number))
	}
	for number := 1; number < 255; number++ {
		v4 = append(v4, lab.NetB.IP4(number), lab.NetC.IP4(number))
	}
	v6 := lab.NetA.IP6(1000)
	for i := range n {
		if i%3 == 2 || len(v4) == 0 { // there are no more IPv4 addresses for documentation
			addresses, v6 = append(addresses, v6), v6.Next()
		} else {
			addresses, v4 = append(addresses, v4[0]), v4[1:]
		}
	}
	return addresses
}

// untilAnnounced returns the time from the start of strike until the client has
// heard each address announced by a host other than old.
func untilAnnounced(t lab.TB, client, old *lab.Host, addresses []netip.Addr, strike func()) time.Duration {
	var conn *packet.Conn
	client.Must(func() error {
		link, err := net.InterfaceByName(client.Eth0().Name)
		if err == nil {
			conn, err = packet.Listen(link, packet.Raw, unix.ETH_P_ALL, nil)
		}
		return err
	})
	defer conn.Close()
	if raw, err := conn.SyscallConn(); err == nil {
		// Only root may; the count of dropped frames below tells if it mattered.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 64<<20) })
	}
	_ = conn.SetDeadline(time.Now().Add(3 * lab.Patience)) // 10,000 on a busy host can take longer than one

	unheard := map[netip.Addr]bool{}
	for _, a := range addresses {
		unheard[a] = true
	}
	oldMAC := old.Eth0().MAC
	finished := make(chan time.Time)
	go func() {
		frame := make([]byte, 128)
		for len(unheard) > 0 {
			n, _, err := conn.ReadFrom(frame)
			if err != nil {
				break
			}
			if a, ok := announced(frame[:n]); ok && !bytes.Equal(frame[6:12], oldMAC) {
				delete(unheard, a)
			}
		}
		finished <- time.Now()
	}()
	start := time.Now()
	strike()
	took := (<-finished).Sub(start)
	if stats, err := conn.Stats(); err != nil || stats.Drops > 0 || len(unheard) > 0 {
		t.Fatalf("%d addresses were not heard announced; the client's socket: %+v, %v", len(unheard), stats, err)
	}
	return took
}

// announced returns the address in a gratuitous ARP packet or an unsolicited
// neighbour advertisement.
func announced(frame []byte) (netip.Addr, bool) {
	if len(frame) < 14+28 || frame[0]&1 == 0 { // not to a group
		return netip.Addr{}, false
	}
	switch kind, p := int(frame[12])<<8|int(frame[13]), frame[14:]; {
	case kind == unix.ETH_P_ARP && bytes.Equal(p[14:18], p[24:28]):
		return netip.AddrFromSlice(p[14:18])
	case kind == unix.ETH_P_IPV6 && len(p) >= 64 && p[6] == unix.IPPROTO_ICMPV6 && p[40] == 136:
		return netip.AddrFromSlice(p[48:64])
	}
	return netip.Addr{}, false
}
