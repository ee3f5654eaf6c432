// Package config reads vipd's TOML files into checked, typed values.
package config

import (
	"log/slog"
	"net/netip"
	"net/url"
	"regexp"
	"time"
)

// Config is a whole configuration, with defaults filled in and paths made
// absolute. Nothing changes it after loading, so it can be shared freely.
type Config struct {
	Path string // the main file; empty when run from flags

	Node          string
	Cluster       string
	Failover      time.Duration
	PeerAddress   netip.Addr // not valid: the host's own address towards etcd
	PeerPort      uint16
	ControlSocket string
	StateDir      string
	HTTP          string // host:port; empty for off
	LogLevel      slog.Level
	LogFormat     LogFormat

	Etcd      Etcd
	VIPs      map[string]*VIP
	Pools     map[string]*Pool
	Checks    map[string]*Check
	Services  map[string]*Service
	Templates map[string]*Template
	IPVS      IPVS
	BGP       *BGP // nil without a [bgp] table
	Route     Route
}

// LogFormat is the form of log lines.
type LogFormat string

// The log formats.
const (
	LogText LogFormat = "text"
	LogJSON LogFormat = "json"
)

// Etcd says where etcd is. With neither Endpoints nor Members, vipd stands alone.
type Etcd struct {
	Endpoints    []string // URLs, each with a scheme and a port
	TTL          time.Duration
	CAFile       string
	CertFile     string
	KeyFile      string
	Username     string
	PasswordFile string
	Members      map[string]netip.AddrPort // client address by node; the next port is for peers
	SecretFiles  []string                  // the first is used, and all are accepted
}

// Command is a program and its arguments, run without a shell.
type Command []string

// VIP is a group of addresses that move together. It has exactly one of
// Addresses, Resolve, DHCP, Pool and HooksOnly.
type VIP struct {
	Name      string
	Addresses []Address
	Resolve   string
	DHCP      *DHCP
	Pool      string
	HooksOnly bool // it has no address, and holding it only runs its hooks
	Interface string
	Label     string

	VirtualMAC MAC // see Config.VirtualMAC

	Announce []Method
	Anycast  bool
	BGP      RouteAttributes
	Exec     Provider

	Nodes             []string // empty: every node
	Prefer            []string
	PreemptAfter      *time.Duration // nil: never
	Avoid             []string
	RequireChecks     []string
	RequireServices   []string
	Want              []string // checks, and services with ServicePrefix; the weightiest first
	OnConflict        Conflict
	KeepWithoutQuorum bool
	Referee           *Referee      // nil if it has none
	Linger            time.Duration // zero: a move resets connections

	OnlyRoutes  bool // accept = false
	SNATSources []netip.Prefix
	Routes      []VIPRoute
	Rules       []Rule

	BeforeAnnounce Command
	OnAcquire      Command
	OnRelease      Command
	OnStandby      Command
	OnFault        Command
	OnStop         Command
	HookTimeout    time.Duration
}

// Conflict is what a holder does about another host that answers for its address.
type Conflict string

// The values of on_conflict.
const (
	ConflictWait  Conflict = "wait"
	ConflictTake  Conflict = "take"
	ConflictYield Conflict = "yield"
)

// Address is one address of a VIP.
type Address struct {
	Prefix     netip.Prefix // the address, with its length; host bits are kept
	Interface  string       // its own, else the VIP's; empty: found from the subnet
	Label      string       // its own; see [VIP.LabelOf]
	VirtualMAC MAC          // its own; see [Config.VirtualMAC]
}

// DHCP says how a VIP's address is leased.
type DHCP struct {
	Hostname string
}

// RouteAttributes go with a VIP's BGP routes.
type RouteAttributes struct {
	Communities      []uint32
	LargeCommunities [][3]uint32
	LocalPref        uint32 // zero: the usual 100
	Prepend          int
}

// Provider holds the commands behind announce = ["exec"].
type Provider struct {
	Assign   Command
	Verify   Command // may be empty
	Interval time.Duration
	Timeout  time.Duration
}

// Pool is a stock of addresses for VIPs to draw on.
type Pool struct {
	Name         string
	Ranges       []Range
	ReclaimAfter time.Duration
}

// Range is the addresses from First to Last, both included.
type Range struct {
	First, Last netip.Addr
}

