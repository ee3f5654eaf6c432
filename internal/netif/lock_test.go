package netif

import (
	"errors"
	"net/netip"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/test/lab"
)

func TestLockAdmitsOneForEachNamespace(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.host.Run("nft", "add table inet "+lockTable) // a namesake is no lock
	first := in(b.host, Lock)
	defer in(b.client, Lock).Close()
	b.host.Run("nft", "flush ruleset")
	b.host.Must(Cleanup)
	try := func() error {
		lock, err := Lock()
		if err == nil {
			return lock.Close()
		}
		return err
	}
	if err := b.host.Do(try); !errors.Is(err, ErrLocked) {
		t.Errorf("a second Lock gave %v", err)
	}
	_ = first.Close()
	// A child of a parallel test may hold a copy of the socket until it execs.
	lab.Eventually(t, "the lock is free", func() error { return b.host.Do(try) })
}

func TestCheckNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.host.Must(Check)
	errs := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with its loss
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			errs <- err
			return
		}
		errs <- Check()
	}()
	b.expectContains((<-errs).Error(), "AmbientCapabilities=CAP_NET_ADMIN", "AmbientCapabilities=CAP_NET_RAW")
	b.expectContains(explainNFT(unix.EPROTONOSUPPORT).Error(), "modprobe nf_tables")
}

func TestWhatADeadDaemonLeftIsRemoved(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	anycast := plumbing.Address{Prefix: netip.MustParsePrefix("203.0.113.53/32"), Link: "lo", Anycast: true}
	dead := in(b.host, func() (*plumber, error) { return openPlumber(quiet) })
	defer dead.close()
	f := b.fence()
	b.sync(f, holdAll(vips, 0)...)
	dead.take(append(onEth0All(vips), anycast))
	dead.work(dead.nextDue(), func() {})
	b.host.Run("ip", "address", "add", "192.0.2.7/32", "dev", "eth0", "metric", "9475")
	b.host.Run("ip", "address", "add", "192.0.2.8/32", "dev", "eth0", "valid_lft", "600", "preferred_lft", "600")
	b.expectAddresses(true, vips...)

	die(f)
	lab.Eventually(t, "a restart", func() error { // a child may hold the socket until it execs
		return b.host.Do(func() (err error) {
			f, err = OpenFence(quiet)
			return err
		})
	})
	b.expectAddresses(false, vips...)
	b.expectAddresses(true, anycast.Prefix.Addr())
	die(f)
	lab.Eventually(t, "cleaning up", func() error { return b.host.Do(Cleanup) })
	b.expectAddresses(false, anycast.Prefix.Addr())
	b.expectAddresses(true, b.host.IP4(), b.host.IP6(), lab.NetA.IP4(7), lab.NetA.IP4(8))
	if rules := b.ruleset(); rules != "" {
		t.Errorf("left behind:\n%s", rules)
	}
}
