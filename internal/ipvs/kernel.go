package ipvs

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"

	lvs "github.com/cloudflare/ipvs"
	"github.com/cloudflare/ipvs/netmask"
	"golang.org/x/sys/unix"
)

// ErrNoIPVS means that the kernel cannot balance at all.
var ErrNoIPVS = errors.New("this kernel has no IPVS (load the ip_vs module)")

// unusable reports whether err shows that vipd cannot have used IPVS here.
func unusable(err error) bool { return errors.Is(err, ErrNoIPVS) || errors.Is(err, os.ErrPermission) }

// kernel is a connection to IPVS.
type kernel struct{ lvs.Client }

// dial connects, which makes the kernel load ip_vs if it can.
func dial() (kernel, error) {
	client, err := lvs.New()
	if errors.Is(err, os.ErrNotExist) {
		return kernel{}, ErrNoIPVS
	}
	if err != nil {
		return kernel{}, fmt.Errorf("connecting to IPVS: %w", err)
	}
	return kernel{client}, nil
}

// loaded reports whether there can be any services, without loading ip_vs.
func loaded() bool {
	_, err := os.Stat("/proc/self/net/ip_vs")
	return err == nil
}

func (k kernel) close() {
	if c, ok := k.Client.(io.Closer); ok {
		_ = c.Close() // nothing is buffered
	}
}

// listed mends the library's way of reporting an empty list as an error.
func listed[T any](list []T, err error) ([]T, error) {
	switch {
	case err == nil, errors.Is(err, os.ErrNotExist):
		return list, nil
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("IPVS needs CAP_NET_ADMIN outside any user namespace: %w", err)
	}
	return nil, fmt.Errorf("reading the IPVS table: %w", err)
}

func (k kernel) counters(key Key) (map[netip.AddrPort]Counters, error) {
	servers, err := listed(k.Destinations(key.identity()))
	counters := make(map[netip.AddrPort]Counters, len(servers))
	for _, s := range servers {
		counters[addressOf(s.Destination)] = countersOf(s)
	}
	return counters, err
}

// checkScheduler asks for a service that the kernel always refuses, for its
// netmask, but only after it has found the scheduler.
func (k kernel) checkScheduler(name string) error {
	probe := MarkKey(1<<32-1, netip.IPv6Unspecified()).identity()
	probe.Scheduler, probe.Netmask = name, netmask.MaskFrom(0, 128)
	switch err := k.CreateService(probe); {
	case err == nil:
		return k.RemoveService(probe)
	case errors.Is(err, unix.ENOENT):
		return fmt.Errorf("this kernel has no scheduler %q (load the ip_vs_%s module)", name, name)
	}
	return nil
}

// ReadCounters returns the figures for every server that the kernel has in
// these services, draining ones included. It never waits for a Balancer.
func ReadCounters(keys []Key) (map[Key]map[netip.AddrPort]Counters, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	k, err := dial()
	if err != nil {
		return nil, err
	}
	defer k.close()
	all := make(map[Key]map[netip.AddrPort]Counters, len(keys))
	for _, key := range keys {
		if all[key], err = k.counters(key); err != nil {
			return nil, err
		}
	}
	return all, nil
}
