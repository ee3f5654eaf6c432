package kernel_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/test/netiftest"
)

// singleWrites is a socket that refuses a write of several messages.
type singleWrites struct {
	netlink.Socket
	conn *netlink.Conn
}

func (s singleWrites) SendMessages(messages []netlink.Message) error {
	if len(messages) > 1 {
		return errors.New("a long write keeps a core from the beats")
	}
	_, err := s.conn.SendMessages(messages)
	return err
}

func (s singleWrites) SyscallConn() (syscall.RawConn, error) { return s.conn.SyscallConn() }

func TestEachRequestHasItsOwnWriteAndVerdict(t *testing.T) {
	t.Parallel()
	conn := netiftest.In(netiftest.NewBench(t).Host, kernel.DialRoute)
	defer conn.Close()
	var messages []netlink.Message
	var want []error
	for i := range 2*kernel.BatchMessages + 1 {
		link, verdict := nl.NewIfInfomsg(unix.AF_UNSPEC), error(nil)
		if link.Index = kernel.LoopbackIndex; i%3 == 2 {
			link.Index, verdict = 9999, unix.ENODEV
		}
		messages, want = append(messages, kernel.NewMessage(unix.RTM_SETLINK, link.Serialize())), append(want, verdict)
	}
	for i, err := range kernel.Request(netlink.NewConn(singleWrites{conn: conn}, 0), messages) {
		if !errors.Is(err, want[i]) {
			t.Errorf("message %d: got %v, want %v", i, err, want[i])
		}
	}
}
