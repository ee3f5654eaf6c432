package arp

import (
	"net"
	"net/netip"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
)

// A packet is a kind of thing that we send about an address.
type packet int

const (
	// Some hosts heed only the one opcode, some only the other. IPv6 has just
	// the advertisement, which goes as the first.
	gratuitousRequest packet = iota
	gratuitousReply
	// question asks who has the address, and teaches nobody that we do.
	question
)

var (
	broadcast = net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	noMAC     = make(net.HardwareAddr, len(broadcast))
)

func marshalARP(kind packet, addr netip.Addr, mac net.HardwareAddr) ([]byte, error) {
	op, sender, targetMAC := arp.OperationRequest, addr, noMAC // RFC 5227 section 2.3
	switch kind {
	case gratuitousRequest:
	case gratuitousReply:
		op, targetMAC = arp.OperationReply, mac // RFC 5944 section 4.6
	case question:
		sender = netip.IPv4Unspecified() // RFC 5227 section 2.1.1
	}
	p, err := arp.NewPacket(op, mac, sender, targetMAC, addr)
	if err != nil {
		return nil, err
	}
	return p.MarshalBinary()
}

func marshalNDP(kind packet, addr netip.Addr, mac net.HardwareAddr, router bool) ([]byte, error) {
	if kind == question {
		return ndp.MarshalMessage(&ndp.NeighborSolicitation{
			TargetAddress: addr,
			Options:       []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: mac}},
		})
	}
	// Without Router, hosts that use the address as their gateway drop the
	// route (RFC 4861 section 7.2.5).
	return ndp.MarshalMessage(&ndp.NeighborAdvertisement{
		Router: router, Override: true, TargetAddress: addr,
		Options: []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: mac}},
	})
}

// parseARP returns the address that a packet's sender claims, and its MAC.
func parseARP(b []byte) (netip.Addr, net.HardwareAddr, bool) {
	const size = 28
	var p arp.Packet
	// The library trusts the lengths in the header.
	if len(b) < size || int(b[4]) != len(broadcast) || b[5] != net.IPv4len || p.UnmarshalBinary(b) != nil {
		return netip.Addr{}, nil, false
	}
	return p.SenderIP, p.SenderHardwareAddr, true
}

// parseNDP does the same for a neighbour advertisement. One with no MAC changes
// no cache, so it is no claim. Nor is one without Override, which is how a proxy
// answers (RFC 4861 section 7.2.8); an owner sets it when asked by multicast.
func parseNDP(b []byte) (netip.Addr, net.HardwareAddr, bool) {
	message, _ := ndp.ParseMessage(b)
	if advert, ok := message.(*ndp.NeighborAdvertisement); ok && advert.Override {
		for _, option := range advert.Options {
			if at, ok := option.(*ndp.LinkLayerAddress); ok && at.Direction == ndp.Target {
				return advert.TargetAddress, at.Addr, true
			}
		}
	}
	return netip.Addr{}, nil, false
}
