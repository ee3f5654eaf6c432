package bgp

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/icmp"
	xipv6 "golang.org/x/net/ipv6"

	"github.com/vipd-project/vipd/internal/sys/iface"
)

const (
	// answerWindow is how long routers have to answer on a link.
	answerWindow  = 200 * time.Millisecond
	echoID        = 179
	maxNeighbours = 64
)

var allRouters = netip.IPv6LinkLocalAllRouters()

// findRouter returns the link-local address of the one router on a link. gobgp
// only reads the neighbour cache, which is empty until somebody has spoken.
func findRouter(ctx context.Context, link string) (netip.Addr, error) {
	ifi, err := iface.Find(link)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("looking for the router on %s: %w", link, err)
	}
	routers, err := greetRouters(ctx, ifi)
	switch {
	case err != nil:
		return netip.Addr{}, fmt.Errorf("looking for the router on %s: %w", link, rootCause(err))
	case len(routers) == 0:
		return netip.Addr{}, fmt.Errorf("no router on %s advertises itself, answers a ping to ff02::2, or is in the neighbour table", link)
	case len(routers) > 1:
		slices.SortFunc(routers, netip.Addr.Compare)
		return netip.Addr{}, fmt.Errorf("%s has several routers, %v; give the peer an address instead", link, routers)
	}
	return routers[0].WithZone(ifi.Name), nil
}

// greetRouters makes this host known on a link, and returns who answers.
func greetRouters(ctx context.Context, ifi *net.Interface) ([]netip.Addr, error) {
	raw, err := new(net.ListenConfig).ListenPacket(ctx, "ip6:ipv6-icmp", "::")
	if err != nil {
		return nil, err
	}
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	conn := xipv6.NewPacketConn(raw)
	var filter xipv6.ICMPFilter
	filter.SetAll(true)
	for _, kind := range []xipv6.ICMPType{xipv6.ICMPTypeEchoReply, xipv6.ICMPTypeRouterAdvertisement, xipv6.ICMPTypeNeighborAdvertisement} {
		filter.Accept(kind)
	}
	// A host that forwards is a router too, and must not hear itself.
	if err := errors.Join(conn.SetICMPFilter(&filter), conn.SetMulticastLoopback(false)); err != nil {
		return nil, err
	}

	routers, err := exchange(conn, ifi,
		// FRR accepts an unnumbered session only from an address that has sent a
		// router advertisement. With a lifetime of zero it offers no default route.
		question{allRouters, icmp.Message{Type: xipv6.ICMPTypeRouterAdvertisement, Body: &icmp.RawBody{Data: make([]byte, 12)}}},
		question{allRouters, icmp.Message{Type: xipv6.ICMPTypeRouterSolicitation, Body: &icmp.RawBody{Data: make([]byte, 4)}}},
		question{allRouters, icmp.Message{Type: xipv6.ICMPTypeEchoRequest, Body: &icmp.Echo{ID: echoID}}})
	if err != nil || len(routers) > 0 {
		return routers, err
	}
	// A stateful firewall drops the echo's reply, but the router has had to find us to send it, and so is our neighbour now.
	neighbours, err := netlink.NeighList(ifi.Index, netlink.FAMILY_V6)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, err
	}
	var questions []question
	for _, n := range neighbours {
		if addr, _ := netip.AddrFromSlice(n.IP); addr.IsLinkLocalUnicast() && len(questions) < maxNeighbours {
			body := &icmp.RawBody{Data: append(make([]byte, 4), addr.AsSlice()...)}
			questions = append(questions, question{addr, icmp.Message{Type: xipv6.ICMPTypeNeighborSolicitation, Body: body}})
		}
	}
	return exchange(conn, ifi, questions...)
}

type question struct {
	to netip.Addr
	icmp.Message
}

// exchange sends questions on a link, and returns the routers that are heard from.
func exchange(conn *xipv6.PacketConn, ifi *net.Interface, questions ...question) (routers []netip.Addr, _ error) {
	for _, q := range questions {
		b, err := q.Marshal(nil)
		if err != nil {
			return nil, err
		}
		out := &xipv6.ControlMessage{HopLimit: 255, IfIndex: ifi.Index} // RFC 4861, 6.1.2
		// The host's firewall may refuse one kind and not another.
		if _, err := conn.WriteTo(b, out, &net.IPAddr{IP: q.to.AsSlice()}); err != nil && !errors.Is(err, os.ErrPermission) {
			return nil, err
		}
	}
	if err := conn.SetReadDeadline(time.Now().Add(answerWindow)); err != nil {
		return nil, err
	}
	for buf := make([]byte, 64); ; {
		n, _, from, err := conn.ReadFrom(buf)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return routers, nil
		}
		if err != nil {
			return nil, err
		}
		source := from.(*net.IPAddr)
		addr, _ := netip.AddrFromSlice(source.IP)
		if showsRouter(buf[:n]) && addr.IsLinkLocalUnicast() && source.Zone == ifi.Name && !slices.Contains(routers, addr) {
			routers = append(routers, addr)
		}
	}
}

func showsRouter(message []byte) bool {
	const routerFlag = 0x80
	if len(message) < 8 {
		return false
	}
	switch xipv6.ICMPType(message[0]) {
	case xipv6.ICMPTypeEchoReply:
		return binary.BigEndian.Uint16(message[4:]) == echoID
	case xipv6.ICMPTypeRouterAdvertisement:
		return binary.BigEndian.Uint16(message[6:]) > 0 // its lifetime; another vipd's is zero
	default:
		return message[4]&routerFlag != 0
	}
}