// Check is one health check. In a service's check, an empty host or a zero
// port stands for each real server's own.
type Check struct {
	Name string
	Kind CheckKind

	URL      *url.URL       // http, patroni
	Status   []int          // http; empty: any 2xx
	Body     *regexp.Regexp // http
	BodyMD5  string         // http: in lower-case hex
	Host     string         // http: the Host header and TLS server name
	CAFile   string         // http
	Insecure bool           // http, grpc
	TLS      bool           // grpc
	Target   HostPort       // tcp, udp, dns, grpc; ping, with no port
	Send     string         // udp
	Expect   *regexp.Regexp // udp, file
	Reject   *regexp.Regexp // file
	Query    string         // dns
	Service  string         // grpc
	Exec     Command
	Process  string
	File     string
	Link     string
	EtcdKey  string
	Equals   string      // etcd_key
	OwnName  bool        // etcd_key: Equals is the node's name by default, which may be spelt otherwise
	Role     PatroniRole // patroni
	MaxLag   int64       // patroni: in bytes; zero: any

	Interval      time.Duration
	RetryInterval time.Duration // zero: a failure changes nothing about when the next run is
	Timeout       time.Duration
	Rise          int
	Fall          int
}

// HostPort is where a check connects.
type HostPort struct {
	Host string
	Port uint16
}

// Protocol is a service's transport.
type Protocol string

// The protocols.
const (
	TCP  Protocol = "tcp"
	UDP  Protocol = "udp"
	SCTP Protocol = "sctp"
)

// Forward is how packets reach a real server.
type Forward string

// The forwarding modes.
const (
	FullNAT Forward = "fullnat"
	NAT     Forward = "nat"
	Direct  Forward = "direct"
	Tunnel  Forward = "tunnel"
)

// TunnelType is the encapsulation of forward = "tunnel".
type TunnelType string

// The tunnel types.
const (
	TunnelIPIP TunnelType = "ipip"
	TunnelGUE  TunnelType = "gue"
	TunnelGRE  TunnelType = "gre"
)

// Service is a balanced service. It has one of VIP and Address, and one of
// Ports and FWMark.
type Service struct {
	Name     string
	VIP      string
	Address  netip.Addr
	Ports    []uint16
	FWMark   uint32
	Protocol Protocol

	NoBalancer     bool // balancer = "none"
	Scheduler      string
	SchedulerFlags []string
	Forward        Forward
	TunnelType     TunnelType
	TunnelPort     uint16 // gue
	Persistence    time.Duration
	DrainTimeout   time.Duration

	Checks     []*Check // all must pass; empty: servers count as healthy
	Servers    []Server
	MinHealthy int
	NodePort   uint16
	Labels     map[string]string

	OnServerUp   Command
	OnServerDown Command
	HookTimeout  time.Duration
}

// Server is a real server.
type Server struct {
	Address        netip.AddrPort // port zero: whichever port of the service was asked for
	Weight         uint32
	Backup         bool
	MaxConnections uint32    // zero: no limit
	Node           string    // the only one that has this server; empty: all
	Checks         *[]*Check // in place of the service's; nil: those. See [Service.ChecksOf].
}

// IPVS holds the settings that concern all services.
type IPVS struct {
	Sync     *Sync // nil: off
	Timeouts Timeouts
}

// Timeouts say how long IPVS remembers an idle connection. Zero leaves the kernel's.
type Timeouts struct {
	TCP, TCPFin, UDP time.Duration
}

// Sync is the kernel's connection sync daemon.
type Sync struct {
	Interface string
	ID        uint8
}

// BGP is this node's speaker.
type BGP struct {
	ASN             uint32
	RouterID        netip.Addr // not valid: the node's own IPv4 address
	HoldTime        time.Duration
	MED             bool          // send a MED that falls as the term rises
	GracefulRestart time.Duration // zero: off; only where every BGP VIP is anycast
	Peers           map[string]*BGPPeer
}

// BGPPeer is a router. It has one of Address and Interface.
type BGPPeer struct {
	Name         string
	Address      netip.Addr
	Interface    string
	Port         uint16
	Source       netip.Addr
	ASN          uint32 // zero: any other than ours
	PasswordFile string
	Multihop     uint8
	BFD          *BFD
}

// BFD holds a peer's BFD timers.
type BFD struct {
	Interval   time.Duration
	Multiplier uint8
}

// Route says where announce = ["route"] puts its routes.
type Route struct {
	Table    uint32
	Protocol uint8
}

// Template is a file rendered from the cluster's state.
type Template struct {
	Name     string
	Source   string
	Target   string
	Validate Command
	Notify   Command
}
