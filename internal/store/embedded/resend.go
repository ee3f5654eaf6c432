package embedded

import (
	"context"
	"net"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// leastResend is just over the 40 ms for which a receiver delays an acknowledgement.
const leastResend = 50 * time.Millisecond

// ResendSoon has TCP repeat a lost packet after leastResend, and at that pace. By default it waits 200 ms and
// then twice as long each time, so two losses in a row outlast an election timeout. It is a Control function for
// a dialer or listener. Linux before 6.15 keeps the 200 ms.
func ResendSoon(_, _ string, c syscall.RawConn) error {
	return c.Control(func(fd uintptr) {
		// These only help, so a refusal is no reason to stop.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_RTO_MIN_US, int(leastResend.Microseconds()))
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_THIN_LINEAR_TIMEOUTS, 1)
		// The kernel keeps that pace only once slow start is over, and under BBR a stream this thin never gets there.
		// Reno is in every kernel, and open to every user.
		_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	})
}

// streamResends take the place of leastResend on raft's streams, which go one way, so that nothing delays their
// acknowledgements. TCP takes a lost one for a slow round trip, and under heavy loss its waits grow to twenty times the least, which must
// still fit in an election timeout. The kernel takes no less than two ticks of its timer, so the last is for the slowest.
var streamResends = []time.Duration{8 * time.Millisecond, 20 * time.Millisecond}

type socketKey struct{}

// withSocket is the ConnContext of a server that calls hastenStream.
func withSocket(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, socketKey{}, c.(*conn).raw)
}

// hastenStream has the connection of a request for one of raft's streams resend sooner still.
func hastenStream(r *http.Request) {
	if raw, err := r.Context().Value(socketKey{}).(*net.TCPConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			for _, least := range streamResends {
				if unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_RTO_MIN_US, int(least.Microseconds())) == nil {
					return
				}
			}
		})
	}
}
