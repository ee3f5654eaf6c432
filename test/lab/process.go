package lab

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// Process is a program that runs in a host, until the test ends at the latest.
type Process struct {
	host *Host
	cmd  *exec.Cmd
	log  string // where its output goes; empty if the caller takes it
	done chan struct{}

	current bool // it is this checkout's vipd
}

// Start starts a program in the host's Dir and keeps its output.
func (h *Host) Start(program string, args ...string) *Process {
	h.lab.t.Helper()
	return h.StartCmd(exec.Command(program, args...))
}

// StartCmd is Start for a command with an environment, a user or streams of its own.
func (h *Host) StartCmd(cmd *exec.Cmd) *Process {
	l := h.lab
	l.t.Helper()
	// A file, unlike a pipe, never blocks the program and costs the lab nothing.
	log, err := os.Create(filepath.Join(l.Dir, fmt.Sprint(l.next(), ".log")))
	l.must(err, "make a log")
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	p := h.launch(cmd)
	p.log = log.Name()
	l.mu.Lock()
	l.processes = append(l.processes, p)
	l.mu.Unlock()
	h.mu.Lock()
	h.processes = append(h.processes, p)
	h.mu.Unlock()
	return p
}

func (h *Host) launch(cmd *exec.Cmd) *Process {
	h.lab.t.Helper()
	if errors.Is(cmd.Err, exec.ErrNotFound) {
		h.lab.t.Fatalf("lab: %s is not installed; `make deps` installs what the tests need", cmd.Args[0])
	}
	if cmd.Dir == "" {
		cmd.Dir = h.Dir
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	cmd.WaitDelay = Patience
	h.lab.must(h.start(cmd), "start "+cmd.Path)
	p := &Process{host: h, cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // Wait reports the exit code
	}()
	return p
}

func (p *Process) String() string {
	return fmt.Sprintf("%s[%d] on %s", filepath.Base(p.cmd.Path), p.Pid(), p.host)
}

// Pid returns the process's id in the sandbox.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends a signal to the process, which must be running.
func (p *Process) Signal(s syscall.Signal) {
	p.host.lab.t.Helper()
	p.host.lab.must(p.cmd.Process.Signal(s), "signal "+p.String())
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait waits for the end and returns the exit code, or 128 and the signal's number.
func (p *Process) Wait() int {
	p.host.lab.t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // a Go program prints where it hangs
		time.Sleep(time.Second)
		p.host.lab.t.Fatalf("waited %v for %s to end", Patience, p)
	}
	return exitCode(p.cmd.ProcessState.Sys().(syscall.WaitStatus))
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.host.lab.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL and waits for the end.
func (p *Process) Kill() {
	p.host.lab.t.Helper()
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// Output returns what the process has written so far, on both streams.
func (p *Process) Output() string {
	out, _ := os.ReadFile(p.log) // missing only once the lab is gone
	return string(out)
}

// WaitOutput waits until the output contains text.
func (p *Process) WaitOutput(text string) {
	p.host.lab.t.Helper()
	Eventually(p.host.lab.t, fmt.Sprintf("%s to print %q", p, text), func() error {
		ended := p.Exited()
		if strings.Contains(p.Output(), text) {
			return nil
		}
		if ended {
			p.host.lab.t.Fatalf("%s ended without printing %q", p, text)
		}
		return errors.New("it has not")
	})
}

var crash = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE|SIGQUIT: )`)

// crashed reports a Go crash of vipd's, which a test might take for a mere failover.
func (p *Process) crashed() bool {
	return strings.HasPrefix(filepath.Base(p.cmd.Path), "vip") && crash.MatchString(p.Output())
}

var rawRPC = regexp.MustCompile(`.*rpc error.*`)

// checkWords fails the test if text, which came from this checkout's vipd, has one of gRPC's errors in the raw.
func (p *Process) checkWords(text string) {
	if line := rawRPC.FindString(text); line != "" && p.current {
		p.host.lab.t.Errorf("%s says: %s", p, line)
	}
}

// report returns the part of the output that is most likely to explain a failure.
func (p *Process) report() string {
	const kept = 80
	out := p.Output()
	if at := crash.FindStringIndex(out); at != nil {
		return lastLines(out[:at[0]], kept) + out[at[0]:]
	}
	return lastLines(out, kept)
}

func lastLines(s string, n int) string {
	lines := strings.SplitAfter(s, "\n")
	return strings.Join(lines[max(0, len(lines)-n-1):], "")
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("exit status %d\n%s%s", r.Code, r.Stdout, r.Stderr)
}

// Err returns an error unless the exit code is 0.
func (r Result) Err() error {
	if r.Code == 0 {
		return nil
	}
	return errors.New(r.String())
}

// Try runs a program to its end, whatever its exit code.
func (h *Host) Try(program string, args ...string) Result {
	h.lab.t.Helper()
	return h.TryCmd(exec.Command(program, args...))
}

// TryCmd is Try for a command with an environment, a user or an input of its own.
func (h *Host) TryCmd(cmd *exec.Cmd) Result {
	h.lab.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	code := h.launch(cmd).Wait()
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: code}
}

// Run runs a program that must succeed, and returns its standard output.
func (h *Host) Run(program string, args ...string) string {
	h.lab.t.Helper()
	result := h.Try(program, args...)
	h.lab.must(result.Err(), fmt.Sprintf("run %s %q on %s", program, args, h))
	return result.Stdout
}
