// Package proc is the one way that vipd runs a user's command: with no shell,
// within a time limit, and keeping only so much of its output.
package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pipeGrace is how long output is awaited from children that outlive the command.
	pipeGrace = 250 * time.Millisecond
	// killGrace is how long a killed command is awaited. One that is stuck in
	// the kernel, on a dead NFS server say, is then left to die when it can.
	killGrace = 2 * time.Second
)

// ErrTimeout means that a command was killed at its time limit.
var ErrTimeout = errors.New("timed out")

// Spec says what to run.
type Spec struct {
	Command []string      // the program, found in PATH, and its arguments
	Env     []string      // KEY=value, on top of vipd's own environment
	Timeout time.Duration // zero: only the context limits it
	// KillLeftovers kills what the command leaves in the background even when
	// it ends by itself. Set it for commands that run again and again.
	KillLeftovers bool
}

// Run runs a command and returns the end of its standard output and error, at
// most MaxOutput bytes. When the time limit passes or ctx ends, or this process dies,
// the command is killed with its children. The error is nil for exit status 0, and otherwise
// one printable line that ends with the command's last words.
func Run(ctx context.Context, spec Spec) (output string, err error) {
	if len(spec.Command) == 0 {
		return "", errors.New("the command is empty")
	}
	if spec.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, spec.Timeout, fmt.Errorf("%w after %v", ErrTimeout, spec.Timeout))
		defer cancel()
	}
	var out tail
	done := make(chan error, 1)
	go func() { done <- execute(ctx, spec, &out) }()
	select {
	case err = <-done:
	case <-ctx.Done():
		select {
		case err = <-done:
		case <-time.After(killGrace):
			err = context.Cause(ctx)
		}
	}
	output = out.String()
	if err == nil {
		return output, nil
	}
	if words := lastLine(output); words != "" {
		err = fmt.Errorf("%w: %s", err, words)
	}
	return output, explain(err, output, sandboxed())
}

// ExitCode returns the exit status behind an error from Run. It reports false
// if the command did not start, or did not end by itself.
func ExitCode(err error) (code int, ok bool) {
	if err == nil {
		return 0, true
	}
	if exit, is := errors.AsType[*exec.ExitError](err); is && exit.Exited() {
		return exit.ExitCode(), true
	}
	return 0, false
}

func execute(ctx context.Context, spec Spec, out *tail) error {
	// Pdeathsig fires when the parent *thread* ends, so keep this one alive.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	cmd := exec.CommandContext(ctx, spec.Command[0], spec.Command[1:]...) // running the operator's command is the point
	f := newFamily()
	cmd.Env = slices.Concat(slices.DeleteFunc(os.Environ(), belongsToDaemon), spec.Env, []string{f.variable()})
	cmd.Stdout, cmd.Stderr = out, out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = pipeGrace
	cmd.Cancel = func() error {
		killTrees(cmd.Process.Pid)
		return nil
	}
	reaper.watch(f) // before it starts, or its first children could be missed
	err := cmd.Start()
	if err == nil {
		f.root = cmd.Process.Pid
		reaper.watch(f)
		// Not Wait yet, which goes on while a child in the background has the pipe.
		if killed := awaitEnd(f.root); killed && ctx.Err() != nil {
			f.kill()
		} else if !spec.KillLeftovers {
			reaper.spare(f)
		}
		if err = cmd.Wait(); spec.KillLeftovers {
			killGroup(f.root)
		}
	}
	reaper.spare(f)
	switch state := cmd.ProcessState; {
	case state != nil && state.Success():
		return nil // even if a child in the background still has the pipe
	case ctx.Err() != nil && (state == nil || !state.Exited()):
		return context.Cause(ctx)
	}
	return err
}

// awaitEnd waits for a child to end, and reports whether a signal ended it. It leaves the child to be reaped.
func awaitEnd(pid int) (killed bool) {
	const exited = 1 // CLD_EXITED
	var info unix.Siginfo
	for errors.Is(unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
	return info.Code != exited
}

// belongsToDaemon picks the variables with which a child would talk to systemd
// in vipd's name, or take its own output for the journal.
func belongsToDaemon(variable string) bool {
	return strings.HasPrefix(variable, "NOTIFY_SOCKET=") || strings.HasPrefix(variable, "WATCHDOG_") ||
		strings.HasPrefix(variable, "JOURNAL_STREAM=")
}
