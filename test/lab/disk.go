package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// DiskOptions says what kind of disk a host has. The zero value is memory.
type DiskOptions struct {
	// Under is a directory for the data of etcd and vipd, on a real disk.
	Under string
	// Slowable allows SlowDisk. Every sync then goes through the lab.
	Slowable bool
}

// Stalled is the time that a sync takes on a disk that has stopped.
const Stalled = time.Hour

// fitDisk must come before the host's programs start.
func (h *Host) fitDisk(o DiskOptions) {
	l := h.lab
	l.t.Helper()
	if o.Slowable {
		h.syncTime = new(atomic.Int64)
	}
	if o.Under == "" {
		return
	}
	for _, name := range []string{"data", "state"} {
		dir, err := os.MkdirTemp(o.Under, "vipd-lab-")
		if err == nil {
			dir, err = filepath.Abs(dir)
		}
		l.must(err, "make a directory")
		l.onDisk = append(l.onDisk, dir)
		l.must(os.Symlink(dir, h.Path(name)), "link to the disk")
	}
}

// SlowDisk adds a delay to each sync by the host's programs, until heal is called.
func (h *Host) SlowDisk(delay time.Duration) (heal func()) {
	h.lab.t.Helper()
	if h.syncTime == nil {
		h.lab.t.Fatalf("lab: the disk of %s is not Slowable", h)
	}
	h.syncTime.Store(int64(delay))
	return func() { h.syncTime.Store(0) }
}

// start starts cmd in the host, on its disk.
func (h *Host) start(cmd *exec.Cmd) error {
	if h.syncTime == nil {
		return h.Do(cmd.Start)
	}
	return h.Do(func() error {
		runtime.LockOSThread() // once more than Do unlocks, so that the thread ends with its filter
		listener, err := trapSyncs()
		if err != nil {
			return fmt.Errorf("trap syncs: %w", err)
		}
		go delaySyncs(listener, h.syncTime)
		return cmd.Start()
	})
}

// trapSyncs has each sync by this thread's descendants wait for the word of whoever reads the file.
func trapSyncs() (*os.File, error) {
	const load, ifEqual, result = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_RET
	filter := []unix.SockFilter{
		{Code: load}, // the number of the system call
		{Code: ifEqual, K: unix.SYS_FSYNC, Jt: 2},
		{Code: ifEqual, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: result, K: unix.SECCOMP_RET_ALLOW},
		{Code: result, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// As with a real disk, no signal but SIGKILL ends the wait.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return nil, errno
	}
	return os.NewFile(fd, "syncs"), nil
}

// delaySyncs returns once the last of the programs has ended.
func delaySyncs(listener *os.File, delay *atomic.Int64) {
	defer listener.Close()
	raw, _ := listener.SyscallConn() // the file is open
	ioctl := func(request uintptr, arg unsafe.Pointer) (errno unix.Errno) {
		errno = unix.EBADF
		_ = raw.Control(func(fd uintptr) { _, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(arg)) })
		return errno
	}
	for {
		waiting := []unix.PollFd{{Fd: int32(listener.Fd()), Events: unix.POLLIN}}
		if _, err := unix.Poll(waiting, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || waiting[0].Revents&unix.POLLHUP != 0 {
			return
		}
		var call [10]uint64 // struct seccomp_notif, which begins with its id
		if ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call)) != 0 {
			continue // its caller was killed
		}
		go func() {
			// In steps, so that healing ends the wait, as does the caller's death.
			for start := time.Now(); ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&call)) == 0; {
				left := time.Duration(delay.Load()) - time.Since(start)
				if left <= 0 {
					break
				}
				time.Sleep(min(left, 50*time.Millisecond))
			}
			answer := struct {
				id, value    uint64
				errno, flags uint32
			}{id: call[0], flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer))
		}()
	}
}
