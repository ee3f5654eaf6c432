package arp

import (
	"bytes"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/sys/nldump"
)

// link is what an announcement needs to know of its link.
type link struct {
	index  int
	mac    net.HardwareAddr // nil if it has no neighbours to tell
	router bool             // it forwards IPv6
	source func() [16]byte  // of its IPv6 questions
	err    error
}

// links looks each link up once. It serves for one round of announcements.
type links struct {
	route *netlink.Handle
	known map[string]link
}

func (w *wire) links() links { return links{w.route, map[string]link{}} }

func (ls links) named(name string) link {
	l, known := ls.known[name]
	if !known {
		l = ls.lookUp(name)
		ls.known[name] = l
	}
	return l
}

func (ls links) lookUp(name string) link {
	found, err := ls.route.LinkByName(name)
	if err != nil {
		return link{err: err}
	}
	attrs := found.Attrs()
	switch {
	case attrs.RawFlags&(unix.IFF_NOARP|unix.IFF_LOOPBACK|unix.IFF_POINTOPOINT) != 0:
		return link{}
	case len(attrs.HardwareAddr) != len(broadcast):
		return link{err: errors.New("it is not an Ethernet link")}
	}
	forwarding, err := os.ReadFile(filepath.Join("/proc/sys/net/ipv6/conf", name, "forwarding"))
	return link{
		index: attrs.Index, mac: attrs.HardwareAddr, router: err == nil && !bytes.HasPrefix(forwarding, []byte("0")),
		source: sync.OnceValue(func() [16]byte { return ls.sourceOn(attrs.Index) }),
	}
}

// sourceOn returns the source that the kernel chooses for all nodes on a link, or zeros to have it
// choose for each packet. It weighs every address of the link to do so, VIPs included.
func (ls links) sourceOn(index int) (source [16]byte) {
	if routes, err := ls.route.RouteGetWithOptions(net.IPv6linklocalallnodes, &netlink.RouteGetOptions{OifIndex: index}); err == nil && len(routes) > 0 {
		copy(source[:], routes[0].Src)
	}
	return source
}

// neighbourhood is this host's link names and MACs. A host with two links on one
// network hears itself, which is no conflict.
type neighbourhood struct {
	names map[int]string
	own   map[ownMAC]bool
	read  time.Time
}

// An ownMAC shows a packet to be this host's, if it comes in by that link or the index is zero.
type ownMAC struct {
	mac   string
	index int
}

func (n *neighbourhood) isOwn(mac net.HardwareAddr, index int) bool {
	return n.own[ownMAC{string(mac), 0}] || n.own[ownMAC{string(mac), index}]
}

// vrrpPrefix starts the MACs that all the routers of a VRRP group have, and a keepalived backup keeps.
const vrrpPrefix = "\x00\x00\x5e\x00"

// refresh reads the links again, but not for each packet of a flood.
func (n *neighbourhood) refresh(route *netlink.Handle) {
	if time.Since(n.read) < time.Second {
		return
	}
	all, err := nldump.Whole(route.LinkList)
	if err != nil {
		return // the last list will do
	}
	*n = neighbourhood{map[int]string{}, map[ownMAC]bool{}, time.Now()}
	for _, l := range all {
		attrs := l.Attrs()
		n.names[attrs.Index] = attrs.Name
		if mac := string(attrs.HardwareAddr); strings.HasPrefix(attrs.Name, plumbing.VirtualPrefix) {
			n.own[ownMAC{mac, attrs.ParentIndex}] = true
		} else if !strings.HasPrefix(mac, vrrpPrefix) {
			n.own[ownMAC{mac, 0}] = true
		}
	}
}
