package kernel_test

import (
	"errors"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/test/netiftest"
)

// slowSix is a real socket on which each IPv6 message takes 4 ms of the test's own clock.
type slowSix struct {
	netlink.Socket
	conn    *netlink.Conn
	writes  int
	longest time.Duration
}

func (s *slowSix) SendMessages(messages []netlink.Message) error {
	began := time.Now()
	for _, m := range messages {
		if m.Data[0] == unix.AF_INET6 {
			time.Sleep(4 * time.Millisecond)
		}
	}
	s.writes, s.longest = s.writes+1, max(s.longest, time.Since(began))
	_, err := s.conn.SendMessages(messages)
	return err
}

func (s *slowSix) SyscallConn() (syscall.RawConn, error) { return s.conn.SyscallConn() }

func TestRequestKeepsItsWritesShort(t *testing.T) {
	t.Parallel()
	socket := &slowSix{conn: netiftest.In(netiftest.NewBench(t).Host, kernel.DialRoute)}
	defer socket.conn.Close()
	const quick, slow = 200, 21
	var messages []netlink.Message
	var want []error
	for i := range quick + slow {
		link, verdict := nl.NewIfInfomsg(unix.AF_INET), error(nil)
		if i >= quick {
			link.Family = unix.AF_INET6
		}
		if link.Index = kernel.LoopbackIndex; i%3 == 2 {
			link.Index, verdict = 9999, unix.ENODEV
		}
		messages, want = append(messages, kernel.NewMessage(unix.RTM_SETLINK, link.Serialize())), append(want, verdict)
	}
	synctest.Test(t, func(t *testing.T) {
		for i, err := range kernel.Request(netlink.NewConn(socket, 0), messages) {
			if !errors.Is(err, want[i]) {
				t.Errorf("message %d: got %v, want %v", i, err, want[i])
			}
		}
	})
	// Each family begins with one message. Then 64 quick ones go at a time, and two slow.
	if socket.longest != 8*time.Millisecond || socket.writes != 1+4+1+10 {
		t.Errorf("%d writes, the longest of %v", socket.writes, socket.longest)
	}
}
