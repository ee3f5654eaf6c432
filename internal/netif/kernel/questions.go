package kernel

import (
	"errors"
	"fmt"
	"syscall"
	"unsafe"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// questions is a socket for reading nftables. The kernel replies within the write, and makes each further
// part within the read before, so nothing waits. It therefore goes round Go's poller and scheduler, which
// would each wake a thread for every question, and every renewal of the fence asks several.
type questions struct {
	fd      int
	next    uint32 // the next question's sequence number
	out, in []byte
}

func openQuestions() (*questions, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_NETFILTER)
	if err != nil {
		return nil, fmt.Errorf("opening a netlink socket: %w", err)
	}
	q := &questions{fd: fd, in: make([]byte, datagramSize)}
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, socketBuffer); err != nil {
		return nil, errors.Join(err, q.close())
	}
	return q, nil
}

func (q *questions) close() error {
	fd := q.fd
	q.fd = -1
	return unix.Close(fd)
}

// ask sends up to BatchMessages, and gives see each reply with the index of its question. see must not keep it.
func (q *questions) ask(messages []netlink.Message, see func(i int, reply syscall.NetlinkMessage)) error {
	first := q.next
	q.out, q.next = q.out[:0], first+uint32(len(messages))
	for i, m := range messages {
		m.Header.Sequence, m.Header.Length = first+uint32(i), uint32(unix.NLMSG_HDRLEN+len(m.Data))
		encoded, err := m.MarshalBinary()
		if err != nil {
			return err
		}
		q.out = append(q.out, encoded...)
	}
	if _, err := transfer(unix.SYS_WRITE, q.fd, q.out); err != nil {
		return err
	}
	var failure error
	for {
		n, err := transfer(unix.SYS_READ, q.fd, q.in)
		if errors.Is(err, unix.EAGAIN) {
			return failure
		} else if err != nil && !errors.Is(err, unix.ENOBUFS) {
			return err
		}
		replies, parseErr := syscall.ParseNetlinkMessage(q.in[:n])
		failure = errors.Join(failure, err, parseErr)
		for _, m := range replies {
			// A list that the kernel broke off for want of memory goes on during a later question.
			if i := m.Header.Seq - first; i < uint32(len(messages)) {
				see(int(i), m)
			}
		}
	}
}

// transfer makes a read or a write that cannot block.
func transfer(call uintptr, fd int, b []byte) (int, error) {
	n, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
