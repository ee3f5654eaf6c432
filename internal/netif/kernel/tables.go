package kernel

import (
	"cmp"
	"fmt"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// These requests are put together here because the library's AddTable asks to
// clear a table's flags, which the kernel refuses for one that has had an owner.

// tableMessage is a request that names only a table. NFT_MSG_NEWTABLE leaves
// one that exists as it is, and NFT_MSG_DELRULE deletes all its rules.
func tableMessage(kind netlink.HeaderType, t *nftables.Table) netlink.Message {
	return NewMessage(unix.NFNL_SUBSYS_NFTABLES<<8|kind, AppendAttribute([]byte{byte(t.Family), 0, 0, 0}, unix.NFTA_TABLE_NAME, []byte(t.Name+"\x00")))
}

// transact sends, in its turn among what is queued, one transaction that does each of kinds to each table, and leaves it with no rules.
func (n *NFT) transact(tables []*nftables.Table, kinds ...netlink.HeaderType) {
	if n.Flush(); n.err != nil {
		return
	}
	subsystem := []byte{0, 0, 0, unix.NFNL_SUBSYS_NFTABLES}
	batch := []netlink.Message{NewMessage(unix.NFNL_MSG_BATCH_BEGIN, subsystem)}
	for _, t := range tables {
		delete(n.written, idOf(t))
		for _, kind := range kinds {
			batch = append(batch, tableMessage(kind, t))
		}
	}
	if err := cmp.Or(write(n.Socket, append(batch, NewMessage(unix.NFNL_MSG_BATCH_END, subsystem)))...); err != nil {
		n.err = fmt.Errorf("writing to nftables: %w", err)
	}
}

// ReplaceTables makes empty tables, in place of any namesakes. They have no
// owner, because a saved ruleset that names an owned table cannot be loaded.
func (n *NFT) ReplaceTables(tables []*nftables.Table) {
	n.transact(tables, unix.NFT_MSG_NEWTABLE, unix.NFT_MSG_DELTABLE, unix.NFT_MSG_NEWTABLE)
}

// DiscardTables deletes those of tables that exist. The rules go first: a packet
// on its way through a table that is being deleted finds its sets empty.
func (n *NFT) DiscardTables(tables []*nftables.Table) {
	n.transact(tables, unix.NFT_MSG_NEWTABLE, unix.NFT_MSG_DELRULE)
	n.transact(tables, unix.NFT_MSG_NEWTABLE, unix.NFT_MSG_DELTABLE)
}
