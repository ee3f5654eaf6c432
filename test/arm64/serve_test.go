//go:build system

package arm64

import (
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

func TestMain(m *testing.M) {
	lab.Enter()
	m.Run()
}

// The timers are long because the machine is emulated.
const file = `failover = "5s"
[etcd]
ttl = "10s"

[vip.web]
addresses = ["192.0.2.100", "2001:db8::100"]
`

func TestServesAndFencesAVIP(t *testing.T) {
	if runtime.GOARCH != "arm64" {
		t.Fatalf("this is %s: build for arm64, and run under test/vm/in-arm64", runtime.GOARCH)
	}
	l := lab.New(t)
	l.Pace = lab.Pace{Probe: 250 * time.Millisecond, Solicit: 250 * time.Millisecond}
	lan := l.Segment(lab.NetA)
	n, client := lan.Host("lb1", 1).Node(file), lan.Host("client", 250)
	n.Up()
	watches := []*lab.Watch{client.Watch(lab.NetA.IP4(100)), client.Watch(lab.NetA.IP6(100))}
	served := func() {
		t.Helper()
		for _, w := range watches {
			w.WaitFor(n.Name)
		}
	}
	served()

	t.Log("the kernel silences a frozen daemon's addresses before they expire")
	n.Daemon.Signal(syscall.SIGSTOP)
	for _, w := range watches {
		w.WaitSilence()
	}
	if !n.HasAddress(lab.NetA.IP4(100)) {
		t.Error("the address answered until it had gone")
	}
	n.Daemon.Signal(syscall.SIGCONT)
	served()

	if code := n.Daemon.Stop(); code != 0 || n.HasAddress(lab.NetA.IP4(100)) {
		t.Errorf("a stop gave exit status %d, or left the address", code)
	}
}
