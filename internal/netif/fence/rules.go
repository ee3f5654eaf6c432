package fence

import (
	"fmt"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// The fence's tables go by each of these names in turn, changing at a rebuild.
const (
	tableName      = "vipd_fence"
	spareTableName = tableName + "2"
)

// The fence sees a packet first on its way in, before defragmenting, NAT and
// IPVS, and last on its way out, when those have given it its final source.
const (
	priorityFirst = -450
	priorityLast  = 450
)

// Where ARP keeps its IPv4 addresses (RFC 826), and its hooks.
const (
	arpSender, arpTarget = 14, 24
	arpIn, arpOut        = 0, 1
)

// ruleset is the fence in the kernel: a table for IP and one for ARP, which
// cannot share sets. A packet to or from an address in the set "guarded" goes
// to the gate that the map "gates" names, and is dropped if there is none.
//
// Neighbour discovery needs no rules of its own. The kernel sends every
// advertisement from the address advertised, so it is stopped like any packet.
type ruleset struct {
	layout
	nft    *kernel.NFT
	name   string
	tables []*nftables.Table
	sets   []addrSets
}

// addrSets are the set and the map for one version of IP in one table.
type addrSets struct {
	version        *kernel.IPVersion
	guarded, gates *nftables.Set
}

func tablesNamed(name string) []*nftables.Table {
	return []*nftables.Table{{Name: name, Family: nftables.TableFamilyINet}, {Name: name, Family: nftables.TableFamilyARP}}
}

func guardedName(v *kernel.IPVersion) string { return "guarded" + v.Suffix }

// readGuarded returns the addresses behind the fence that the kernel has, whoever made it.
func readGuarded(n *kernel.NFT) (map[netip.Addr]bool, error) {
	guarded := map[netip.Addr]bool{}
	for _, name := range []string{tableName, spareTableName} {
		for _, v := range []*kernel.IPVersion{kernel.IPv4, kernel.IPv6} {
			elements, err := n.Elements(&nftables.Set{Table: tablesNamed(name)[0], Name: guardedName(v)})
			if err != nil {
				return nil, fmt.Errorf("reading the fence: %w", err)
			}
			for _, e := range elements {
				if addr, ok := netip.AddrFromSlice(e.Key); ok {
					guarded[addr] = true
				}
			}
		}
	}
	return guarded, nil
}

// newRuleset queues empty tables, which see no packet until attach.
func newRuleset(n *kernel.NFT, name string) *ruleset {
	r := &ruleset{nft: n, name: name, tables: tablesNamed(name)}
	r.members = map[netip.Addr]*member{}
	n.ClaimTables(r.tables)
	for _, t := range r.tables {
		for _, v := range []*kernel.IPVersion{kernel.IPv4, kernel.IPv6} {
			if t.Family == nftables.TableFamilyARP && v == kernel.IPv6 {
				continue
			}
			s := addrSets{
				version: v,
				guarded: &nftables.Set{Table: t, Name: guardedName(v), KeyType: v.Key},
				gates:   &nftables.Set{Table: t, Name: "gates" + v.Suffix, KeyType: v.Key, IsMap: true, DataType: nftables.TypeVerdict},
			}
			n.AddSet(s.guarded)
			n.AddSet(s.gates)
			r.sets = append(r.sets, s)
		}
	}
	return r
}

// attach queues the chains that bring packets to the gates.
func (r *ruleset) attach() {
	for _, s := range r.sets {
		v := s.version
		if s.gates.Table.Family == nftables.TableFamilyARP {
			r.hook(s, "input", arpIn, priorityFirst, arpTarget, r.dispatch(s, "to", arpTarget, nil))
			r.hook(s, "output", arpOut, priorityLast, arpSender, r.dispatch(s, "from", arpSender, nil))
			continue
		}
		to := r.dispatch(s, "to", v.Destination, nil)
		r.hook(s, "prerouting", unix.NF_INET_PRE_ROUTING, priorityFirst, v.Destination, to)
		// IPVS and NAT take a local client's packets before they reach prerouting.
		r.hook(s, "output", unix.NF_INET_LOCAL_OUT, priorityFirst, v.Destination, to)
		// A reset tells a client that its connection has ended. It is never an
		// answer, because nothing gets in to be answered.
		r.hook(s, "postrouting", unix.NF_INET_POST_ROUTING, priorityLast, v.Source, r.dispatch(s, "from", v.Source, matchReset()))
	}
}

// load gives the address at offset, for packets of the sets' version.
func (s addrSets) load(offset uint32) []expr.Any {
	if s.gates.Table.Family == nftables.TableFamilyARP {
		return s.version.Load(offset)
	}
	return append(kernel.MatchMeta(expr.MetaKeyNFPROTO, expr.CmpOpEq, s.version.Proto), s.version.Load(offset)...)
}

// hook sends packets whose address at offset is guarded to the chain next.
func (r *ruleset) hook(s addrSets, name string, hook nftables.ChainHook, priority nftables.ChainPriority, offset uint32, next string) {
	chain := &nftables.Chain{Table: s.gates.Table, Name: name, Type: nftables.ChainTypeFilter, Hooknum: &hook, Priority: &priority}
	if s.version == kernel.IPv4 { // IPv6 comes second, and shares it
		r.nft.AddChain(chain)
	}
	r.nft.AddRule(chain, s.load(offset), kernel.Lookup(s.guarded), kernel.Verdict(expr.VerdictJump, next))
}

// dispatch makes a chain that sends each packet, unless exempt, to the gate of
// its address at offset, and returns the chain's name.
func (r *ruleset) dispatch(s addrSets, name string, offset uint32, exempt []expr.Any) string {
	chain := &nftables.Chain{Table: s.gates.Table, Name: name + s.version.Suffix}
	r.nft.AddChain(chain)
	if exempt != nil {
		r.nft.AddRule(chain, exempt, kernel.Verdict(expr.VerdictReturn, ""))
	}
	// Twice, because a lookup that coincides with a move to another gate can
	// miss both the old element and the new.
	for range 2 {
		r.nft.AddRule(chain, s.load(offset), kernel.Lookup(s.gates))
	}
	r.nft.AddRule(chain, kernel.Verdict(expr.VerdictDrop, ""))
	return chain.Name
}

func matchReset() []expr.Any {
	const flagsOffset, rst = 13, 0x04
	match := kernel.MatchMeta(expr.MetaKeyL4PROTO, expr.CmpOpEq, unix.IPPROTO_TCP)
	match = append(match, &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: flagsOffset, Len: 1})
	return append(append(match, kernel.Mask(rst)...), kernel.Equals(rst)...)
}

