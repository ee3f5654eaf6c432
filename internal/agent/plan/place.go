package plan

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
)

// Placement says where each of a VIP's addresses goes.
type Placement map[netip.Addr]plumbing.Address

// Resolver finds an address's link, as netif.Links.Resolve does.
type Resolver func(addr netip.Addr, link string, routed bool) (string, error)

// Place finds the link for each of a VIP's addresses. One whose link has failed
// makes the VIP unfit but keeps the link that it had, because a holder stays
// while nobody can succeed it.
func Place(rules *config.VIP, addresses []config.Address, resolve Resolver, old Placement) (*elect.Want, Placement) {
	v, placed := &elect.Want{Config: rules}, Placement{}
	routed := slices.Contains(rules.Announce, config.AnnounceBGP) || slices.Contains(rules.Announce, config.AnnounceRoute)
	for _, address := range addresses {
		addr := address.Prefix.Addr()
		v.Addresses = append(v.Addresses, addr)
		link, err := resolve(addr, address.Interface, routed)
		if unusable, ok := errors.AsType[*netif.UnusableError](err); ok {
			v.Unfit = cmp.Or(v.Unfit, &diag.Reason{Code: unusable.Reason, Text: unusable.Error()})
			if unusable.Reason == diag.HostAddress {
				continue
			}
			link = old[addr].Link
		}
		if link != "" {
			placed[addr] = plumbing.Address{Prefix: address.Prefix, Link: link, Anycast: rules.Anycast}
		}
	}
	return v, placed
}
