package fence

import (
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/kernel"
)

// A refused address is open to ARP, neighbour discovery and forwarding like any other, but the
// host's own programs and IPVS neither receive nor send at it. The list is part of the tables,
// so a change takes a rebuild, and tables with an empty one have none of this.

// The types of ICMPv6 from the first of MLD to the last, with neighbour and router discovery between.
const firstLinkICMP, lastLinkICMP = 130, 143

// forwardingErrors are the types of ICMP that say why a packet was not forwarded: unreachable, too big, or out of hops.
// They may leave from a refused address, which can be the only one on its link. Without them, large packets would vanish.
var forwardingErrors = map[*kernel.IPVersion][]byte{kernel.IPv4: {3, 11}, kernel.IPv6: {1, 2, 3}}

// refused returns the addresses to refuse, a link-local one on its virtual link too.
func (l Links) refused() []netip.Addr {
	all := slices.Clone(l.Refused)
	for _, addr := range l.Refused {
		if group, virtual := l.Virtual[addr]; virtual && addr.Zone() != "" {
			all = append(all, addr.WithZone(group.Link()))
		}
	}
	return all
}

func (t *table) addRefused(addrs []netip.Addr) {
	if t.refuses = len(addrs) > 0 && !t.isARP(); !t.refuses {
		return
	}
	elements := map[scope][]nftables.SetElement{}
	for _, addr := range addrs {
		elements[scopeOf(addr)] = append(elements[scopeOf(addr)], nftables.SetElement{Key: addr.AsSlice()})
	}
	for _, s := range t.scopes {
		v := s.version
		set := &nftables.Set{Table: t.Table, Name: s.name("refused"), KeyType: v.Key}
		t.nft.AddSet(set)
		t.nft.AddElements(set, elements[s.scope]...)
		for _, w := range []way{toHost, fromHost} {
			chain := t.chain(s.name(w.chain))
			t.nft.AddChain(chain)
			if v == kernel.IPv6 {
				t.nft.AddRule(chain, kernel.MatchICMPRange(v, firstLinkICMP, lastLinkICMP), kernel.Verdict(expr.VerdictReturn, ""))
			}
			if w.from {
				for _, kind := range forwardingErrors[v] {
					t.nft.AddRule(chain, kernel.MatchICMP(v, kind), kernel.Verdict(expr.VerdictReturn, ""))
				}
			}
			t.nft.AddRule(chain, t.load(v, w), kernel.Lookup(set), kernel.Verdict(expr.VerdictGoto, "shut"))
		}
	}
}

func (t *table) hookRefused() {
	if t.refuses {
		t.hook(t.addBase("host_input", unix.NF_INET_LOCAL_IN, kernel.PriorityFirst), toHost)
		t.hook(t.addBase("host_output", unix.NF_INET_LOCAL_OUT, kernel.PriorityFirst), fromHost)
	}
}
