package kernel

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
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
	Lib    *nftables.Conn
	Socket *netlink.Conn
	limit  int // bytes in one transaction

	questions *questions

	written ledger

	messages, bytes int   // queued
	err             error // the first since the last commit
}

// OpenNFT opens a lasting socket to nftables.
func OpenNFT() (*NFT, error) {
	n := &NFT{written: ledger{}}
	var err error
	if n.questions, err = openQuestions(); err != nil {
		return nil, fmt.Errorf("opening nftables: %w", err)
	}
	n.Lib, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(c *netlink.Conn) error {
		n.Socket = c
		return tune(c)
	}))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening nftables: %w", err), n.questions.close())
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

func (n *NFT) Close() error { return errors.Join(n.Lib.CloseLasting(), n.questions.close()) }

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
		if first, ok := errors.AsType[syscall.Errno](err); ok { // the rest follow from it
			err = first
		}
		n.err = fmt.Errorf("writing to nftables: %w", err)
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

func (n *NFT) DelChain(h *nftables.Chain) {
	delete(n.written[idOf(h.Table)], h.Name)
	n.One(func(c *nftables.Conn) { c.DelChain(h) })
}

// ReplaceRules makes one rule all that a chain has, in one transaction.
func (n *NFT) ReplaceRules(chain *nftables.Chain, parts ...[]expr.Any) {
	if n.messages+2 > BatchMessages || n.bytes+2*messageSize > n.limit {
		n.Flush()
	}
	delete(n.written[idOf(chain.Table)], chain.Name)
	n.One(func(c *nftables.Conn) { c.FlushChain(chain) })
	n.AddRule(chain, parts...)
}

// DropTable deletes t if it exists. Adding it first saves a failed
// transaction, which would cost an RCU grace period.
func (n *NFT) DropTable(t *nftables.Table) {
	delete(n.written, idOf(t))
	n.queue(2, messageSize, func(c *nftables.Conn) error { c.DelTable(c.AddTable(t)); return nil })
}

func (n *NFT) AddSet(s *nftables.Set) {
	s.ID = 1 // names suffice, and the library would count in an unguarded global
	n.queue(1, messageSize, func(c *nftables.Conn) error { return c.AddSet(s, nil) })
}

func (n *NFT) AddRule(chain *nftables.Chain, parts ...[]expr.Any) {
	n.written.add(chain)
	n.One(func(c *nftables.Conn) {
		c.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: slices.Concat(parts...), UserData: signature})
	})
}

// DeleteElements fails unless every one of them is in the set.
func (n *NFT) DeleteElements(s *nftables.Set, elements ...nftables.SetElement) {
	for part := range slices.Chunk(elements, elementsPerMessage) {
		n.queue(1, messageSize+len(part)*elementSize, func(c *nftables.Conn) error { return c.SetDeleteElements(s, part) })
	}
}

func (n *NFT) AddElements(s *nftables.Set, elements ...nftables.SetElement) {
	for part := range slices.Chunk(elements, elementsPerMessage) {
		n.queue(1, messageSize+len(part)*elementSize, func(c *nftables.Conn) error { return c.SetAddElements(s, part) })
	}
}
