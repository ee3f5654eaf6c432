package proc

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// The reaper is a second process, started with the first command, that kills the
// unfinished ones when the daemon dies. The kernel's Pdeathsig reaches only the
// command itself. The reaper reads a line for each change from a pipe, whose
// end tells it of the death.

const (
	reaperName = "vipd-reaper"
	// reaperPatience is how long a reaper that does not read may hold a command up.
	reaperPatience = time.Second
)

// Here, and not in main, so that the reaper need not set the whole daemon up
// first, and so that any program which runs commands has one.
func init() {
	if len(os.Args) == 1 && os.Args[0] == reaperName {
		// What is meant for every vipd process is not meant for this one.
		signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1)
		reap(os.Stdin)
		os.Exit(0)
	}
}

func reap(news io.Reader) {
	unfinished := map[string]family{}
	for lines := bufio.NewScanner(news); lines.Scan(); {
		var f family
		if _, err := fmt.Sscan(lines.Text(), &f.tag, &f.born, &f.root); err == nil {
			unfinished[f.tag] = f
		} else {
			delete(unfinished, f.tag)
		}
	}
	for _, f := range unfinished {
		f.kill()
	}
}

// reaperLink is the daemon's end.
type reaperLink struct {
	mu         sync.Mutex
	unfinished map[string]family
	process    *exec.Cmd // nil if there is none
	pipe       *os.File
}

var reaper = reaperLink{unfinished: map[string]family{}}

func (f family) line() string { return fmt.Sprintln(f.tag, f.born, f.root) }

// watch has f killed if the daemon dies. Without a reaper, commands still run.
func (r *reaperLink) watch(f family) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unfinished[f.tag] = f; !r.tell(f.line()) {
		r.start()
	}
}

// spare undoes watch.
func (r *reaperLink) spare(f family) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.unfinished, f.tag); !r.tell(f.tag+"\n") && len(r.unfinished) > 0 {
		r.start()
	}
}

// tell reports whether there is a reaper, and it has the line.
func (r *reaperLink) tell(line string) bool {
	if r.process == nil {
		return false
	}
	_ = r.pipe.SetWriteDeadline(time.Now().Add(reaperPatience)) // pipes have deadlines
	if _, err := r.pipe.WriteString(line); err == nil {
		return true
	}
	// It goes before the pipe, whose end it would take for ours.
	_ = r.process.Process.Kill()
	_ = r.process.Wait()
	_ = r.pipe.Close()
	r.process = nil
	return false
}

func (r *reaperLink) start() {
	news, pipe, err := os.Pipe()
	if err != nil {
		return
	}
	defer news.Close()
	// This path leads to the running program even after an upgrade has replaced its file.
	process := &exec.Cmd{Path: "/proc/self/exe", Args: []string{reaperName}, Dir: "/", Stdin: news, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	if process.Start() != nil {
		_ = pipe.Close()
		return
	}
	r.process, r.pipe = process, pipe
	for _, f := range r.unfinished {
		r.tell(f.line())
	}
}
