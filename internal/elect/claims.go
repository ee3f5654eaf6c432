package elect

import (
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/record"
)

// claimsPerWrite keeps a transaction within etcd's default of 128 operations.
const claimsPerWrite = 50

// claimChanges is the next batch of changes to one VIP's claims.
type claimChanges struct {
	compares []Compare
	ops      []Op
	dropped  []netip.Addr
}

func claimKey(addr netip.Addr) string { return record.ClaimPrefix + addr.String() }

// usable returns the addresses that we may plumb for a VIP.
func (m *Machine) usable(v *vip) []netip.Addr {
	if v.want == nil {
		return nil
	}
	barred := func(addr netip.Addr) bool {
		c := m.view.Claims[addr]
		return c == nil && !v.forced.holding || c != nil && c.VIP != v.name || v.dropping[addr] || slices.Contains(v.want.HostOwned, addr)
	}
	if !slices.ContainsFunc(v.want.Addresses, barred) {
		return v.want.Addresses
	}
	return slices.DeleteFunc(slices.Clone(v.want.Addresses), barred)
}

// gainClaims claims what the VIP wants and no other VIP's holder could be answering for.
func (m *Machine) gainClaims(v *vip) (changes claimChanges) {
	for _, addr := range v.want.Addresses {
		var compare Compare
		if c := m.view.Claims[addr]; c != nil {
			if c.VIP == v.name || c.Foreign() {
				continue
			}
			seat := Compare{Key: record.SeatPrefix + c.VIP}
			if s := m.view.Seats[c.VIP]; s != nil {
				if !s.Vacant() {
					continue
				}
				seat.Revision = s.Revision
			}
			compare.Revision = c.Revision
			changes.compares = append(changes.compares, seat)
		}
		compare.Key = claimKey(addr)
		changes.compares = append(changes.compares, compare)
		changes.ops = append(changes.ops, Op{Key: compare.Key, Value: record.Encode(record.Claim{VIP: v.name})})
		if len(changes.ops) == claimsPerWrite {
			break
		}
	}
	return changes
}

// dropClaims gives up the VIP's claims other than keep. Only a holder that is
// done waiting may do so, or anyone while the seat is vacant.
func (m *Machine) dropClaims(v *vip, keep []netip.Addr, p *placement) (changes claimChanges) {
	claimed := p.claimsOf(v.name)
	kept := make(map[netip.Addr]bool, len(keep))
	for _, addr := range keep {
		kept[addr] = true
	}
	for _, addr := range claimed {
		if !kept[addr] {
			changes.dropped = append(changes.dropped, addr)
		}
	}
	slices.SortFunc(changes.dropped, netip.Addr.Compare)
	changes.dropped = changes.dropped[:min(len(changes.dropped), claimsPerWrite)]
	for _, addr := range changes.dropped {
		changes.compares = append(changes.compares, Compare{claimKey(addr), m.view.Claims[addr].Revision})
		changes.ops = append(changes.ops, Op{Key: claimKey(addr)})
	}
	return changes
}
