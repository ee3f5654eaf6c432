package kernel

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// People save the ruleset with "nft list ruleset", and a file that does not load
// leaves them with no firewall. Use only what nft prints and reads back.

// IPVersion tells where one version of IP keeps its addresses.
type IPVersion struct {
	Suffix              string
	Proto               byte
	Key                 nftables.SetDatatype
	Source, Destination uint32 // offsets in the header
	EtherType           uint16
	ICMP                byte
}

// The two versions.
var (
	IPv4 = &IPVersion{"4", unix.NFPROTO_IPV4, nftables.TypeIPAddr, 12, 16, unix.ETH_P_IP, unix.IPPROTO_ICMP}
	IPv6 = &IPVersion{"6", unix.NFPROTO_IPV6, nftables.TypeIP6Addr, 8, 24, unix.ETH_P_IPV6, unix.IPPROTO_ICMPV6}
)

// VersionOf returns the version of IP that addr belongs to.
func VersionOf(addr netip.Addr) *IPVersion {
	if addr.Is4() {
		return IPv4
	}
	return IPv6
}

// Load puts the address at offset in the network header into register 1.
func (v *IPVersion) Load(offset uint32) []expr.Any { return loadHeader(offset, v.Key.Bytes) }

// LoadIn is Load for the start of a rule in t, which may see packets of the other version too.
func (v *IPVersion) LoadIn(t *nftables.Table, offset uint32) []expr.Any {
	if t.Family == nftables.TableFamilyARP {
		return v.Load(offset)
	}
	if t.Family == nftables.TableFamilyNetdev {
		return append(MatchEtherType(v.EtherType), v.Load(offset)...)
	}
	return append(MatchMeta(expr.MetaKeyNFPROTO, expr.CmpOpEq, v.Proto), v.Load(offset)...)
}

// MatchEtherType matches frames that carry that protocol.
func MatchEtherType(protocol uint16) []expr.Any {
	return MatchMeta(expr.MetaKeyPROTOCOL, expr.CmpOpEq, binary.BigEndian.AppendUint16(nil, protocol)...)
}

// Types of ICMPv6 (RFC 4861).
const (
	NeighbourSolicitation  = 135
	NeighbourAdvertisement = 136
)

// MatchICMP matches a version's ICMP messages of one type.
func MatchICMP(v *IPVersion, kind byte) []expr.Any {
	return append(loadICMPType(v), Equals(kind)...)
}

// MatchICMPRange matches those of the types from first to last.
func MatchICMPRange(v *IPVersion, first, last byte) []expr.Any {
	return append(loadICMPType(v), &expr.Cmp{Op: expr.CmpOpGte, Register: 1, Data: []byte{first}}, &expr.Cmp{Op: expr.CmpOpLte, Register: 1, Data: []byte{last}})
}

func loadICMPType(v *IPVersion) []expr.Any {
	return append(MatchMeta(expr.MetaKeyL4PROTO, expr.CmpOpEq, v.ICMP), &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Len: 1})
}

func loadHeader(offset, size uint32) []expr.Any {
	return []expr.Any{&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: size}}
}

// MatchLink matches packets whose link, the one that key asks for, has that name.
// A rule that named it by index would fail to load from a file while the link is missing.
func MatchLink(key expr.MetaKey, name string) []expr.Any {
	padded := make([]byte, unix.IFNAMSIZ)
	copy(padded, name)
	return MatchMeta(key, expr.CmpOpEq, padded...)
}

// MatchMeta compares what the kernel knows of a packet with value.
func MatchMeta(key expr.MetaKey, op expr.CmpOp, value ...byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Op: op, Register: 1, Data: value}}
}

// Mask clears the bits of register 1 that are not in bits.
func Mask(bits ...byte) []expr.Any {
	return []expr.Any{&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: uint32(len(bits)), Mask: bits, Xor: make([]byte, len(bits))}}
}

// Equals matches if register 1 holds value.
func Equals(value ...byte) []expr.Any {
	return []expr.Any{&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value}}
}

// Lookup matches if register 1 is in s.
func Lookup(s *nftables.Set) []expr.Any {
	return []expr.Any{&expr.Lookup{SourceRegister: 1, SetName: s.Name}}
}

// Verdict ends a rule; only a jump or a goto names a chain.
func Verdict(kind expr.VerdictKind, chain string) []expr.Any {
	return []expr.Any{&expr.Verdict{Kind: kind, Chain: chain}}
}

// BaseChain returns a chain that filters at a hook.
func BaseChain(t *nftables.Table, name string, hook nftables.ChainHook, priority nftables.ChainPriority) *nftables.Chain {
	return &nftables.Chain{Table: t, Name: name, Type: nftables.ChainTypeFilter, Hooknum: &hook, Priority: &priority}
}

// IngressChain returns a chain of a netdev table that sees a link's frames first.
func IngressChain(t *nftables.Table, link string) *nftables.Chain {
	chain := BaseChain(t, "ingress_"+hex.EncodeToString([]byte(link)), unix.NF_NETDEV_INGRESS, PriorityFirst) // a link's name may hold what nft's cannot
	chain.Device = link
	return chain
}

// DynamicSet returns a set that rules may change. It allows timeouts even if it
// uses none, or older kernels would never free what a rule deletes.
func DynamicSet(t *nftables.Table, name string, key nftables.SetDatatype) *nftables.Set {
	return &nftables.Set{Table: t, Name: name, KeyType: key, Dynamic: true, HasTimeout: true, Size: SetSize}
}

// TimerSet returns a dynamic set of numbered timers, each running while it is in the set.
func TimerSet(t *nftables.Table, name string) *nftables.Set {
	s := DynamicSet(t, name, nftables.TypeMark)
	s.KeyByteOrder = binaryutil.NativeEndian
	return s
}

// TimerKey is a timer's key in its set.
func TimerKey(timer int) []byte { return binary.NativeEndian.AppendUint32(nil, uint32(timer)) }

// Running matches while a timer of s runs. nft cannot print the lookup of a
// constant, so this makes the constant out of the packet's mark.
func Running(s *nftables.Set, timer int) []expr.Any {
	return append([]expr.Any{
		&expr.Meta{Key: expr.MetaKeyMARK, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: make([]byte, 4), Xor: TimerKey(timer)},
	}, Lookup(s)...)
}

// Add puts register 1 into s, unless it is there.
func Add(s *nftables.Set) []expr.Any { return change(s, unix.NFT_DYNSET_OP_ADD, 0) }

// Restart has register 1 in s for d from now.
func Restart(s *nftables.Set, d time.Duration) []expr.Any {
	return change(s, unix.NFT_DYNSET_OP_UPDATE, d)
}

// Delete takes register 1 out of s, if it is there. It needs Linux 5.4.
func Delete(s *nftables.Set) []expr.Any {
	const operation = 2 // NFT_DYNSET_OP_DELETE
	return change(s, operation, 0)
}

func change(s *nftables.Set, operation uint32, timeout time.Duration) []expr.Any {
	return []expr.Any{&expr.Dynset{SrcRegKey: 1, SetName: s.Name, Operation: operation, Timeout: timeout}}
}
