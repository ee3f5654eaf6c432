package health

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

func TestTCPLeavesNoTimeWait(t *testing.T) {
	l := listen(t)
	expect(t, config.Check{Kind: config.CheckTCP, Target: config.HostPort{Host: "localhost"}}, addrOf(l.Addr()), "")
	conn, err := l.Accept()
	testkit.Must(t, err)
	_, err = io.ReadAll(conn)
	testkit.Must(t, conn.Close())
	if got := reason(err); got != syscall.ECONNRESET.Error() {
		t.Errorf("the connection ended with %q, not a reset", got)
	}
	expect(t, config.Check{Kind: config.CheckTCP}, refusingTCP(t), "connection refused")
}

// The kernel ends the handshake after all if the check is paused for 200 ms, hence the wait for one that is not.
func TestTCPGivesTheServerNothingToAccept(t *testing.T) {
	testkit.Await(t, "a check that the server does not see", func() bool {
		l := listen(t)
		expect(t, config.Check{Kind: config.CheckTCP}, addrOf(l.Addr()), "")
		client, err := net.Dial("tcp", l.Addr().String())
		testkit.Must(t, err)
		first, err := l.Accept()
		testkit.Must(t, err)
		testkit.Must(t, errors.Join(client.Close(), first.Close(), l.Close()))
		return first.RemoteAddr().String() == client.LocalAddr().String()
	})
}

// boundSocket returns a TCP socket on a loopback port of its own.
func boundSocket(t *testing.T) (int, *unix.SockaddrInet4) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	testkit.Must(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	name, err := unix.Getsockname(fd)
	testkit.Must(t, err)
	return fd, name.(*unix.SockaddrInet4)
}

// A listener whose queue is full drops SYNs, so it stands in for a distant server.
func TestTCPThatMustWait(t *testing.T) {
	t.Parallel()
	for want, then := range map[string]func(fd int){
		"":                   func(fd int) { _ = unix.Listen(fd, 9) },
		"connection refused": func(fd int) { _ = unix.Shutdown(fd, unix.SHUT_RD) },
	} {
		fd, name := boundSocket(t)
		testkit.Must(t, unix.Listen(fd, 0))
		at := netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
		filler, err := net.Dial("tcp", at.String())
		testkit.Must(t, err)
		for queued := 0; queued < 1; {
			queued, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1)
		}

		waiting := make(chan error)
		go func() { waiting <- tcpProbe(at.String())(t.Context()) }()
		expect(t, config.Check{Kind: config.CheckTCP, Timeout: brief}, at, "no answer in 50ms")
		then(fd)
		if got := reason(<-waiting); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		testkit.Must(t, filler.Close())
	}
}

func TestConnectedToItself(t *testing.T) {
	fd, name := boundSocket(t)
	_, other := boundSocket(t)
	testkit.Must(t, unix.Connect(fd, name))
	if !connectedToItself(fd, name) || connectedToItself(fd, other) {
		t.Error("a socket's own address is not told from another")
	}
}
