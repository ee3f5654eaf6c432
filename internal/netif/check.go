package netif

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/kernel"
)

var capabilityUses = map[int][2]string{
	unix.CAP_NET_ADMIN: {"CAP_NET_ADMIN", "to add addresses and fence them"},
	unix.CAP_NET_RAW:   {"CAP_NET_RAW", "to announce addresses"},
}

// Check reports what this process lacks for holding addresses, and how to get it.
func Check() error {
	if err := errors.Join(checkCapability(unix.CAP_NET_ADMIN), checkCapability(unix.CAP_NET_RAW)); err != nil {
		return err
	}
	return explainNFT(kernel.CheckNFT())
}

func checkCapability(capability int) error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("reading this process's capabilities: %w", err)
	}
	if sets[0].Effective&(1<<capability) != 0 {
		return nil
	}
	name, use := capabilityUses[capability][0], capabilityUses[capability][1]
	return fmt.Errorf("vipd needs %[1]s %[2]s: run it as root, or give it AmbientCapabilities=%[1]s under systemd or --cap-add=%[1]s in a container", name, use)
}

func explainNFT(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("vipd's CAP_NET_ADMIN does not reach this network namespace, which belongs to another user namespace: run it without one (no rootless container, no PrivateUsers=): %w", err)
	default:
		return fmt.Errorf("vipd needs nftables in the kernel to fence addresses: run \"modprobe nf_tables\", or use a kernel built with CONFIG_NF_TABLES, CONFIG_NF_TABLES_INET and CONFIG_NF_TABLES_ARP: %w", err)
	}
}
