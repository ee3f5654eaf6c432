package kernel

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	// replyTimeout ends the library's wait for replies that will never come:
	// it expects one to each message, but the kernel may refuse a batch with one.
	replyTimeout = 10 * time.Second
	// elementsPerMessage keeps a list of elements, at elementSize bytes or
	// fewer each, under 64 KiB, past which the library cuts it short silently.
	elementsPerMessage = 512
	elementSize        = 80
	// messageSize is more than any of our other messages takes.
	messageSize = 1024
)

// NFT writes to nftables, splitting what would overflow the socket into several
// transactions. Its socket lasts, because closing one waits for an RCU grace
// period, and makes every other writer wait too.
type NFT struct {
	Lib       *nftables.Conn
	Socket    *netlink.Conn
	limit     int  // bytes in one transaction
	Ownerless bool // the kernel has no tables that both have an owner and outlive it

	messages, bytes int   // queued
	err             error // the first since the last commit
}

// OpenNFT opens a lasting socket to nftables.
func OpenNFT() (*NFT, error) {
	n := &NFT{}
	var err error
	n.Lib, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(c *netlink.Conn) error {
		n.Socket = c
		return tune(c)
	}))
	if err != nil {
		return nil, fmt.Errorf("opening nftables: %w", err)
	}
	size, err := n.Socket.WriteBuffer()
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	n.limit = size / 2
	return n, nil
}

// CheckNFT returns why nftables cannot be read, if it cannot.
func CheckNFT() error {
	n, err := OpenNFT()
	if err == nil {
		defer n.Close()
		if err = n.Socket.SetReadDeadline(time.Now().Add(replyTimeout)); err == nil {
			_, err = n.Lib.ListTables()
		}
	}
	return err
}

// Elements returns what the kernel has in a set: nothing, if there is no such set.
func (n *NFT) Elements(s *nftables.Set) ([]nftables.SetElement, error) {
	if err := n.Socket.SetReadDeadline(time.Now().Add(replyTimeout)); err != nil {
		return nil, err
	}
	elements, err := n.Lib.GetSetElements(s)
	if err != nil && strings.HasSuffix(err.Error(), unix.ENOENT.Error()) { // the library keeps only the text
		err = nil
	}
	return elements, errors.Join(err, n.Socket.SetReadDeadline(time.Time{}))
}

func (n *NFT) Close() error { return n.Lib.CloseLasting() }

// queue has add put a few messages into one transaction. After a failure it
// does nothing until Commit has reported it, so no step overtakes an earlier one.
func (n *NFT) queue(messages, bytes int, add func(*nftables.Conn) error) {
	if n.messages+messages > BatchMessages || n.bytes+bytes > n.limit {
		n.Flush()
	}
	if n.err == nil {
		n.messages += messages
		n.bytes += bytes
		n.err = add(n.Lib)
	}
}

func (n *NFT) One(add func(*nftables.Conn)) {
	n.queue(1, messageSize, func(c *nftables.Conn) error { add(c); return nil })
}

func (n *NFT) Flush() {
	if n.messages == 0 {
		return
	}
	n.messages, n.bytes = 0, 0
	if err := errors.Join(n.Socket.SetReadDeadline(time.Now().Add(replyTimeout)), n.Lib.Flush(), n.Socket.SetReadDeadline(time.Time{})); err != nil {
		// Replies left unread would pass for those to the next transaction.
		_, _ = Drain(n.Socket, make([]byte, datagramSize), false, func(syscall.NetlinkMessage) {})
		first, _, _ := strings.Cut(err.Error(), "\n") // the rest follow from it
		n.err = fmt.Errorf("writing to nftables: %s", first)
	}
}

// Commit sends what is queued, and returns the first failure since the last commit.
func (n *NFT) Commit() error {
	n.Flush()
	err := n.err
	n.err = nil
	return err
}

func (n *NFT) AddTable(t *nftables.Table) { n.One(func(c *nftables.Conn) { c.AddTable(t) }) }
func (n *NFT) AddChain(h *nftables.Chain) { n.One(func(c *nftables.Conn) { c.AddChain(h) }) }
func (n *NFT) FlushSet(s *nftables.Set)   { n.One(func(c *nftables.Conn) { c.FlushSet(s) }) }

