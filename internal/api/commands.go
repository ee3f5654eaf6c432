package api

import (
	"errors"
	"net/netip"

	"github.com/vipd-project/vipd/internal/diag"
)

// None is the request or result of a command that needs none.
type None struct{}

// Done is the part of a result that says whether the command has changed anything.
type Done struct {
	Changed bool `json:"changed"`
}

// ErrUnchanged is how a command whose result is just Done says that all was as asked already.
var ErrUnchanged = errors.New("there was nothing to do")

// Failure is what vipctl --json prints, as "error", when it has no result.
type Failure struct {
	Code    FailureCode `json:"code"`
	Message string      `json:"message"`
}

// FailureCode names an exit status.
type FailureCode string

// The codes.
const (
	Failed      FailureCode = "failed"
	WrongUsage  FailureCode = "usage"
	Unreachable FailureCode = "unreachable"
)

// HistoryRequest asks for recent moves.
type HistoryRequest struct {
	VIP string `json:"vip,omitempty"` // empty: all
}

// History is recent moves, oldest first.
type History struct {
	Events List[Event] `json:"events"`
}

// MoveRequest asks for a VIP to be handed over.
type MoveRequest struct {
	VIP  string `json:"vip"`
	Node string `json:"node,omitempty"` // empty: its standby
}

// TakeoverRequest asks this node to take a VIP whose holder and witnesses are
// known to be dead.
type TakeoverRequest struct {
	VIP string `json:"vip"`
}

// Move is a finished move. From equals To if the VIP was there already.
type Move struct {
	VIP  string `json:"vip"`
	From string `json:"from"`
	To   string `json:"to"` // empty: nobody holds it now
	// Outage says why clients get no answer from To, which only a forced drain allows.
	Outage string `json:"outage,omitempty"`
}

// Moved is the result of a command that moves one VIP.
type Moved struct {
	Done
	Move
}

// Moves is the result of a command that may move several VIPs.
type Moves struct {
	Done
	Node  string     `json:"node,omitempty"` // the node drained or resumed
	Moves List[Move] `json:"moves"`
}

// NodeRequest names a node.
type NodeRequest struct {
	Node string `json:"node,omitempty"` // for resume and can-stop, empty: this node
}

// DrainRequest asks for a node to be taken out of service.
type DrainRequest struct {
	Node  string `json:"node,omitempty"`  // empty: this node
	Force bool   `json:"force,omitempty"` // even if a VIP is left with no fit node
}

// Forgotten is what forgetting a node gave back.
type Forgotten struct {
	Done
	Node      string           `json:"node"`
	Reclaimed List[netip.Addr] `json:"reclaimed"` // pool addresses
}

// ReloadRequest asks this node to read its file again.
type ReloadRequest struct {
	DryRun bool `json:"dry_run,omitempty"`
	Force  bool `json:"force,omitempty"` // even if its checks cost a VIP
}

// Reloaded is the difference between the file and what was running.
type Reloaded struct {
	Done
	Applied bool         `json:"applied"`
	Changes List[Change] `json:"changes"`
	Trial
}

// ChangeKind is what happened to a part of the configuration.
type ChangeKind string

// The kinds of change.
const (
	Added   ChangeKind = "added"
	Removed ChangeKind = "removed"
	Changed ChangeKind = "changed"
)

// Change is one difference in the configuration.
type Change struct {
	Key          string     `json:"key"` // such as "vip.web" or "failover"
	Kind         ChangeKind `json:"kind"`
	Detail       string     `json:"detail,omitempty"` // such as "500ms to 300ms"
	NeedsRestart bool       `json:"needs_restart"`    // the old value stays until then
}

// Diagnosis is what vipctl doctor found.
type Diagnosis struct {
	Findings List[diag.Warning] `json:"findings"`
	Advice   List[diag.Warning] `json:"advice"` // may well be meant, so it fails nothing
}

// EtcdMembers are the members of etcd.
type EtcdMembers struct {
	Members List[EtcdMember] `json:"members"`
}

// EtcdMember is one member of etcd.
type EtcdMember struct {
	Name    string `json:"name"`
	ID      string `json:"id"` // hexadecimal, as etcdctl shows it
	Address string `json:"address"`
	Started bool   `json:"started"` // false: added, and yet to join
	Up      bool   `json:"up"`
	Leader  bool   `json:"leader"`
	Learner bool   `json:"learner"`
}

// ServerRequest names a real server of a service.
type ServerRequest struct {
	Service  string         `json:"service"`
	Address  netip.AddrPort `json:"address"`             // port zero: the service's
	IfExists bool           `json:"if_exists,omitempty"` // removing one that is not there succeeds
}

// AddServerRequest adds a real server at run time, or changes one so added.
type AddServerRequest struct {
	ServerRequest
	Weight         uint32 `json:"weight"`
	Backup         bool   `json:"backup,omitempty"`
	MaxConnections uint32 `json:"max_connections,omitempty"`
}

// VIPRequest names a VIP.
type VIPRequest struct {
	VIP      string `json:"vip"`
	IfExists bool   `json:"if_exists,omitempty"` // removing one that is not there succeeds
}

// AddVIPRequest makes a VIP at run time, from Addresses or from Pool. Its other
// fields mean what the file's keys do. It has no hooks and no "exec", because
// whoever can write to etcd must not thereby run commands on every node.
type AddVIPRequest struct {
	Name      string         `json:"name"`
	Addresses []netip.Prefix `json:"addresses,omitempty"` // host bits are kept
	Pool      string         `json:"pool,omitempty"`
	Interface string         `json:"interface,omitempty"`
	IfMissing bool           `json:"if_missing,omitempty"` // adding just the same VIP again succeeds

	Announce    []string `json:"announce"` // nil: the default; empty: none
	Anycast     bool     `json:"anycast,omitempty"`
	Communities []string `json:"communities,omitempty"` // "65000:100" or "65000:1:2"
	LocalPref   uint32   `json:"local_pref,omitempty"`
	Prepend     int      `json:"prepend,omitempty"`

	Nodes         []string       `json:"nodes,omitempty"`
	Prefer        []string       `json:"prefer,omitempty"`
	PreemptAfter  *Duration      `json:"preempt_after_seconds,omitempty"` // nil: never
	Avoid         []string       `json:"avoid,omitempty"`
	Require       []string       `json:"require,omitempty"`
	Want          []string       `json:"want,omitempty"`
	OnConflict    string         `json:"on_conflict,omitempty"`    // "wait", "take" or "yield"
	WithoutQuorum string         `json:"without_quorum,omitempty"` // "release" or "keep"
	SNATSources   []netip.Prefix `json:"snat_sources,omitempty"`
}

// AddedVIP is a VIP made at run time.
type AddedVIP struct {
	Done
	Name      string           `json:"name"`
	Addresses List[netip.Addr] `json:"addresses"`
}

// Pools are the address pools.
type Pools struct {
	Pools List[Pool] `json:"pools"`
}

// Pool is a stock of addresses and its use.
type Pool struct {
	Name   string          `json:"name"`
	Ranges List[string]    `json:"ranges"`
	Size   uint64          `json:"size"` // stops at the largest uint64
	Claims List[PoolClaim] `json:"claims"`
}

// PoolClaim is a pool's address in use.
type PoolClaim struct {
	Address netip.Addr `json:"address"`
	VIP     string     `json:"vip"`
}
