package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	stageVar    = "LAB_STAGE"
	stageInit   = "init"
	stageInside = "inside"

	// scratch is a tmpfs of the sandbox's own.
	scratch = "/dev/shm"
)

// The main goroutine keeps the main thread. A parent-death signal follows the
// thread that forked, and /proc/self/ns is the main thread's, so that thread
// must never end or enter a host.
func init() { runtime.LockOSThread() }

// Enter runs the program again in PID, IPC and mount namespaces of its own, and in a
// user namespace unless it is root. It returns only there. However the program
// ends, kill -9 included, the kernel then removes every process, host and file
// of its labs. Call it first in TestMain or main.
func Enter() {
	var (
		code int
		err  error
	)
	switch os.Getenv(stageVar) {
	case stageInside:
		return
	case stageInit:
		if err = mountPrivately(); err == nil {
			code, err = supervise(stageInside, nil)
		}
	default:
		if code, err = supervise(stageInit, sandboxAttributes()); err != nil {
			err = fmt.Errorf("%w (run as root, or allow unprivileged user namespaces)", err)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab: cannot make a sandbox:", err)
		code = 1
	}
	syscall.Exit(code) // os.Exit would add the race detector's one-second pause
}

func sandboxAttributes() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWIPC, // a killed PostgreSQL leaves shared memory
		Pdeathsig:  unix.SIGKILL,
	}
	if os.Geteuid() != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}

func mountPrivately() error {
	if os.Getpid() != 1 {
		return errors.New(stageVar + " is set outside a sandbox")
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make the mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	if err := unix.Mount("tmpfs", scratch, "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mount %s: %w", scratch, err)
	}
	// Debian keeps network tools off an ordinary user's PATH.
	return os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
}

// supervise runs this program at the given stage, passes signals on to it,
// reaps orphans, and returns its exit code.
func supervise(stage string, attr *syscall.SysProcAttr) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), stageVar+"="+stage)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = attr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGHUP)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s) // it may have ended
		}
	}()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
		if pid == cmd.Process.Pid {
			return exitCode(status), nil
		}
	}
}

// exitCode counts as a shell does: 128 and the signal's number for a killed process.
func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
