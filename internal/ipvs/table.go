// Package ipvs makes the kernel's IPVS table match the services wanted, along
// with what they need: sysctls, masquerading, local routes and the sync daemon.
// It changes as little as it can, because most changes cost connections.
package ipvs

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

// Table is everything that vipd wants of IPVS.
type Table struct {
	Services map[Key]Service
	// Local are addresses that this host must accept as a direct-routing
	// server does: without having them on a link or answering ARP for them.
	Local    []netip.Addr
	Sync     Sync
	Timeouts config.Timeouts
}

// Sync says which of the kernel's connection sync daemons should run.
type Sync struct {
	config.Sync
	Master bool // sends this host's connections
	Backup bool // receives those of others
}

// Key identifies a virtual service in the kernel.
type Key struct {
	Protocol config.Protocol
	Address  netip.AddrPort // for a mark, the family's unspecified address
	Mark     uint32
}

// MarkKey identifies the service for packets with a firewall mark, in the
// address family of like.
func MarkKey(mark uint32, like netip.Addr) Key {
	unspecified := netip.IPv4Unspecified()
	if like.Is6() {
		unspecified = netip.IPv6Unspecified()
	}
	return Key{Address: netip.AddrPortFrom(unspecified, 0), Mark: mark}
}

// Is6 reports whether the service is for IPv6.
func (k Key) Is6() bool { return k.Address.Addr().Is6() }

// String says where the service listens: "192.0.2.100:443" or "fwmark 1".
func (k Key) String() string {
	switch {
	case k.Mark == 0:
		return k.Address.String()
	case k.Is6():
		return fmt.Sprintf("fwmark %d (IPv6)", k.Mark)
	}
	return fmt.Sprintf("fwmark %d", k.Mark)
}

// Service is one virtual service. A server that the kernel has and Servers
// lacks is drained: it gets weight 0, and is deleted when its connections have
// ended or at the drain timeout.
type Service struct {
	// Config gives the name, scheduler, forwarding, persistence and drain
	// timeout. Several keys may share one.
	Config  *config.Service
	Servers map[netip.AddrPort]Server
	// Partial says that more servers may yet be learned of, so that any which
	// the kernel has and Servers lacks is Undecided rather than drained.
	Partial bool
	// Passive is for a standby that is itself a server. Only its Local servers
	// get new connections, so nothing that the holder sends it is sent on. The
	// others stay at weight 0, for synced connections to be bound to.
	Passive bool
}

// Server is one real server of a service.
type Server struct {
	State          State
	Weight         uint32
	MaxConnections uint32
	Local          bool // it is this host
}

// State is what should become of a server.
type State uint8

// The states of a server.
const (
	// Serving servers are in the table at their weight.
	Serving State = iota
	// Dead servers are deleted at once, and their connections with them.
	Dead
	// Undecided servers stay as the kernel has them, or out of it. A restart
	// thus disturbs nothing while the first checks run.
	Undecided
)

// Counters are the kernel's figures for one server.
type Counters struct {
	Active, Inactive      uint64 // connections now; UDP flows count as inactive
	Connections           uint64
	PacketsIn, PacketsOut uint64
	BytesIn, BytesOut     uint64
}

// Status is the outcome of the last attempt to apply a Table.
type Status struct {
	// Applied is the number that Set returned for that Table.
	Applied uint64
	// Services has an entry for each service's name: nil, or why it cannot work here.
	Services map[string]error
	// Problems are the faults that leave the services working, in a stable order.
	Problems []string
}

// strayDrainTimeout is for services left by an earlier run and no longer configured.
const strayDrainTimeout = 30 * time.Second
