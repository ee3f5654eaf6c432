package fence

import (
	"encoding/hex"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// The fence sees a packet first on its way in, and last on its way out, when
// NAT and IPVS have given it its final source.
const priorityLast = 450

// A scope is where an address means one thing: a version of IP and, for a
// link-local address, a link.
type scope struct {
	version *kernel.IPVersion
	link    string
}

func scopeOf(addr netip.Addr) scope { return scope{kernel.VersionOf(addr), addr.Zone()} }

// name is that of one of the scope's sets or chains. A link's name may hold what nft's cannot.
func (s scope) name(prefix string) string {
	if s.link == "" {
		return prefix + s.version.Suffix
	}
	return prefix + s.version.Suffix + "_" + hex.EncodeToString([]byte(s.link))
}

// A way is the packets that go to an address or come from it, and names the chain that judges them.
type way struct {
	chain string
	from  bool
	link  expr.MetaKey
}

var (
	arriving = way{"to", false, expr.MetaKeyIIFNAME}
	looping  = way{"to", false, expr.MetaKeyOIFNAME} // a local client's
	leaving  = way{"from", true, expr.MetaKeyOIFNAME}
	toHost   = way{"to_host", false, expr.MetaKeyIIFNAME}
	fromHost = way{"from_host", true, expr.MetaKeyOIFNAME}
)

// A table is the fence for IP or for ARP, which cannot share sets. A packet to
// or from an address in the set "guarded" is dropped, while the table's life
// lasts, unless the address is in "admitted" and the gate is open. One in
// "muted" is treated likewise, except that it stays shut to ARP and neighbour discovery.
//
// The kernel sends every advertisement from the address advertised, so that of
// a shut address is stopped like any packet.
type table struct {
	*nftables.Table
	nft    *kernel.NFT
	remote *kernel.Remote
	gate   *gate
	life   *life
	scopes []scopeSets
	links  linkSet
	hooks  []*nftables.Chain

	refuses bool
}

type scopeSets struct {
	scope
	guarded, admitted, muted  *nftables.Set
	admit, mute, shut, forget kernel.Code
}

// admitting returns the set that lets a member through.
func (s *scopeSets) admitting(m *member) *nftables.Set {
	if m.mutes {
		return s.muted
	}
	return s.admitted
}

const guardedPrefix = "guarded"

// newTable queues the contents of t, which sees no packet until attach.
func newTable(n *kernel.NFT, control *kernel.Control, t *nftables.Table, links []string, refused []netip.Addr) *table {
	b := &table{Table: t, nft: n, remote: control.Install(t)}
	b.life = newLife(n, b.remote, b.chain("shut"))
	b.gate = newGate(n, b.remote, b.chain("gate"), "shut")
	b.addLinkSet()
	b.addScope(scope{version: kernel.IPv4})
	if !b.isARP() {
		for _, link := range append([]string{""}, links...) {
			b.addScope(scope{kernel.IPv6, link})
		}
	}
	b.addRefused(refused)
	return b
}

func (t *table) isARP() bool { return t.Family == nftables.TableFamilyARP }

func (t *table) chain(name string) *nftables.Chain {
	return &nftables.Chain{Table: t.Table, Name: name}
}

func (t *table) addScope(in scope) {
	v := in.version
	s := scopeSets{scope: in, guarded: kernel.DynamicSet(t.Table, in.name(guardedPrefix), v.Key), admitted: kernel.DynamicSet(t.Table, in.name("admitted"), v.Key)}
	t.nft.AddSet(s.guarded)
	t.nft.AddSet(s.admitted)
	s.muted = kernel.DynamicSet(t.Table, in.name("muted"), v.Key)
	t.nft.AddSet(s.muted)
	addr := kernel.Argument(v.Key.Bytes)
	s.admit = t.remote.Define(addr, kernel.Add(s.admitted), addr, kernel.Add(s.guarded))
	s.mute = t.remote.Define(addr, kernel.Add(s.muted), addr, kernel.Add(s.guarded), addr, kernel.Delete(s.admitted))
	s.shut = t.remote.Define(addr, kernel.Add(s.guarded), addr, kernel.Delete(s.muted), addr, kernel.Delete(s.admitted))
	s.forget = t.remote.Define(addr, kernel.Delete(s.guarded), addr, kernel.Delete(s.muted), addr, kernel.Delete(s.admitted))
	t.scopes = append(t.scopes, s)

	to, from := t.chain(s.name(arriving.chain)), t.chain(s.name(leaving.chain))
	t.nft.AddChain(to)
	t.nft.AddChain(from)
	if !t.isARP() {
		// A reset tells a client that its connection has ended. It is never an
		// answer, because nothing gets in to be answered.
		t.nft.AddRule(from, matchReset(), kernel.Verdict(expr.VerdictReturn, ""))
	}
	for chain, w := range map[*nftables.Chain]way{to: arriving, from: leaving} {
		t.nft.AddRule(chain, t.load(v, w), kernel.Lookup(s.admitted), kernel.Verdict(expr.VerdictGoto, "gate"))
		if chain == from && v == kernel.IPv6 { // a solicitation gives the sender's MAC away too
			t.nft.AddRule(chain, kernel.MatchICMP(v, kernel.NeighbourSolicitation), kernel.Verdict(expr.VerdictGoto, "shut"))
			t.nft.AddRule(chain, kernel.MatchICMP(v, kernel.NeighbourAdvertisement), kernel.Verdict(expr.VerdictGoto, "shut"))
		}
		if !t.isARP() {
			t.nft.AddRule(chain, t.load(v, w), kernel.Lookup(s.muted), kernel.Verdict(expr.VerdictGoto, "gate"))
		}
		t.nft.AddRule(chain, kernel.Verdict(expr.VerdictGoto, "shut"))
	}
}

// load fetches the address that a way's packets are judged by.
func (t *table) load(v *kernel.IPVersion, w way) []expr.Any {
	source, destination := v.Source, v.Destination
	if t.isARP() {
		source, destination = kernel.ARPSender, kernel.ARPTarget
	}
	if w.from {
		return v.LoadIn(t.Table, source)
	}
	return v.LoadIn(t.Table, destination)
}

func matchReset() []expr.Any {
	const flagsOffset, rst = 13, 0x04
	match := kernel.MatchMeta(expr.MetaKeyL4PROTO, expr.CmpOpEq, unix.IPPROTO_TCP)
	match = append(match, &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: flagsOffset, Len: 1})
	return append(append(match, kernel.Mask(rst)...), kernel.Equals(rst)...)
}

