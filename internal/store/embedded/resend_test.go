package embedded

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/sys/testkit"
)

// Raft's messages go out on the connections that a member accepts.
func TestAnAcceptedConnectionResendsSoon(t *testing.T) {
	lc := net.ListenConfig{Control: ResendSoon}
	lc.SetMultipathTCP(false)
	l, err := lc.Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer l.Close()
	caller, err := new(net.Dialer).DialContext(t.Context(), "tcp", l.Addr().String())
	testkit.Must(t, err)
	defer caller.Close()
	accepted, err := l.Accept()
	testkit.Must(t, err)
	defer accepted.Close()
	raw, err := accepted.(*net.TCPConn).SyscallConn()
	testkit.Must(t, err)
	testkit.Must(t, raw.Control(func(fd uintptr) {
		if linear, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_THIN_LINEAR_TIMEOUTS); linear != 1 {
			t.Errorf("linear time-outs: %d, %v", linear, err)
		}
		if control, err := unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION); control != "reno" {
			t.Errorf("congestion control: %q, %v", control, err)
		}
	}))

	ctx := withSocket(t.Context(), &conn{raw: accepted})
	// Each is rounded up to the kernel's tick. An answer's acknowledgement may be delayed by 40 ms, and a stream's is not.
	for _, step := range []struct {
		path     string
		from, to int
	}{{"/raft/probing", 41_000, 60_000}, {"/raft/stream/message/1", 1, 20_000}} {
		(&peers{member: &runner{}}).tune(httptest.NewRequestWithContext(ctx, http.MethodGet, step.path, nil))
		testkit.Must(t, raw.Control(func(fd uintptr) {
			if least, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_RTO_MIN_US); err == nil && (least < step.from || least > step.to) {
				t.Errorf("after %s the least time-out is %d µs", step.path, least)
			}
		}))
	}
}
