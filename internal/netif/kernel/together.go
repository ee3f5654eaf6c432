package kernel

import (
	"cmp"
	"errors"
	"runtime"
	"sync"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Writers is how many threads RequestTogether queues at the kernel's lock. More would finish sooner, but whoever else
// wants that lock waits for as many messages. It is within BatchMessages, so their refusals fit the socket's buffer.
const Writers = 16

// RequestTogether is Request in no order, from several threads at once. The kernel still does one message at a
// time and hands its lock round, so the work that each leaves to a kernel worker falls behind.
//
// It calls allow before each message, in order and one call at a time. Once that fails, its error is the verdict on the rest.
func RequestTogether(conn *netlink.Conn, messages []netlink.Message, allow func(i int) error) []error {
	// A goroutine that waits in the kernel keeps its turn at running Go code until the runtime notices. On a busy host
	// that is so late that the beats would queue behind the writers.
	addProcs(Writers)
	defer addProcs(-Writers)

	q := &queue{conn: conn, allow: allow, errs: make([]error, len(messages))}
	var writers sync.WaitGroup
	for range Writers {
		writers.Go(func() {
			for i, more := q.deal(); more; i, more = q.deal() {
				q.judge(i, writeBeside(conn, messages[i], uint32(i+1)))
			}
		})
	}
	writers.Wait()
	return q.errs
}

// A queue deals messages out to the writers, and gathers the verdicts.
type queue struct {
	conn  *netlink.Conn
	allow func(int) error

	mu      sync.Mutex
	dealt   int
	errs    []error
	failure error // of the socket, which may have lost the refusal of any message under way
}

// deal returns the index of the next message to send.
func (q *queue) deal() (i int, more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dealt == len(q.errs) {
		return 0, false
	}
	if err := cmp.Or(q.failure, q.allow(q.dealt)); err != nil {
		failAll(q.errs[q.dealt:], err)
		q.dealt = len(q.errs)
		return 0, false
	}
	q.dealt++
	return q.dealt - 1, true
}

// judge settles a message whose write has ended. The kernel has then refused it, if it ever will.
func (q *queue) judge(i int, writeErr error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failure = cmp.Or(q.failure, writeErr, readRefusals(q.conn, q.errs))
	q.errs[i] = cmp.Or(q.failure, q.errs[i])
}

// writeBeside sends a message without the locks by which netlink.Conn and the runtime let only one write be under way.
func writeBeside(conn *netlink.Conn, m netlink.Message, sequence uint32) error {
	m.Header.Sequence, m.Header.Length = sequence, uint32(unix.NLMSG_HDRLEN+len(m.Data))
	packed, err := m.MarshalBinary()
	if err != nil {
		return err
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { _, err = unix.Write(int(fd), packed) })
	return errors.Join(closed, err)
}

var procs sync.Mutex

// addProcs also ends the runtime's following of a cgroup's CPU limit, should that change later.
func addProcs(n int) {
	procs.Lock()
	defer procs.Unlock()
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + n)
}
