package netif

import (
	"errors"
	"slices"

	"github.com/mdlayher/netlink"

	"github.com/vipd-project/vipd/internal/netif/kernel"
)

// Cleanup removes the addresses and rules that a dead daemon left in this
// network namespace. The caller holds the [Lock].
func Cleanup() error {
	route, err := kernel.DialRoute()
	if err != nil {
		return err
	}
	defer route.Close()
	n, err := kernel.OpenNFT()
	if err != nil {
		return err
	}
	return errors.Join(sweep(route, n, markFenced, markAnycast), n.Close())
}

// sweep removes the addresses that bear one of marks, and only then the rules:
// the other order would let those addresses answer again.
func sweep(route *netlink.Conn, n *kernel.NFT, marks ...mark) error {
	h, err := readHost(route)
	if err != nil {
		return err
	}
	addrs := addrsWhere(h.ours, func(at linkAddr) bool { return slices.Contains(marks, h.ours[at]) })
	if len(addrs) > 0 {
		if r, err := openResetter(); err == nil {
			_, _ = r.reset(addrs) // a courtesy, which must not keep an address in place
			r.close()
		}
	}
	if err := h.remove(route, addrs); err != nil {
		return err
	}
	if err := sweepSourceNAT(n); err != nil {
		return err
	}
	n.DiscardTables(append(fenceTables(fenceTable), fenceTables(spareFenceTable)...))
	return n.Commit()
}
