// Package api holds what vipd and vipctl say to each other: the status, the
// requests and results of each command, and the client of the control socket.
// The JSON is read by users' scripts, so it changes only by addition.
package api

import (
	"net/netip"
	"time"

	"github.com/vipd-project/vipd/internal/diag"
)

// Schema is the version of the status JSON.
const Schema = 1

// Status is the whole cluster as one node sees it. Lists are sorted by name.
// Nothing changes a Status once it has been handed out.
type Status struct {
	Schema  int       `json:"schema"`
	Cluster string    `json:"cluster"`
	Node    string    `json:"node"`
	Version string    `json:"version"`
	Time    time.Time `json:"time"` // when it was taken; ages count from here
	Started time.Time `json:"started,omitzero"`
	Joining string    `json:"joining,omitempty"` // what this node lacks before the others can count on it

	Etcd     Etcd               `json:"etcd"`
	VIPs     List[VIP]          `json:"vips"`
	Nodes    List[Node]         `json:"nodes"`
	Checks   List[Check]        `json:"checks"`
	Services List[Service]      `json:"services"`
	BGP      List[BGPPeer]      `json:"bgp"`
	Warnings List[diag.Warning] `json:"warnings"`
	Counters Counters           `json:"counters"`
}

// FindVIP returns the VIP with that name.
func (s *Status) FindVIP(name string) (VIP, bool) {
	for _, v := range s.VIPs {
		if v.Name == name {
			return v, true
		}
	}
	return VIP{}, false
}

// EtcdMode is where etcd runs.
type EtcdMode string

// The places where etcd runs.
const (
	EtcdExternal   EtcdMode = "external"
	EtcdEmbedded   EtcdMode = "embedded"
	EtcdStandalone EtcdMode = "standalone"
)

// Etcd is how this node finds etcd.
type Etcd struct {
	Reachable bool     `json:"reachable"`
	Mode      EtcdMode `json:"mode"`
	MembersUp int      `json:"members_up"`
	Members   int      `json:"members"` // zero: not known
	// LastContact is when the knowledge of other nodes was last known to be
	// current. It is zero until etcd has been reached.
	LastContact time.Time `json:"last_contact,omitzero"`
	Latency     Duration  `json:"latency_seconds"` // of a linearizable read, smoothed
	Error       string    `json:"error,omitempty"`
}

// State is what one node is to a VIP.
type State string

// The states of a node towards a VIP.
const (
	Holding State = "holding"
	Standby State = "standby"
	Waiting State = "waiting" // the holder, and not answering yet
	Unfit   State = "unfit"
)

// VIP is one group of addresses.
type VIP struct {
	Name      string           `json:"name"`
	Addresses List[netip.Addr] `json:"addresses"`
	// Missing are this node's addresses for the VIP that its holder does not have.
	Missing  []netip.Addr `json:"missing,omitempty"`
	Announce List[string] `json:"announce"`
	Anycast  bool         `json:"anycast"` // no holder: every fit candidate announces
	Runtime  bool         `json:"runtime"` // made by vipctl vip add
	// HooksOnly says that it has no address by design, as far as this node's file tells.
	HooksOnly bool `json:"hooks_only,omitempty"`

	Served    bool         `json:"served"`          // some node answers, as far as this one knows
	Outage    diag.Reason  `json:"outage,omitzero"` // why it is not, although it has a holder
	Holder    string       `json:"holder"`          // empty: none
	Term      uint64       `json:"term"`
	Since     time.Time    `json:"since,omitzero"`
	Cause     string       `json:"cause,omitempty"`      // why it last moved, as in Event
	CauseText string       `json:"cause_text,omitempty"` // the same as a clause
	From      string       `json:"from,omitempty"`       // the node that it left then
	Witnesses List[string] `json:"witnesses"`
	Standby   string       `json:"standby"` // who would be next; empty: nobody
	// Referee and Guarantee are set only if it has a referee.
	Referee   string    `json:"referee,omitempty"`
	Guarantee Guarantee `json:"guarantee,omitempty"`
	// Lingering are its earlier holders that let connections finish.
	Lingering []Lingering `json:"lingering,omitempty"`

	State      State    `json:"state"`               // this node's
	Reason     string   `json:"reason"`              // why this node is in that state
	QuorumLeft Duration `json:"quorum_left_seconds"` // on the holder only

	Candidates List[Candidate] `json:"candidates"` // every known node, the holder too
}

// Guarantee is what keeps a VIP to one holder.
type Guarantee string

// The guarantees.
const (
	ByQuorum  Guarantee = "quorum"  // there are never two
	ByReferee Guarantee = "referee" // there are two only if both reach the referee and not each other
)

