package elect

import (
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/record"
)

// No name for a link means the same on every host, so a claim says only on how many links
// each VIP may have a link-local address. A VIP joins a claim, or takes more links, only if
// our file has room for what the others have: then they are on other links.

// claimsPerWrite keeps a transaction within etcd's default of 128 operations.
const claimsPerWrite = 50

// claimChanges is the next batch of changes to one VIP's claims.
type claimChanges struct {
	compares []Compare
	ops      []Op
	dropped  map[netip.Addr]int // with the number of links that the VIP keeps
}

func claimKey(addr netip.Addr) string { return record.ClaimPrefix + addr.String() }

// claimOp writes a claim, or deletes it if no VIP is left.
func claimOp(addr netip.Addr, c *record.Claim) Op {
	if c == nil {
		return Op{Key: claimKey(addr)}
	}
	return Op{Key: claimKey(addr), Value: record.Encode(*c)}
}

// usable returns the addresses that we may plumb for a VIP.
func (m *Machine) usable(v *vip) []netip.Addr {
	if v.want == nil {
		return nil
	}
	wanted, had := countLinks(v.want.Addresses), countLinks(v.addresses)
	barred := func(zoned netip.Addr) bool {
		addr := zoned.WithZone("")
		c := m.view.Claims[addr]
		allowed := c.LinksOf(v.name)
		if c == nil && (v.forced.holding || v.link.taken != 0) {
			allowed = wanted.of(addr)
		}
		if left, dropping := v.dropping[addr]; dropping {
			allowed = min(allowed, left)
		}
		// Until the claim allows more links, the address stays on those that it had.
		fits := wanted.of(addr) <= allowed || had.of(addr) <= allowed && slices.Contains(v.addresses, zoned)
		return !fits || slices.Contains(v.want.HostOwned, zoned)
	}
	if !slices.ContainsFunc(v.want.Addresses, barred) {
		return v.want.Addresses
	}
	return slices.DeleteFunc(slices.Clone(v.want.Addresses), barred)
}

// gainClaims claims what the VIP wants and no other VIP's holder could be answering for.
func (m *Machine) gainClaims(v *vip) (changes claimChanges) {
	wanted := countLinks(v.want.Addresses)
	for _, addr := range Plain(v.want.Addresses) {
		c, claim := m.view.Claims[addr], Compare{Key: claimKey(addr)}
		if c.LinksOf(v.name) >= wanted.of(addr) || c.Foreign() {
			continue
		}
		if c != nil {
			claim = alike(claim.Key, c.Stored)
		}
		if rest, vacant, ok := m.makeRoom(c, m.view.Rivals(addr, v.name, v.want)); ok {
			changes.compares = append(append(changes.compares, vacant...), claim)
			changes.ops = append(changes.ops, claimOp(addr, rest.Giving(v.name, wanted.of(addr))))
		}
		if len(changes.ops) == claimsPerWrite || len(changes.compares) >= 2*claimsPerWrite {
			break
		}
	}
	return changes
}

// Rivals returns the VIPs that have claimed addr and may have it on a link of vip's. want may be nil.
func (v *View) Rivals(addr netip.Addr, vip string, want *Want) []string {
	c := v.Claims[addr]
	var beside map[string]int
	// The first release would stop serving an address whose claim became shared.
	if want != nil && c != nil && (len(c.With) > 0 || !v.hasFirstRelease()) {
		beside = want.Beside[addr]
	}
	return slices.DeleteFunc(c.VIPs(), func(name string) bool { return name == vip || c.LinksOf(name) <= beside[name] })
}

func (v *View) hasFirstRelease() bool {
	for _, member := range v.Members {
		if !member.Confirms && !member.Foreign() {
			return true
		}
	}
	return false
}

// makeRoom returns a claim without rivals. Their seats must be vacant and stay so, and it reports whether they are.
func (m *Machine) makeRoom(c *record.Claim, rivals []string) (rest *record.Claim, vacant []Compare, ok bool) {
	rest = c
	for _, name := range rivals {
		seat := Compare{Key: record.SeatPrefix + name}
		if s := m.view.Seats[name]; s != nil {
			if !s.Vacant() {
				return nil, nil, false
			}
			seat = alike(seat.Key, s.Stored)
		}
		rest, vacant = rest.Giving(name, 0), append(vacant, seat)
	}
	return rest, vacant, true
}

// mayHaveSpareClaims is a quick test of whether dropClaims could find any.
func (m *Machine) mayHaveSpareClaims(v *vip, p *placement) bool {
	claimed := p.claimsOf(v.name)
	return len(claimed) > len(Plain(m.usable(v))) ||
		slices.ContainsFunc(claimed, func(addr netip.Addr) bool {
			return addr.IsLinkLocalUnicast() && m.view.Claims[addr].LinksOf(v.name) > 1
		})
}

// dropClaims gives up what the VIP has claimed beyond keep. Only a holder that is
// done waiting may do so, or anyone while the seat is vacant.
func (m *Machine) dropClaims(v *vip, keep []netip.Addr, p *placement) (changes claimChanges) {
	kept := make(map[netip.Addr]int, len(keep))
	for _, addr := range keep {
		kept[addr.WithZone("")]++
	}
	var spare []netip.Addr
	for _, addr := range p.claimsOf(v.name) {
		if kept[addr] < m.view.Claims[addr].LinksOf(v.name) {
			spare = append(spare, addr)
		}
	}
	slices.SortFunc(spare, netip.Addr.Compare)
	changes.dropped = map[netip.Addr]int{}
	for _, addr := range spare[:min(len(spare), claimsPerWrite)] {
		c := m.view.Claims[addr]
		changes.dropped[addr] = kept[addr]
		changes.compares = append(changes.compares, alike(claimKey(addr), c.Stored))
		changes.ops = append(changes.ops, claimOp(addr, c.Giving(v.name, kept[addr])))
	}
	return changes
}
