package netif

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/kernel"
)

// ErrLocked is returned by Lock when it is taken.
var ErrLocked = errors.New("another vipd is running in this network namespace; stop it first")

const lockTable = "vipd_lock"

// Lock makes this the only vipd in the network namespace, until the result is
// closed or the process ends. Keep the result: collecting it closes it.
//
// The lock is an empty nftables table owned by our socket. Unlike a file it
// belongs to the network namespace, and unlike an abstract socket it cannot be
// taken without CAP_NET_ADMIN. Flushing the ruleset spares it.
func Lock() (io.Closer, error) {
	if err := cmp.Or(checkCapability(unix.CAP_NET_ADMIN), explainNFT(kernel.CheckNFT())); err != nil {
		return nil, err // the kernel refuses a missing capability and a taken lock alike
	}
	conn, err := kernel.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return nil, err
	}
	if err = kernel.ReplaceTables(conn, kernel.TableOwner, &nftables.Table{Name: lockTable, Family: nftables.TableFamilyINet}); err == nil {
		return conn, nil
	}
	_ = conn.Close()
	if errors.Is(err, unix.EPERM) {
		return nil, ErrLocked
	}
	return nil, fmt.Errorf("making an nftables table with an owner, which needs Linux 5.13 or later: %w", err)
}
