package netif

import (
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/kernel"
)

// localPatience is how long awaitLocal waits without progress, as on a host whose rules route its own addresses elsewhere.
const localPatience = 250 * time.Millisecond

// awaitLocal waits until the kernel takes packets for the IPv6 addresses that were just added. It leaves that
// step to a worker, which can come after the announcement, and after a bulk has thousands to do in no set order.
func awaitLocal(conn *netlink.Conn, added []*entry) {
	progressed := time.Now()
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		before := len(added)
		added = slices.DeleteFunc(added, func(e *entry) bool {
			return e.Prefix.Addr().Is4() || !e.link.carrier || isLocal(conn, e.Prefix.Addr(), e.link.index)
		})
		if len(added) < before {
			progressed = time.Now()
		}
		if len(added) == 0 || time.Since(progressed) >= localPatience {
			return
		}
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(pause))), nil) // time.Sleep takes a millisecond at least in an idle process
	}
}

func isLocal(conn *netlink.Conn, addr netip.Addr, link int) bool {
	query := nl.RtMsg{RtMsg: unix.RtMsg{Family: unix.AF_INET6, Dst_len: 128}}
	data := kernel.AppendAttribute(slices.Clone(query.Serialize()), unix.RTA_DST, addr.AsSlice())
	data = kernel.AppendAttribute(data, unix.RTA_IIF, nl.Uint32Attr(uint32(link)))
	routes, err := conn.Execute(netlink.Message{Header: netlink.Header{Type: unix.RTM_GETROUTE, Flags: netlink.Request}, Data: data})
	return err == nil && len(routes) == 1 && len(routes[0].Data) >= unix.SizeofRtMsg && nl.DeserializeRtMsg(routes[0].Data).Type == unix.RTN_LOCAL
}
