package dynaddr

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
)

// minRenewal keeps a server with absurd timers from being asked in a tight loop.
const minRenewal = time.Second

// dhcpClient leases one VIP's address. It looks the same from every node.
type dhcpClient struct {
	link string
	// mac is made from the client id. With the node's own, a server that goes by
	// hardware address would hand over the node's own address, or a new one
	// after each move. No frame ever comes from it, so replies are broadcast.
	mac     net.HardwareAddr
	options []dhcpv4.Modifier
}

func newDHCPClient(cluster string, vip *config.VIP) dhcpClient {
	id := "vipd/" + cluster + "/" + vip.Name
	sum := sha256.Sum256([]byte(id))
	c := dhcpClient{
		link: vip.Interface,
		mac:  append(net.HardwareAddr{0x02}, sum[:5]...), // locally administered
		options: []dhcpv4.Modifier{
			dhcpv4.WithBroadcast(true),
			dhcpv4.WithOption(dhcpv4.OptClientIdentifier([]byte("\x00" + id))), // type 0: RFC 2132 section 9.14
		},
	}
	if vip.DHCP.Hostname != "" {
		c.options = append(c.options, dhcpv4.WithOption(dhcpv4.OptHostName(vip.DHCP.Hostname)))
	}
	return c
}

func (c dhcpClient) ask(ctx context.Context, last record.Binding, live bool) answer {
	client, err := openDHCP(c.link, c.mac)
	if err != nil {
		return answer{err: fmt.Errorf("DHCP on %s: %w", c.link, err)}
	}
	defer client.Close()

	var had netip.Prefix
	if last.Lease != nil && len(last.Addresses) == 1 && last.Addresses[0].Addr().Is4() {
		had = last.Addresses[0]
	}
	start := time.Now() // a lease counts from the request: RFC 2131 section 4.4.1
	var reply *dhcpv4.DHCPv4
	if live && had.IsValid() {
		reply, err = c.renew(ctx, client, had.Addr(), last.Lease.Server)
	} else {
		reply, err = c.discover(ctx, client, had.Addr())
	}
	switch {
	case errors.Is(err, nclient4.ErrNoResponse):
		return answer{err: fmt.Errorf("no DHCP server answers on %s", c.link)}
	case err != nil:
		return answer{err: fmt.Errorf("DHCP on %s: %w", c.link, err)}
	case reply.MessageType() == dhcpv4.MessageTypeNak:
		return answer{binding: &record.Binding{Source: record.FromDHCP}, err: fmt.Errorf("the DHCP server refused the address, saying %q", reply.Message())}
	}
	binding, err := bindingFrom(reply, had, start)
	if err != nil {
		return answer{err: err}
	}
	return answer{binding: &binding, next: max(binding.Lease.Renew-time.Since(start), minRenewal)}
}

var isVerdict = nclient4.IsMessageType(dhcpv4.MessageTypeAck, dhcpv4.MessageTypeNak)

// discover asks for a new lease, of the address that it had if it can, and returns the server's ACK or NAK.
func (c dhcpClient) discover(ctx context.Context, client *nclient4.Client, had netip.Addr) (*dhcpv4.DHCPv4, error) {
	request, err := dhcpv4.NewDiscovery(c.mac, c.options...)
	if err != nil {
		return nil, err
	}
	if had.IsValid() {
		request.UpdateOption(dhcpv4.OptRequestedIPAddress(had.AsSlice()))
	}
	offer, err := client.SendAndRead(ctx, nclient4.DefaultServers, request, nclient4.IsMessageType(dhcpv4.MessageTypeOffer))
	if err != nil {
		return nil, err
	}
	request.UpdateOption(dhcpv4.OptRequestedIPAddress(offer.YourIPAddr))
	request.UpdateOption(dhcpv4.OptServerIdentifier(offer.ServerIdentifier()))
	request.UpdateOption(dhcpv4.OptMessageType(dhcpv4.MessageTypeRequest))
	return client.SendAndRead(ctx, nclient4.DefaultServers, request, nclient4.IsAll(isVerdict, nclient4.IsCorrectServer(offer.ServerIdentifier())))
}

// renew asks the lease's own server, from the address (RFC 2131 section 4.4.5). If this host lacks the address or
// gets no answer, it asks by broadcast, as after a reboot (section 3.2). Any server may then prolong the lease, but
// only its own may refuse it: a second authoritative server refuses every address that is not its own.
func (c dhcpClient) renew(ctx context.Context, client *nclient4.Client, had, server netip.Addr) (*dhcpv4.DHCPv4, error) {
	request, err := dhcpv4.NewDiscovery(c.mac, append(slices.Clone(c.options), dhcpv4.WithMessageType(dhcpv4.MessageTypeRequest))...)
	if err != nil {
		return nil, err
	}
	match := func(reply *dhcpv4.DHCPv4) bool {
		return isVerdict(reply) && (reply.MessageType() == dhcpv4.MessageTypeAck || !server.IsValid() || reply.ServerIdentifier().Equal(server.AsSlice()))
	}
	if server.IsValid() {
		request.ClientIPAddr = had.AsSlice()
		if reply, err := client.SendAndRead(ctx, &net.UDPAddr{IP: server.AsSlice(), Port: nclient4.ServerPort}, request, match); err == nil {
			return reply, nil
		}
	}
	request.ClientIPAddr = net.IPv4zero
	request.UpdateOption(dhcpv4.OptRequestedIPAddress(had.AsSlice()))
	return client.SendAndRead(ctx, nclient4.DefaultServers, request, match)
}

// bindingFrom reads an ACK. had is the address so far, if there is one.
func bindingFrom(ack *dhcpv4.DHCPv4, had netip.Prefix, start time.Time) (record.Binding, error) {
	addr, _ := netip.AddrFromSlice(ack.YourIPAddr.To4())
	if !addr.IsGlobalUnicast() {
		return record.Binding{}, fmt.Errorf("the DHCP server gave %v, which is not a usable address", ack.YourIPAddr)
	}
	lease := &record.Lease{Start: start, Duration: ack.IPAddressLeaseTime(0)}
	if lease.Duration <= 0 {
		return record.Binding{}, errors.New("the DHCP server gave no lease time")
	}
	lease.Server, _ = netip.AddrFromSlice(ack.ServerIdentifier().To4())
	// Half way is the default (RFC 2131 section 4.4.5), and later would leave little time to retry.
	if lease.Renew = ack.IPAddressRenewalTime(0); lease.Renew <= 0 || lease.Renew > lease.Duration/2 {
		lease.Renew = lease.Duration / 2
	}
	bits, _ := ack.SubnetMask().Size()
	switch {
	case bits > 0:
	case addr == had.Addr():
		bits = had.Bits() // some servers leave the mask out of a renewal
	default:
		bits = addr.BitLen()
	}
	return record.Binding{Source: record.FromDHCP, Addresses: []netip.Prefix{netip.PrefixFrom(addr, bits)}, Lease: lease}, nil
}
