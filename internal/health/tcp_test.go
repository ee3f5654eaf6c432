package health

import (
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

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

// silentTCP returns a listener whose queue is full. It drops SYNs, so it stands in for a distant server.
func silentTCP(t *testing.T) (int, netip.AddrPort) {
	fd, name := boundSocket(t)
	testkit.Must(t, unix.Listen(fd, 0))
	at := netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	filler, err := net.Dial("tcp", at.String())
	testkit.Must(t, err)
	t.Cleanup(func() { _ = filler.Close() })
	for queued := 0; queued < 1; {
		queued, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1)
	}
	return fd, at
}

func TestTCPThatMustWait(t *testing.T) {
	t.Parallel()
	for want, then := range map[string]func(fd int){
		"":                   func(fd int) { _ = unix.Listen(fd, 9) },
		"connection refused": func(fd int) { _ = unix.Shutdown(fd, unix.SHUT_RD) },
	} {
		fd, at := silentTCP(t)
		waiting := make(chan error)
		go func() { waiting <- tcpProbe(at.String())(t.Context()) }()
		expect(t, config.Check{Kind: config.CheckTCP, Timeout: brief}, at, "no answer in 50ms")
		then(fd)
		if got := reason(<-waiting); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// Sockets are used again, so each outcome must be its own target's, whatever came before it.
func TestManyTCPChecksAtOnce(t *testing.T) {
	_, silent := silentTCP(t)
	reasons := map[netip.AddrPort]string{addrOf(listen(t).Addr()): "", addrOf(listen(t).Addr()): "", refusingTCP(t): "connection refused", silent: "no answer in 50ms"}
	if six, err := net.Listen("tcp", "[::1]:0"); err == nil { // where the host has IPv6
		defer six.Close()
		reasons[addrOf(six.Addr())] = ""
	}
	servers := slices.SortedFunc(maps.Keys(reasons), netip.AddrPort.Compare)
	random := rand.New(rand.NewPCG(1, 1))
	var chosen []netip.AddrPort
	var targets []*tcpTarget
	for i := range 10*tcpWindow + 3 {
		chosen = append(chosen, servers[random.IntN(len(servers))])
		targets = append(targets, plainTarget(chosen[i].String()))
	}

	before := openSockets(t)
	var outcomes atomic.Int32
	done := func(i int, err error) {
		if outcomes.Add(1); reason(err) != reasons[chosen[i]] {
			t.Errorf("check %d, of %v: got %q, want %q", i, chosen[i], reason(err), reasons[chosen[i]])
		}
	}
	var late sync.WaitGroup
	connectAll(targets, done, func(i int, rest probe) {
		limit := time.Minute
		if chosen[i] == silent {
			limit = brief
		}
		late.Go(func() { done(i, rest.within(t.Context(), limit)) })
	})
	if late.Wait(); int(outcomes.Load()) != len(targets) {
		t.Errorf("%d outcomes for %d checks", outcomes.Load(), len(targets))
	}
	for socket := range openSockets(t) {
		if !before[socket] {
			t.Errorf("%s was left open", socket)
		}
	}
}

func openSockets(t *testing.T) map[string]bool {
	paths, err := filepath.Glob("/proc/self/fd/*")
	testkit.Must(t, err)
	sockets := map[string]bool{}
	for _, path := range paths {
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "socket:") {
			sockets[target] = true
		}
	}
	return sockets
}

func TestConnectedToItself(t *testing.T) {
	fd, name := boundSocket(t)
	_, other := boundSocket(t)
	testkit.Must(t, unix.Connect(fd, name))
	if !connectedToItself(fd, name) || connectedToItself(fd, other) {
		t.Error("a socket's own address is not told from another")
	}
}
