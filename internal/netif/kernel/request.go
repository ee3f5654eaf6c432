package kernel

import (
	"encoding/binary"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// longestWrite is the time that Request aims to keep each write within. A kernel without preemption keeps
// the core, and so the beats, until a write ends, and beside thousands of addresses one message takes milliseconds.
const longestWrite = 10 * time.Millisecond

// Request sends messages, and returns the kernel's verdict on each. It is quickest if those of one address family are together.
func Request(conn *netlink.Conn, messages []netlink.Message) []error {
	errs := make([]error, 0, len(messages))
	for len(errs) < len(messages) {
		run := firstFamily(messages[len(errs):])
		for fit := 1; len(run) > 0; { // one family's cost is no guide to another's
			n, began := min(max(fit, 1), len(run), BatchMessages), time.Now()
			errs, run = append(errs, write(conn, run[:n])...), run[n:]
			fit = int(longestWrite * time.Duration(n) / max(time.Since(began), 1))
		}
	}
	return errs
}

// firstFamily returns the messages up to the first of another family, which is the byte that every kind of request begins with.
func firstFamily(messages []netlink.Message) []netlink.Message {
	if i := slices.IndexFunc(messages, func(m netlink.Message) bool { return m.Data[0] != messages[0].Data[0] }); i >= 0 {
		return messages[:i]
	}
	return messages
}

// write is Request in one write. The kernel does the work inside it and replies only to failures, so there is nothing to wait for.
func write(conn *netlink.Conn, messages []netlink.Message) []error {
	errs := make([]error, len(messages))
	for i := range messages {
		messages[i].Header.Sequence = uint32(i + 1)
	}
	_, err := conn.SendMessages(messages)
	return failAll(errs, errors.Join(err, readRefusals(conn, errs)))
}

// failAll makes err, if there is one, the verdict on every message.
func failAll(errs []error, err error) []error {
	if err != nil {
		for i := range errs {
			errs[i] = err
		}
	}
	return errs
}

// readRefusals notes each refusal that waits on conn in errs, where the message numbered 1 comes first.
func readRefusals(conn *netlink.Conn, errs []error) error {
	overflowed, err := Drain(conn, make([]byte, 1024), false, func(m syscall.NetlinkMessage) {
		if i := m.Header.Seq - 1; m.Header.Type == unix.NLMSG_ERROR && len(m.Data) >= 4 && i < uint32(len(errs)) {
			errs[i] = syscall.Errno(-int32(binary.NativeEndian.Uint32(m.Data)))
		}
	})
	if overflowed {
		return unix.ENOBUFS
	}
	return err
}
