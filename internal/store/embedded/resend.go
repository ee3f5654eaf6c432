package embedded

import (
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
		// Both only help, so a refusal is no reason to stop.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_RTO_MIN_US, int(leastResend.Microseconds()))
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_THIN_LINEAR_TIMEOUTS, 1)
	})
}