// sync makes the kernel match holds. After an error the ruleset is of no more use.
func (r *ruleset) sync(holds []Hold, now func() clock.Instant) error {
	p := r.plan(holds, now().Add(tick()))
	for _, g := range p.close {
		r.closeGate(g)
	}
	for _, s := range r.sets {
		r.nft.AddElements(s.guarded, s.keys(p.guard)...)
		r.nft.DeleteElements(s.gates, s.keys(p.shut), false)
	}
	for _, g := range p.create {
		r.createGate(g)
	}
	if err := r.setGates(p.early, now); err != nil {
		return err
	}
	for _, s := range r.sets {
		r.nft.DeleteElements(s.gates, s.routes(p.move), true)
		r.nft.AddElements(s.gates, s.routes(p.open)...)
	}
	if err := r.setGates(p.late, now); err != nil {
		return err
	}
	for _, s := range r.sets {
		r.nft.DeleteElements(s.guarded, s.keys(p.unguard), false)
	}
	for _, g := range p.destroy {
		r.destroyGate(g)
	}
	return r.nft.Commit()
}

func (s addrSets) keys(addrs []netip.Addr) (elements []nftables.SetElement) {
	for _, addr := range addrs {
		if kernel.VersionOf(addr) == s.version {
			elements = append(elements, nftables.SetElement{Key: addr.AsSlice()})
		}
	}
	return elements
}

func (s addrSets) routes(routes []route) (elements []nftables.SetElement) {
	for _, to := range routes {
		if kernel.VersionOf(to.addr) == s.version {
			elements = append(elements, nftables.SetElement{
				Key:         to.addr.AsSlice(),
				VerdictData: &expr.Verdict{Kind: expr.VerdictGoto, Chain: to.gate.name()},
			})
		}
	}
	return elements
}
