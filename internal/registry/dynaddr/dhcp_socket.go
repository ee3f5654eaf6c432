package dynaddr

import (
	"encoding/binary"
	"net"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/sys/iface"
)

// A message is sent twice, and awaited for 2 s and then 4 s. That outlasts a
// server which pings an address for 3 s before it offers it.
const (
	dhcpTimeout = 2 * time.Second
	dhcpTries   = 2
)

// toClientPort passes UDP for port 68. The library's own socket has no filter,
// and would copy all of a load balancer's traffic into vipd.
var toClientPort = []bpf.Instruction{
	bpf.LoadAbsolute{Off: 9, Size: 1}, // the IP header's protocol
	bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: unix.IPPROTO_UDP, SkipTrue: 4},
	bpf.LoadMemShift{Off: 0},          // the IP header's length
	bpf.LoadIndirect{Off: 2, Size: 2}, // the destination port
	bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: nclient4.ClientPort, SkipTrue: 1},
	bpf.RetConstant{Val: 0xffff},
	bpf.RetConstant{Val: 0},
}

// unicaster has the kernel route a message to one server, from the address that the message names as its client's.
type unicaster struct{ net.PacketConn }

func (u unicaster) WriteTo(message []byte, to net.Addr) (int, error) {
	const clientOffset, udpHeader = 12, 8
	server := to.(*net.UDPAddr)
	if server.IP.Equal(net.IPv4bcast) {
		return u.PacketConn.WriteTo(message, to)
	}
	conn, err := net.DialIP("ip4:udp", &net.IPAddr{IP: message[clientOffset : clientOffset+net.IPv4len]}, &net.IPAddr{IP: server.IP})
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	var header []byte
	for _, field := range []int{nclient4.ClientPort, server.Port, udpHeader + len(message), 0} { // zero is no checksum
		header = binary.BigEndian.AppendUint16(header, uint16(field))
	}
	return conn.Write(append(header, message...))
}

// openDHCP opens a raw socket, which leaves port 68 to the host's own client.
// It is opened for each exchange, so a link that is made anew needs no care.
func openDHCP(link string, mac net.HardwareAddr) (*nclient4.Client, error) {
	ifi, err := iface.Find(link)
	if err != nil {
		return nil, err
	}
	filter, err := bpf.Assemble(toClientPort)
	if err != nil {
		return nil, err
	}
	raw, err := packet.Listen(ifi, packet.Datagram, unix.ETH_P_IP, &packet.Config{Filter: filter})
	if err != nil {
		return nil, err
	}
	conn := unicaster{nclient4.NewBroadcastUDPConn(raw, &net.UDPAddr{Port: nclient4.ClientPort})}
	return nclient4.NewWithConn(conn, mac, nclient4.WithTimeout(dhcpTimeout), nclient4.WithRetry(dhcpTries))
}