// attach queues the chains that put the table in the packet path.
func (t *table) attach() {
	t.hook(t.remote.Listen(), arriving)
	t.hookRefused()
	if t.isARP() {
		t.hook(t.addBase("output", kernel.ARPOut, priorityLast), leaving)
		return
	}
	// IPVS and NAT take a local client's packets before they reach prerouting.
	t.hook(t.addBase("output", unix.NF_INET_LOCAL_OUT, kernel.PriorityFirst), looping)
	t.hook(t.addBase("postrouting", unix.NF_INET_POST_ROUTING, priorityLast), leaving)
}

func (t *table) addBase(name string, hook nftables.ChainHook, priority nftables.ChainPriority) *nftables.Chain {
	chain := kernel.BaseChain(t.Table, name, hook, priority)
	t.nft.AddChain(chain)
	return chain
}

// hook sends the packets of guarded addresses to their scope's chain for that way.
func (t *table) hook(base *nftables.Chain, w way) {
	t.hooks = append(t.hooks, base)
	for _, s := range t.scopes {
		rule := slices.Concat(t.load(s.version, w), kernel.Lookup(s.guarded), kernel.Verdict(expr.VerdictJump, s.name(w.chain)))
		if s.link == "" {
			t.nft.AddRule(base, rule)
			continue
		}
		t.nft.AddRule(base, kernel.MatchLink(w.link, s.link), rule)
		t.nft.AddRule(base, kernel.MatchLink(w.link, "lo"), rule) // a local client's packets do not show which link they mean
	}
}

// detach queues the removal of those chains.
func (t *table) detach() {
	for _, base := range t.hooks {
		t.nft.DelChain(t.chain(base.Name))
	}
	t.hooks = nil
}

// follow carries out a plan.
func (t *table) follow(p plan, now func() clock.Instant) error {
	if err := t.tell(p.shut, func(s *scopeSets) kernel.Code { return s.shut }); err != nil {
		return err
	}
	mute := func(s *scopeSets) kernel.Code { return s.mute }
	if err := t.tell(p.mute, mute); err != nil {
		return err
	}
	if err := t.tellLinks(p.shutLinks, t.links.shut); err != nil {
		return err
	}
	if err := t.gate.set(p.until, now); err != nil {
		return err
	}
	if err := t.tellLinks(p.admitLinks, t.links.admit); err != nil {
		return err
	}
	if err := t.tell(p.admit, func(s *scopeSets) kernel.Code { return s.admit }); err != nil {
		return err
	}
	if err := t.tell(p.admitMuted, mute); err != nil {
		return err
	}
	return t.tell(p.forget, func(s *scopeSets) kernel.Code { return s.forget })
}

// setsOf returns nil for an address that is none of this table's business.
func (t *table) setsOf(addr netip.Addr) *scopeSets {
	if i := slices.IndexFunc(t.scopes, func(s scopeSets) bool { return s.scope == scopeOf(addr) }); i >= 0 {
		return &t.scopes[i]
	}
	return nil
}

func (t *table) tell(addrs []netip.Addr, code func(*scopeSets) kernel.Code) error {
	commands := make([]kernel.Command, 0, len(addrs))
	for _, addr := range addrs {
		if s := t.setsOf(addr); s != nil {
			commands = append(commands, kernel.Command{Code: code(s), Argument: addr.AsSlice()})
		}
	}
	return t.remote.Do(commands...)
}

// hasSome reports whether the sets have what they should of a few members of
// each scope: enough to show a flush, and quick however many there are.
func (t *table) hasSome(members []*member) bool {
	const few = 8
	looked := map[*nftables.Set]int{}
	has := func(s *nftables.Set, addr netip.Addr) bool {
		if looked[s]++; looked[s] > few {
			return true
		}
		has, err := t.nft.Has(s, addr.AsSlice())
		return err == nil && has[0]
	}
	return !slices.ContainsFunc(members, func(m *member) bool {
		s := t.setsOf(m.addr)
		return s != nil && m.known && (!has(s.guarded, m.addr) || m.admits && !has(s.admitting(m), m.addr))
	})
}
