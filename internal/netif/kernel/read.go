package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Reading nftables takes no lock, so nothing here waits for another program.

// headerSize is that of the nfgenmsg with which each message starts.
const headerSize = 4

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

// SetNames lists a table's sets.
func (n *NFT) SetNames(t *nftables.Table) (names []string, err error) {
	sets, err := n.ask(tableMessage(unix.NFT_MSG_GETSET, t), netlink.Dump)
	for _, set := range sets {
		attrs, _ := nl.ParseRouteAttrAsMap(set)
		names = append(names, unix.ByteSliceToString(attrs[unix.NFTA_SET_NAME].Value))
	}
	return names, err
}

// Has reports which of keys are in a set: none, if there is no such set.
func (n *NFT) Has(s *nftables.Set, keys ...[]byte) ([]bool, error) {
	messages := make([]netlink.Message, len(keys))
	for i, key := range keys {
		list := nl.NewRtAttr(unix.NLA_F_NESTED|unix.NFTA_SET_ELEM_LIST_ELEMENTS, nil)
		list.AddRtAttr(unix.NLA_F_NESTED|unix.NFTA_LIST_ELEM, nil).AddRtAttr(unix.NLA_F_NESTED|unix.NFTA_SET_ELEM_KEY, nil).AddRtAttr(unix.NFTA_DATA_VALUE, key)
		messages[i] = tableMessage(unix.NFT_MSG_GETSETELEM, s.Table)
		messages[i].Data = append(AppendAttribute(messages[i].Data, unix.NFTA_SET_ELEM_LIST_SET, []byte(s.Name+"\x00")), list.Serialize()...)
	}
	has := make([]bool, len(keys))
	for first := 0; first < len(keys); first += BatchMessages {
		err := n.askAll(messages[first:min(first+BatchMessages, len(keys))], func(i int, _ []byte) { has[first+i] = true })
		if err != nil {
			return nil, err
		}
	}
	return has, nil
}

// ask returns the attributes of each reply: none, if what it names does not exist.
func (n *NFT) ask(m netlink.Message, flags netlink.HeaderFlags) (replies [][]byte, err error) {
	m.Header.Flags |= flags
	if err := n.askAll([]netlink.Message{m}, func(_ int, reply []byte) { replies = append(replies, slices.Clone(reply)) }); err != nil {
		return nil, err
	}
	return replies, nil
}

func (n *NFT) askAll(messages []netlink.Message, see func(i int, attributes []byte)) error {
	var refusal error
	err := n.questions.ask(messages, func(i int, m syscall.NetlinkMessage) {
		switch {
		case len(m.Data) < headerSize, m.Header.Type == unix.NLMSG_DONE:
		case m.Header.Type != unix.NLMSG_ERROR:
			see(i, m.Data[headerSize:])
		default:
			if errno := syscall.Errno(-int32(binary.NativeEndian.Uint32(m.Data))); errno != unix.ENOENT {
				refusal = errno
			}
		}
	})
	if err = errors.Join(refusal, err); err != nil {
		return fmt.Errorf("reading nftables: %w", err)
	}
	return nil
}

// number returns a 32-bit attribute of the first reply, or zero.
func number(replies [][]byte, kind uint16) uint32 {
	if len(replies) == 0 {
		return 0
	}
	attrs, _ := nl.ParseRouteAttrAsMap(replies[0])
	if value := attrs[kind].Value; len(value) == 4 {
		return binary.BigEndian.Uint32(value)
	}
	return 0
}

// Owned reports whether t exists and belongs to a socket.
func (n *NFT) Owned(t *nftables.Table) (bool, error) {
	const owner = 2 // NFT_TABLE_F_OWNER
	replies, err := n.ask(tableMessage(unix.NFT_MSG_GETTABLE, t), 0)
	return number(replies, unix.NFTA_TABLE_FLAGS)&owner != 0, err
}

// Exists reports whether there is a table t.
func (n *NFT) Exists(t *nftables.Table) (bool, error) {
	replies, err := n.ask(tableMessage(unix.NFT_MSG_GETTABLE, t), 0)
	return len(replies) > 0, err
}
