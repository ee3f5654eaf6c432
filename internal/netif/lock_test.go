package netif_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/fence"
	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/sys/testkit"
	"github.com/vipd-project/vipd/test/lab"
	"github.com/vipd-project/vipd/test/netiftest"
)

func TestLockAdmitsOneForEachNamespace(t *testing.T) {
	t.Parallel()
	b := netiftest.NewBench(t)
	b.Host.Run("nft", "add table inet vipd_lock") // a namesake is no lock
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

func TestTheFirstReleasesLockIsHeeded(t *testing.T) {
	t.Parallel()
	b := netiftest.NewBench(t)
	owner := netiftest.In(b.Host, func() (*netlink.Conn, error) { return kernel.Dial(unix.NETLINK_NETFILTER, nil) })
	defer owner.Close()
	subsystem, table := []byte{0, 0, 0, unix.NFNL_SUBSYS_NFTABLES}, []byte{unix.NFPROTO_INET, 0, 0, 0}
	table = kernel.AppendAttribute(kernel.AppendAttribute(table, unix.NFTA_TABLE_NAME, []byte("vipd_lock\x00")), unix.NFTA_TABLE_FLAGS, []byte{0, 0, 0, 2})
	_, err := owner.SendMessages([]netlink.Message{ // a transaction is one write
		kernel.NewMessage(unix.NFNL_MSG_BATCH_BEGIN, subsystem),
		kernel.NewMessage(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_NEWTABLE, table),
		kernel.NewMessage(unix.NFNL_MSG_BATCH_END, subsystem),
	})
	testkit.Must(t, err)
	err = b.Host.Do(func() error { _, err := netif.Lock(); return err })
	if !errors.Is(err, netif.ErrLocked) || !strings.Contains(err.Error(), "vipd_lock") {
		t.Errorf("Lock gave %v", err)
	}
}
