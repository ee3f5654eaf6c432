package kernel

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Tables with flags are handled here, because the library can set none, and
// its AddTable asks to clear them, which the kernel refuses.
const (
	// TableOwner lets only the socket that made a table change it. A flush of
	// the ruleset spares the table, and closing the socket deletes it.
	TableOwner = 2
	// tablePersist, from Linux 6.9, leaves it ownerless instead.
	tablePersist = 4
)

// tableMessage is a request that names only a table. NFT_MSG_NEWTABLE leaves
// one that exists as it is, and NFT_MSG_DELRULE deletes all its rules.
func tableMessage(kind netlink.HeaderType, t *nftables.Table) netlink.Message {
	return NewMessage(unix.NFNL_SUBSYS_NFTABLES<<8|kind, AppendAttribute([]byte{byte(t.Family), 0, 0, 0}, unix.NFTA_TABLE_NAME, []byte(t.Name+"\x00")))
}

// transact sends messages as one transaction.
func transact(conn *netlink.Conn, messages ...netlink.Message) error {
	subsystem := []byte{0, 0, 0, unix.NFNL_SUBSYS_NFTABLES}
	batch := append([]netlink.Message{NewMessage(unix.NFNL_MSG_BATCH_BEGIN, subsystem)}, messages...)
	return cmp.Or(Request(conn, append(batch, NewMessage(unix.NFNL_MSG_BATCH_END, subsystem)))...)
}

// ReplaceTables makes empty tables with flags, in place of any namesakes.
func ReplaceTables(conn *netlink.Conn, flags uint32, tables ...*nftables.Table) error {
	var messages []netlink.Message
	for _, t := range tables {
		create := tableMessage(unix.NFT_MSG_NEWTABLE, t)
		create.Data = AppendAttribute(create.Data, unix.NFTA_TABLE_FLAGS, binary.BigEndian.AppendUint32(nil, flags))
		messages = append(messages, tableMessage(unix.NFT_MSG_NEWTABLE, t), tableMessage(unix.NFT_MSG_DELTABLE, t), create)
	}
	return transact(conn, messages...)
}

// direct runs write in its turn among what is queued.
func (n *NFT) direct(write func() error) {
	if n.Flush(); n.err == nil {
		if err := write(); err != nil {
			n.err = fmt.Errorf("writing to nftables: %w", err)
		}
	}
}

// ClaimTables makes empty tables that outlive this process. Where the kernel
// can, it keeps other programs from changing them until then.
func (n *NFT) ClaimTables(tables []*nftables.Table) {
	n.direct(func() error {
		if !n.Ownerless {
			err := ReplaceTables(n.Socket, TableOwner|tablePersist, tables...)
			if n.Ownerless = errors.Is(err, unix.EOPNOTSUPP); !n.Ownerless {
				return err
			}
		}
		return ReplaceTables(n.Socket, 0, tables...)
	})
}

// DiscardTables deletes those of tables that exist. The rules go first: a packet
// on its way through a table that is being deleted finds its maps empty.
func (n *NFT) DiscardTables(tables []*nftables.Table) {
	for _, kind := range []netlink.HeaderType{unix.NFT_MSG_DELRULE, unix.NFT_MSG_DELTABLE} {
		var messages []netlink.Message
		for _, t := range tables {
			messages = append(messages, tableMessage(unix.NFT_MSG_NEWTABLE, t), tableMessage(kind, t))
		}
		n.direct(func() error { return transact(n.Socket, messages...) })
	}
}
