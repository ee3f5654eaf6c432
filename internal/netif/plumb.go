package netif

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
)

// These requests are put together here because the library's AddrAdd cannot
// give a metric, and sends one request to a write.

// ShortestLifetime is the least time for which an address is added.
const ShortestLifetime = 30 * time.Second

// lifetime is how long each of count addresses outlasts a dead daemon; they are
// renewed at half of it. The kernel walks every address for each renewal, so
// many addresses are renewed more seldom.
func lifetime(count int) time.Duration {
	return ShortestLifetime + time.Duration(count)*200*time.Millisecond
}

func addressMessage(kind netlink.HeaderType, flags netlink.HeaderFlags, at linkAddr) netlink.Message {
	return peerMessage(kind, flags, at, at.prefix.Addr())
}

func peerMessage(kind netlink.HeaderType, flags netlink.HeaderFlags, at linkAddr, peer netip.Addr) netlink.Message {
	addr := at.prefix.Addr().AsSlice()
	info := nl.NewIfAddrmsg(nl.GetIPFamily(addr))
	info.Prefixlen, info.Index = uint8(at.prefix.Bits()), uint32(at.index)
	data := append(make([]byte, 0, 96), info.Serialize()...)
	data = kernel.AppendAttribute(data, unix.IFA_LOCAL, addr)
	data = kernel.AppendAttribute(data, unix.IFA_ADDRESS, peer.AsSlice()) // or IPv4 would delete it whatever its length
	return netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request | flags}, Data: data}
}

// putMessage adds an address, or with renew restarts its lifetime. Only an
// address known to be ours may be renewed: that would make any other expire.
func (h *host) putMessage(at linkAddr, m mark, life time.Duration, renew bool) netlink.Message {
	how := netlink.Excl
	if renew {
		how = netlink.Replace
	}
	var flags uint32
	if at.prefix.IsSingleIP() || h.covered(at) {
		flags = unix.IFA_F_NOPREFIXROUTE // a narrower route would make the VIP its source
	}
	return addMessage(at, m, life, how, flags)
}

func addMessage(at linkAddr, m mark, life time.Duration, how netlink.HeaderFlags, flags uint32) netlink.Message {
	times := nl.IfaCacheInfo{IfaCacheinfo: unix.IfaCacheinfo{Valid: uint32(life.Seconds()), Prefered: uint32(life.Seconds())}}
	if at.prefix.Addr().Is6() {
		flags |= unix.IFA_F_NODAD // the last holder's answer would leave it failed for good
		times.Prefered = 0        // deprecated, so not chosen as a source
	}
	message := addressMessage(unix.RTM_NEWADDR, netlink.Create|how, at)
	message.Data = kernel.AppendAttribute(message.Data, unix.IFA_FLAGS, nl.Uint32Attr(flags))
	message.Data = kernel.AppendAttribute(message.Data, unix.IFA_RT_PRIORITY, nl.Uint32Attr(uint32(m)))
	message.Data = kernel.AppendAttribute(message.Data, unix.IFA_CACHEINFO, times.Serialize())
	return message
}

// labelled gives the address that m adds a label, if there is one. A renewal cannot change it.
func labelled(m netlink.Message, label string) netlink.Message {
	if label != "" {
		m.Data = kernel.AppendAttribute(m.Data, unix.IFA_LABEL, nl.ZeroTerminated(label))
	}
	return m
}

// explain adds the likely cause to the kernel's refusal of an address.
func explain(err error, a plumbing.Address) error {
	hint := ""
	if errors.Is(err, unix.EACCES) && a.Prefix.Addr().Is6() {
		hint = fmt.Sprintf(" (is net.ipv6.conf.%s.disable_ipv6 set?)", a.Link)
	}
	return fmt.Errorf("adding %s to %s: %w%s", a.Prefix, a.Link, err, hint)
}

// protectSiblings turns on promote_secondaries where at may be the first IPv4
// address of a subnet. Without it the others go when that one does.
func (h *host) protectSiblings(conn *netlink.Conn, at linkAddr) error {
	l, exists := h.byIndex[at.index]
	if !exists || l.ipv4[confPromoteSecondaries] != 0 || at.prefix.Addr().Is6() || at.prefix.IsSingleIP() {
		return nil
	}
	message := ipv4Settings{confPromoteSecondaries: 1}.message(at.index)
	if err := kernel.Request(conn, []netlink.Message{message})[0]; err != nil {
		return fmt.Errorf("setting promote_secondaries on %s: %w", l.name, err)
	}
	l.ipv4[confPromoteSecondaries] = 1
	h.addLink(l)
	return nil
}

// remove deletes addresses of ours, and returns why any of them is still there.
func (h *host) remove(conn *netlink.Conn, addrs []linkAddr) error {
	messages := make([]netlink.Message, len(addrs))
	for i, at := range addrs {
		if err := h.protectSiblings(conn, at); err != nil && !errors.Is(err, unix.ENODEV) {
			return err
		}
		messages[i] = addressMessage(unix.RTM_DELADDR, 0, at)
	}
	var failure error
	for i, err := range kernel.Request(conn, messages) {
		if isGone(err) {
			delete(h.ours, addrs[i])
		} else {
			failure = fmt.Errorf("removing %s from %s: %w", addrs[i].prefix, h.byIndex[addrs[i].index].name, err)
		}
	}
	return failure
}

// isGone reports whether a removal with that outcome has left no address.
func isGone(err error) bool {
	return err == nil || errors.Is(err, unix.EADDRNOTAVAIL) || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ENXIO)
}
