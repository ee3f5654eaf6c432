// Package lab builds hosts in network namespaces, runs real programs in them,
// injects faults, and watches from a client on the wire.
//
// A test binary calls [Enter] first, in TestMain; a plain program uses
// [Program]. A test then builds what it needs:
//
//	l := lab.New(t)
//	lan := l.Segment(lab.NetA)
//	a, client := lan.Host("a", 1), lan.Host("client", 50)
//
// or takes the usual arrangement from [NewCluster]. Labs share nothing, so they
// can run in parallel. A helper that cannot do its job fails the test.
package lab

import (
	"os"
	"slices"
	"sync"
	"syscall"
)

// TB is the part of testing.TB that a lab needs.
type TB interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Lab is a set of hosts and the wires between them.
type Lab struct {
	// Dir is an empty directory in memory, with a path short enough for sockets.
	Dir string
	// Pace is how often the watches that start from now on send.
	Pace Pace

	t   TB
	hub *Host // has the bridges and the partitions, out of the hosts' reach

	mu         sync.Mutex
	serial     int
	hosts      []*Host
	processes  []*Process
	responding bool
	onDisk     []string // directories outside Dir
}

// New returns an empty lab that lasts as long as the test. If the test fails,
// the end of each program's output is logged.
func New(t TB) *Lab {
	t.Helper()
	if os.Getenv(stageVar) != stageInside {
		t.Fatalf("lab: call lab.Enter() first, in TestMain")
	}
	l := &Lab{t: t, Pace: Easy}
	var err error
	l.Dir, err = os.MkdirTemp(scratch, "lab")
	l.must(err, "make a directory")
	l.must(os.Chmod(l.Dir, 0o755), "open the directory to other users")
	t.Cleanup(l.close)
	l.hub = l.Host("hub")
	l.hosts = nil // the hub is nobody's peer
	l.hub.sysctlIfPresent("net.ipv6.conf.default.disable_ipv6", "1")
	for _, family := range []string{"arp", "ip", "ip6"} {
		l.hub.sysctlIfPresent("net.bridge.bridge-nf-call-"+family+"tables", "0")
	}
	return l
}

// Hosts returns every host, in the order in which they were made.
func (l *Lab) Hosts() []*Host {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.hosts)
}

func (l *Lab) close() {
	for _, h := range l.Hosts() {
		h.SignalAll(syscall.SIGSTOP) // so that no log ends with reactions to the tear-down
	}
	for _, h := range append(l.Hosts(), l.hub) {
		if h != nil {
			h.halt()
		}
	}
	for _, p := range l.processes {
		if p.crashed() {
			l.t.Errorf("%s crashed", p)
		}
		if p.current {
			p.checkWords(p.Output())
		}
	}
	if l.t.Failed() {
		for _, p := range l.processes {
			l.t.Logf("output of %s:\n%s", p, p.report())
		}
	}
	for _, dir := range append(l.onDisk, l.Dir) {
		_ = os.RemoveAll(dir) // the sandbox's end removes Dir anyway
	}
}

// next returns a number that the lab has not used yet.
func (l *Lab) next() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.serial++
	return l.serial
}

func (l *Lab) must(err error, doing string) {
	l.t.Helper()
	if err != nil {
		l.t.Fatalf("lab: %s: %v", doing, err)
	}
}
