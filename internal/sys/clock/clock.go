// Package clock reads CLOCK_BOOTTIME, the clock that every promise and fence
// deadline is counted on. Go's own monotonic clock stops while the machine is
// suspended, which would stretch a deadline.
package clock

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Instant is a reading of one machine's clock. It means nothing on another
// machine. The zero Instant is before every reading.
type Instant time.Duration

// Now reads the clock.
func Now() Instant {
	var ts unix.Timespec
	// unix.ClockGettime would wake the runtime's monitor thread at every beat.
	if _, _, errno := unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&ts)), 0); errno != 0 {
		panic("reading CLOCK_BOOTTIME: " + errno.Error()) // every supported kernel has it
	}
	return Instant(ts.Nano())
}

// Add returns the instant d after t.
func (t Instant) Add(d time.Duration) Instant { return t + Instant(d) }

// Sub returns the time from u to t.
func (t Instant) Sub(u Instant) time.Duration { return time.Duration(t - u) }
