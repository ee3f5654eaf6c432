package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
)

// Node is a host that runs vipd, under the host's name.
type Node struct {
	*Host
	// Daemon is the vipd that was started last: signal, stop or kill it.
	Daemon *Process
	// Env is added to vipd's environment.
	Env []string
	// Programs is the directory with the node's vipd and vipctl; empty for this checkout's.
	Programs string
}

// Program returns the path of the node's vipd or vipctl.
func (n *Node) Program(name string) string {
	if n.Programs != "" {
		return filepath.Join(n.Programs, name)
	}
	return Binary(n.lab.t, name)
}

// Node gives the host a vipd configuration, as Configure does. It starts nothing.
func (h *Host) Node(toml string) *Node {
	h.lab.t.Helper()
	n := &Node{Host: h}
	n.Configure(toml)
	return n
}

// ConfigPath returns the path of the node's file, which is in Dir.
func (n *Node) ConfigPath() string { return n.Path("vipd.toml") }

// Socket returns the path of the node's control socket.
func (n *Node) Socket() string { return n.Path("vipd.sock") }

// Configure writes the node's file: three lines that set node, control_socket
// and state_dir (Dir/state), and then toml.
func (n *Node) Configure(toml string) {
	n.lab.t.Helper()
	n.WriteFile("vipd.toml", fmt.Sprintf("node = %q\ncontrol_socket = %q\nstate_dir = %q\n%s",
		n.Name, n.Socket(), n.Path("state"), toml))
}

// Launch starts vipd and returns at once.
func (n *Node) Launch() {
	n.lab.t.Helper()
	cmd := exec.Command(n.Program("vipd"), "run", "--config", n.ConfigPath())
	cmd.Env = append(os.Environ(), n.Env...)
	n.Daemon = n.StartCmd(cmd)
	n.Daemon.current = n.Programs == ""
}

// Up starts vipd, after a PowerOn if need be, and waits for its control socket.
func (n *Node) Up() {
	n.lab.t.Helper()
	if !n.Powered() {
		n.PowerOn()
	}
	n.Launch()
	n.Status()
}

// Running reports whether the node has a vipd that has not ended.
func (n *Node) Running() bool { return n.Daemon != nil && !n.Daemon.Exited() }

// Ctl runs vipctl against the node.
func (n *Node) Ctl(args ...string) Result {
	n.lab.t.Helper()
	cmd := exec.Command(n.Program("vipctl"), args...)
	cmd.Env = append(os.Environ(), "VIPD_SOCKET="+n.Socket())
	result := n.TryCmd(cmd)
	if n.Daemon != nil {
		n.Daemon.checkWords(result.Stdout + result.Stderr)
	}
	return result
}

// MustCtl runs vipctl, which must succeed, and returns its standard output.
func (n *Node) MustCtl(args ...string) string {
	n.lab.t.Helper()
	result := n.Ctl(args...)
	n.lab.must(result.Err(), fmt.Sprintf("vipctl %q on %s", args, n))
	return result.Stdout
}

// Status returns what `vipctl status --json` prints, once the node answers.
func (n *Node) Status() *api.Status {
	n.lab.t.Helper()
	return n.WaitStatus("an answer", func(*api.Status) error { return nil })
}

// WaitStatus waits for a status that passes check, and returns it.
func (n *Node) WaitStatus(what string, check func(*api.Status) error) (status *api.Status) {
	n.lab.t.Helper()
	Eventually(n.lab.t, what+" in the status of "+n.Name, func() error {
		if !n.Running() {
			n.lab.t.Fatalf("vipd is not running on %s", n)
		}
		result := n.Ctl("status", "--json")
		status = new(api.Status)
		if err := json.Unmarshal([]byte(result.Stdout), status); err != nil || status.Node == "" { // a failure is JSON too
			return errors.Join(err, result.Err())
		}
		if err := check(status); err != nil {
			return fmt.Errorf("%w\n%.8000s", err, result.Stdout)
		}
		return nil
	})
	return status
}

// WaitVIP waits until the node's view of a VIP passes check, and returns it.
func (n *Node) WaitVIP(name, what string, check func(api.VIP) bool) (vip api.VIP) {
	n.lab.t.Helper()
	n.WaitStatus(what, func(s *api.Status) error {
		var found bool
		if vip, found = s.FindVIP(name); !found || !check(vip) {
			return fmt.Errorf("not so for VIP %s", name)
		}
		return nil
	})
	return vip
}

// WaitWarning waits for a warning with that code, and returns it.
func (n *Node) WaitWarning(code diag.Code) (warning diag.Warning) {
	n.lab.t.Helper()
	n.WaitStatus("warning "+string(code), func(s *api.Status) error {
		for _, warning = range s.Warnings {
			if warning.Code == code {
				return nil
			}
		}
		return errors.New("no such warning")
	})
	return warning
}
