package clock

import (
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An Alarm rings at an Instant. Go's own timers are up to a millisecond late in an idle process,
// take several wake-ups to ring, and still wake it at a time that has since been put off.
type Alarm struct {
	file *os.File
	raw  syscall.RawConn
}

// NewAlarm returns an Alarm that is not set.
func NewAlarm() (*Alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_BOOTTIME, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("making a timer: %w", err)
	}
	a := &Alarm{file: os.NewFile(uintptr(fd), "alarm")}
	a.raw, _ = a.file.SyscallConn() // fails only for a nil file
	return a, nil
}

// Set has it ring once, at t or at once if that has passed, and not when it was to before.
func (a *Alarm) Set(t Instant) {
	setting := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(t, 1)))} // zero would stop it
	_ = a.raw.Control(func(fd uintptr) {
		_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, fd, unix.TFD_TIMER_ABSTIME, uintptr(unsafe.Pointer(&setting)), 0, 0, 0)
	})
}

// Wait returns true when it rings, and false once it is closed.
func (a *Alarm) Wait() bool {
	return a.raw.Read(func(fd uintptr) bool {
		var rings uint64
		_, _, errno := unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&rings)), unsafe.Sizeof(rings))
		return errno == 0
	}) == nil
}

func (a *Alarm) Close() error { return a.file.Close() }
