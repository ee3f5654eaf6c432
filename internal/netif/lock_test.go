package netif_test

import (
	"errors"
	"testing"

	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/fence"
	"github.com/vipd-project/vipd/test/lab"
	"github.com/vipd-project/vipd/test/netiftest"
)

func TestLockAdmitsOneForEachNamespace(t *testing.T) {
	t.Parallel()
	b := netiftest.NewBench(t)
	b.Host.Run("nft", "add table inet "+netif.LockTable) // a namesake is no lock
	first := netiftest.In(b.Host, netif.Lock)
	defer netiftest.In(b.Client, netif.Lock).Close()
	b.Host.Run("nft", "flush ruleset")
	b.Host.Must(func() error { return fence.Cleanup(quiet) })
	try := func() error {
		lock, err := netif.Lock()
		if err == nil {
			return lock.Close()
		}
		return err
	}
	if err := b.Host.Do(try); !errors.Is(err, netif.ErrLocked) {
		t.Errorf("a second Lock gave %v", err)
	}
	_ = first.Close()
	// A child of a parallel test may hold a copy of the socket until it execs.
	lab.Eventually(t, "the lock is free", func() error { return b.Host.Do(try) })
}