// Lingering is a node that has given a VIP up, and lets its connections finish.
type Lingering struct {
	Node        string   `json:"node"`
	Connections int      `json:"connections"`
	Linger      Duration `json:"linger_seconds"` // the longest that it does so, in all
}

// Candidate says whether a node could hold a VIP.
type Candidate struct {
	Node string `json:"node"`
	Fit  bool   `json:"fit"`
	// Reason is what keeps the node from the VIP or, for the holder, why it
	// holds. It may be zero for a fit node.
	Reason diag.Reason `json:"reason,omitzero"`
}

// Node is one member of the cluster, alive or not.
type Node struct {
	Name        string         `json:"name"`
	Alive       bool           `json:"alive"`
	Drained     bool           `json:"drained"`
	Version     string         `json:"version,omitempty"`
	PeerAddress netip.AddrPort `json:"peer_address,omitzero"`
	LastSeen    time.Time      `json:"last_seen,omitzero"`
	VIPs        List[string]   `json:"vips"`                          // those it holds
	BeatLatency Duration       `json:"beat_latency_seconds,omitzero"` // round trip from here; zero: no beats
	// Config is a digest of each part of the node's configuration that nodes
	// should agree on, by the part's name, such as "vip.web" or "failover".
	Config map[string]string `json:"config,omitempty"`
}

// Check is one of this node's health checks.
type Check struct {
	Name    string    `json:"name"`
	Kind    string    `json:"kind"`
	Passing bool      `json:"passing"`
	Since   time.Time `json:"since,omitzero"`
	Reason  string    `json:"reason,omitempty"`
}

// Service is a balanced service. Health and traffic are this node's own view.
type Service struct {
	Name     string       `json:"name"`
	VIP      string       `json:"vip,omitempty"`
	Listens  List[string] `json:"listens"` // "192.0.2.100:443" or "fwmark 1"
	Protocol string       `json:"protocol"`
	Active   bool         `json:"active"`  // this node balances it now
	Healthy  bool         `json:"healthy"` // at least min_healthy servers are up
	Servers  List[Server] `json:"servers"`
}

// Origin is where a real server was declared.
type Origin string

// The origins of a real server.
const (
	FromFile    Origin = "file"
	FromRuntime Origin = "runtime" // vipctl server add
	FromLease   Origin = "lease"   // it registered itself
	FromNode    Origin = "node"    // node_port
)

// Server is a real server. Weight, health and drain are separate facts.
type Server struct {
	Address string    `json:"address"` // IP:port, or IP where it takes the service's ports
	Healthy bool      `json:"healthy"`
	Reason  string    `json:"reason,omitempty"`
	Since   time.Time `json:"since,omitzero"` // of the last change of health
	Weight  uint32    `json:"weight"`         // as configured
	Drained bool      `json:"drained"`
	Leaving bool      `json:"leaving"` // removed, and kept until its connections end
	Backup  bool      `json:"backup"`
	Origin  Origin    `json:"origin,omitempty"`

	Connections uint64  `json:"connections"` // active now
	Traffic     Traffic `json:"traffic"`
}

// Traffic is what the kernel has counted since it was given a server.
type Traffic struct {
	Connections uint64 `json:"connections"`
	PacketsIn   uint64 `json:"packets_in"`
	PacketsOut  uint64 `json:"packets_out"`
	BytesIn     uint64 `json:"bytes_in"`
	BytesOut    uint64 `json:"bytes_out"`
}

// BGPPeer is this node's session with a router.
type BGPPeer struct {
	Name        string    `json:"name"`
	Address     string    `json:"address"` // or the link, if unnumbered
	Established bool      `json:"established"`
	State       string    `json:"state"`
	Since       time.Time `json:"since,omitzero"`
	BFD         string    `json:"bfd,omitempty"` // the BFD session's state; empty: off
	LastError   string    `json:"last_error,omitempty"`
}

// Counters count what has happened since the daemon started.
type Counters struct {
	Moves           Counts `json:"moves"`            // VIPs that came to this node, by cause
	RejectedPackets Counts `json:"rejected_packets"` // on the peer port, by reason
	DroppedLogLines uint64 `json:"dropped_log_lines"`
}

// CauseVacant is the Cause of an Event in which a node took a VIP that nobody held.
const CauseVacant = "vacant"

// Event is one change of holder.
type Event struct {
	Time   time.Time `json:"time"`
	VIP    string    `json:"vip"`
	From   string    `json:"from"`  // empty: nobody held it
	To     string    `json:"to"`    // empty: nobody took it
	Cause  string    `json:"cause"` // stable, such as "holder-silent"
	Detail string    `json:"detail,omitempty"`
	Term   uint64    `json:"term"`
}