// DropTable deletes t if it exists. Adding it first saves a failed
// transaction, which would cost an RCU grace period.
func (n *NFT) DropTable(t *nftables.Table) {
	n.queue(2, messageSize, func(c *nftables.Conn) error { c.DelTable(c.AddTable(t)); return nil })
}

func (n *NFT) AddSet(s *nftables.Set) {
	s.ID = 1 // names suffice, and the library would count in an unguarded global
	n.queue(1, messageSize, func(c *nftables.Conn) error { return c.AddSet(s, nil) })
}

func (n *NFT) AddRule(chain *nftables.Chain, parts ...[]expr.Any) {
	n.One(func(c *nftables.Conn) {
		c.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: slices.Concat(parts...)})
	})
}

func (n *NFT) AddElements(s *nftables.Set, elements ...nftables.SetElement) {
	for part := range slices.Chunk(elements, elementsPerMessage) {
		n.queue(1, messageSize+len(part)*elementSize, func(c *nftables.Conn) error { return c.SetAddElements(s, part) })
	}
}

// DeleteElements deletes elements by key. If again is set it adds them anew in
// the same transaction, which is how a map's values are changed.
func (n *NFT) DeleteElements(s *nftables.Set, elements []nftables.SetElement, again bool) {
	for part := range slices.Chunk(elements, elementsPerMessage) {
		keys := make([]nftables.SetElement, len(part))
		for i, e := range part {
			keys[i].Key = e.Key
		}
		n.queue(2, 2*(messageSize+len(part)*elementSize), func(c *nftables.Conn) error {
			if err := c.SetDeleteElements(s, keys); err != nil || !again {
				return err
			}
			return c.SetAddElements(s, part)
		})
	}
}

// Events opens a socket that hears of every change to the ruleset except n's own.
func (n *NFT) Events() (*netlink.Conn, error) {
	const senderOffset = 12 // of nlmsg_pid
	return Dial(unix.NETLINK_NETFILTER, []bpf.Instruction{
		bpf.LoadAbsolute{Off: senderOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: FilterWord(n.Socket.PID()), SkipFalse: 1},
		FilterDrop,
		FilterKeep,
	}, unix.NFNLGRP_NFTABLES)
}

// Concerns returns a test for events in tables whose name starts with prefix.
// Every kind of object names its table in its first attribute.
func Concerns(prefix string) func(syscall.NetlinkMessage) bool {
	const nameOffset = 8 // after nfgenmsg and the attribute's header
	return func(m syscall.NetlinkMessage) bool {
		return len(m.Data) > nameOffset && strings.HasPrefix(string(m.Data[nameOffset:]), prefix)
	}
}

// IPVersion tells where one version of IP keeps its addresses.
type IPVersion struct {
	Suffix              string
	Proto               byte
	Key                 nftables.SetDatatype
	Source, Destination uint32 // offsets in the header
}

// The two versions.
var (
	IPv4 = &IPVersion{"4", unix.NFPROTO_IPV4, nftables.TypeIPAddr, 12, 16}
	IPv6 = &IPVersion{"6", unix.NFPROTO_IPV6, nftables.TypeIP6Addr, 8, 24}
)

// VersionOf returns the version of IP that addr belongs to.
func VersionOf(addr netip.Addr) *IPVersion {
	if addr.Is4() {
		return IPv4
	}
	return IPv6
}

// Load puts the address at offset in the network header into register 1.
func (v *IPVersion) Load(offset uint32) []expr.Any {
	return []expr.Any{&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: v.Key.Bytes}}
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

// Lookup matches if register 1 is in s; a map also gives its verdict.
func Lookup(s *nftables.Set) []expr.Any {
	return []expr.Any{&expr.Lookup{SourceRegister: 1, SetName: s.Name, IsDestRegSet: s.IsMap}}
}

// Verdict ends a rule; only a jump or a goto names a chain.
func Verdict(kind expr.VerdictKind, chain string) []expr.Any {
	return []expr.Any{&expr.Verdict{Kind: kind, Chain: chain}}
}
