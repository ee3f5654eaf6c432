package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// Host is a machine: a network namespace, its links and a directory. Duplicate
// address detection is off until a test sets accept_dad.
type Host struct {
	Name string
	// Dir is the host's disk: its programs run there, and it outlasts a power loss.
	Dir string

	lab      *Lab
	syncTime *atomic.Int64 // added to each sync; nil unless the disk is Slowable

	mu        sync.Mutex
	ns        *os.File // nil while the power is off
	links     []*Link
	onBoot    []func()
	processes []*Process
	responder io.Closer
}

// Host adds a host with no link but loopback.
func (l *Lab) Host(name string) *Host {
	l.t.Helper()
	ns, err := newNamespace()
	l.must(err, "make host "+name)
	return l.add(name, ns)
}

func (l *Lab) add(name string, ns *os.File) *Host {
	l.t.Helper()
	h := &Host{Name: name, Dir: filepath.Join(l.Dir, name), lab: l, ns: ns}
	l.must(os.Mkdir(h.Dir, 0o755), "make host "+name)
	l.mu.Lock()
	l.hosts = append(l.hosts, h)
	l.mu.Unlock()
	h.respond()
	return h
}

func (l *Lab) find(name string) *Host {
	for _, h := range l.Hosts() {
		if h.Name == name {
			return h
		}
	}
	return nil
}

func (h *Host) String() string { return h.Name }

func (h *Host) namespace() *os.File {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.ns
}

// Do runs f on a thread that is in the host. Sockets that f opens stay in the
// host; goroutines that it starts are NOT there (see [Inside]).
func (h *Host) Do(f func() error) error {
	ns := h.namespace()
	if ns == nil {
		return fmt.Errorf("%s has no power", h)
	}
	return onThread(func() error {
		if err := setNamespace(ns); err != nil {
			return fmt.Errorf("enter %s: %w", h, err)
		}
		return f()
	})
}

// Must is Do, with an error failing the test.
func (h *Host) Must(f func() error) {
	h.lab.t.Helper()
	h.lab.must(h.Do(f), "in "+h.Name)
}

// OnBoot runs f now, and again after each PowerOn.
func (h *Host) OnBoot(f func()) {
	h.lab.t.Helper()
	h.mu.Lock()
	h.onBoot = append(h.onBoot, f)
	h.mu.Unlock()
	f()
}

// Sysctl sets a key such as net.ipv4.ip_forward, until the power goes.
func (h *Host) Sysctl(key, value string) {
	h.lab.t.Helper()
	h.Must(func() error { return writeSysctl(key, value) })
}

func (h *Host) sysctlIfPresent(key, value string) {
	h.lab.t.Helper()
	if err := h.Do(func() error { return writeSysctl(key, value) }); !errors.Is(err, fs.ErrNotExist) {
		h.lab.must(err, "set "+key)
	}
}

// Path returns the full path of a name under Dir.
func (h *Host) Path(name string) string { return filepath.Join(h.Dir, name) }

// WriteFile writes a file under Dir that only its owner can read, and returns
// its path. A file that starts with #! can be run.
func (h *Host) WriteFile(name, content string) string {
	h.lab.t.Helper()
	path := h.Path(name)
	h.lab.must(os.MkdirAll(filepath.Dir(path), 0o755), "write "+name)
	h.lab.must(writeFile(path, content), "write "+name)
	return path
}

// Dial connects from the host to an IP address and port.
func (h *Host) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = h.Do(func() (err error) {
		// A name would be resolved by other goroutines, on the real network.
		if _, err := netip.ParseAddrPort(address); err != nil {
			return err
		}
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen opens a TCP listener in the host, which is closed when the test ends.
func (h *Host) Listen(address string) (listener net.Listener) {
	h.lab.t.Helper()
	h.Must(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	})
	h.lab.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// HTTPClient returns a client that makes a new connection from the host for
// each request.
func (h *Host) HTTPClient() *http.Client {
	return &http.Client{
		Timeout:   Patience / 9,
		Transport: &http.Transport{DialContext: h.Dial, DisableKeepAlives: true},
	}
}

// writeFile holds off forks while a script is open: a child that inherited
// the descriptor would make running the file fail with ETXTBSY.
func writeFile(path, content string) error {
	if !strings.HasPrefix(content, "#!") {
		return os.WriteFile(path, []byte(content), 0o600)
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(content), 0o700)
}
