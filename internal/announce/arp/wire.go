package arp

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/mdlayher/socket"
	"github.com/vishvananda/netlink"
	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv6"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/announce"
)

const (
	packetSize = 1500
	// ndpHopLimit shows that a packet has not been routed (RFC 4861 section 7.1).
	ndpHopLimit = 255
	// A full send buffer is waited for this often, for a millisecond each.
	sendAttempts = 200
)

// arpProtocol is ETH_P_ARP in network order, as packet sockets want it.
var arpProtocol = binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP))

// A claim is another host saying that it has an address.
type claim struct {
	announce.Address
	mac net.HardwareAddr
}

// wire is a pair of sockets that serve every link. The libraries' own are tied
// to one link, and go stale when it is made anew or its MAC changes.
type wire struct {
	arp   *socket.Conn
	ndp   *socket.Conn // nil if the kernel has no IPv6
	route *netlink.Handle
}

func openWire() (*wire, error) {
	w := &wire{}
	if err := w.open(); err != nil {
		return nil, errors.Join(fmt.Errorf("opening sockets for ARP and neighbour discovery: %w", err), w.close())
	}
	return w, nil
}

func (w *wire) open() (err error) {
	if w.route, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
		return err
	}
	if w.arp, err = socket.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, int(arpProtocol), "arp", nil); err != nil {
		return err
	}
	w.ndp, err = socket.Socket(unix.AF_INET6, unix.SOCK_RAW, unix.IPPROTO_ICMPV6, "ndp", nil)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		return w.watch(nil)
	}
	if err != nil {
		return err
	}
	var adverts ipv6.ICMPFilter
	adverts.SetAll(true)
	adverts.Accept(ipv6.ICMPTypeNeighborAdvertisement)
	types, err := binary.Append(nil, binary.NativeEndian, adverts.Data)
	return errors.Join(err,
		w.ndp.SetsockoptString(unix.IPPROTO_ICMPV6, unix.ICMPV6_FILTER, string(types)),
		w.ndp.SetsockoptInt(unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, ndpHopLimit),
		w.ndp.SetsockoptInt(unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_LOOP, 0),
		w.ndp.SetsockoptInt(unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1),
		w.ndp.SetsockoptInt(unix.IPPROTO_IPV6, unix.IPV6_RECVHOPLIMIT, 1),
		w.watch(nil))
}

func (w *wire) close() (err error) {
	for _, c := range []*socket.Conn{w.arp, w.ndp} {
		if c != nil {
			err = errors.Join(err, c.Close())
		}
	}
	if w.route != nil {
		w.route.Close()
	}
	return err
}

// watch has listen hear claims to these addresses, and few others.
func (w *wire) watch(addresses []announce.Address) error {
	var v4, v6 []uint32
	for _, a := range addresses {
		b := a.Addr.As16()
		if last := binary.BigEndian.Uint32(b[12:]); a.Addr.Is4() {
			v4 = append(v4, last)
		} else {
			v6 = append(v6, last)
		}
	}
	load := func(c *socket.Conn, offset uint32, values []uint32) error {
		program, err := bpf.Assemble(filter(offset, values))
		if err != nil || c == nil {
			return err
		}
		return c.SetBPF(program)
	}
	return errors.Join(load(w.arp, arpSenderOffset, v4), load(w.ndp, ndpTargetOffset, v6))
}

// send sends one packet about addr, if l has neighbours and open agrees.
// An advertisement is sent from the address itself, so the fence stops a late
// one. ARP from a packet socket passes the fence, so only open does.
func (w *wire) send(l link, kind packet, addr netip.Addr, open func() bool) error {
	if l.err != nil || l.mac == nil || (addr.Is6() && kind == gratuitousReply) {
		return l.err
	}
	if addr.Is4() {
		b, err := marshalARP(kind, addr, l.mac)
		if err != nil {
			return err
		}
		to := &unix.SockaddrLinklayer{Protocol: arpProtocol, Ifindex: l.index, Halen: uint8(len(broadcast))}
		copy(to.Addr[:], broadcast)
		return write(w.arp, b, nil, to, open)
	}
	if w.ndp == nil {
		return errors.New("the kernel has no IPv6")
	}
	b, err := marshalNDP(kind, addr, l.mac, l.router)
	if err != nil {
		return err
	}
	from := unix.Inet6Pktinfo{Ifindex: uint32(l.index), Addr: addr.As16()}
	if kind == question {
		from.Addr = l.source()
	}
	// Questions go to all nodes too: a solicited-node group for each address
	// would fill the neighbour table.
	return write(w.ndp, b, unix.PktInfo6(&from), &unix.SockaddrInet6{Addr: netip.IPv6LinkLocalAllNodes().As16()}, open)
}

// write never blocks in the kernel, so that open is asked just before sending.
func write(c *socket.Conn, b, control []byte, to unix.Sockaddr, open func() bool) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	for range sendAttempts {
		pollErr := raw.Write(func(fd uintptr) bool {
			if err = nil; open() {
				err = unix.Sendmsg(int(fd), b, control, to, 0)
			}
			return true
		})
		if !errors.Is(err, unix.EAGAIN) {
			return errors.Join(pollErr, err)
		}
		time.Sleep(time.Millisecond)
	}
	return err
}

// listen passes on other hosts' claims until ctx ends.
func (w *wire) listen(ctx context.Context, claims chan<- claim) error {
	group, ctx := errgroup.WithContext(ctx)
	read := func(c *socket.Conn, parse func([]byte) (netip.Addr, net.HardwareAddr, bool)) error {
		b, control := make([]byte, packetSize), make([]byte, 128)
		var known neighbourhood
		for {
			n, controlSize, _, from, err := c.Recvmsg(ctx, b, control, 0)
			if ctx.Err() != nil {
				return nil
			}
			if err != nil {
				return fmt.Errorf("listening for claims to our addresses: %w", err)
			}
			addr, mac, ok := parse(b[:n])
			if !ok {
				continue
			}
			known.refresh(w.route)
			index := arrival(from, control[:controlSize])
			if name := known.names[index]; name != "" && !known.isOwn(mac, index) {
				select {
				case claims <- claim{announce.Address{Addr: addr, Link: name}, mac}:
				case <-ctx.Done():
				}
			}
		}
	}
	group.Go(func() error { return read(w.arp, parseARP) })
	if w.ndp != nil {
		group.Go(func() error { return read(w.ndp, parseNDP) })
	}
	return group.Wait()
}

// arrival returns the index of the link that a packet came from, or zero if it
// came from beyond.
func arrival(from unix.Sockaddr, control []byte) int {
	if link, ok := from.(*unix.SockaddrLinklayer); ok {
		return link.Ifindex
	}
	var m ipv6.ControlMessage
	if m.Parse(control) != nil || m.HopLimit != ndpHopLimit {
		return 0
	}
	return m.IfIndex
}
