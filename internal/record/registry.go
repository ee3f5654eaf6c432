package record

import (
	"net/netip"
	"time"
)

// VIP is a VIP that was added at run time.
type VIP struct {
	Stored
	TOML string `json:"toml"` // the keys of a [vip.NAME] table
}

// Server is a real server that was added at run time.
type Server struct {
	Stored
	Weight         uint32 `json:"weight"`
	Backup         bool   `json:"backup,omitempty"`
	MaxConnections uint32 `json:"max_connections,omitempty"`
}

// Source is where a binding's addresses came from.
type Source string

// The sources.
const (
	FromPool Source = "pool"
	FromDNS  Source = "dns"
	FromDHCP Source = "dhcp"
)

// Binding is the addresses of a VIP that has none in its definition. One node
// writes it and all read it, so that they agree.
type Binding struct {
	Stored
	Source    Source         `json:"source"`
	From      string         `json:"from,omitempty"` // the pool, or the DNS name
	Addresses []netip.Prefix `json:"addresses"`      // may be empty; host bits are kept
	Lease     *Lease         `json:"lease,omitempty"`
	// ReclaimAfter is the pool's, for the nodes whose file lacks that pool.
	ReclaimAfter time.Duration `json:"reclaim_after_ns,omitempty"`
}

// Lease is what a successor needs to carry on with a DHCP lease.
type Lease struct {
	Server   netip.Addr    `json:"server"`
	Start    time.Time     `json:"start"` // the writer's wall clock when it sent the request
	Duration time.Duration `json:"duration_ns"`
	Renew    time.Duration `json:"renew_ns"` // T1
}
