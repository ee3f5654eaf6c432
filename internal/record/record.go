// Package record is what vipd keeps in etcd: the keys, the type of each record,
// and the one codec. docs/formats.md describes them.
package record

import (
	"encoding/json"
	"errors"
	"fmt"
)

// The keys, below the cluster's own prefix.
const (
	MemberPrefix    = "member/"
	CampaignPrefix  = "campaign/"
	SeatPrefix      = "seat/"
	FloorPrefix     = "term/"
	ClaimPrefix     = "claim/"
	ReportPrefix    = "node/"
	AmendmentPrefix = "amend/"
	DrainPrefix     = "drain/"
	RequestPrefix   = "move/"
	HistoryPrefix   = "history/"
	PeerKeyKey      = "key"
	VIPPrefix       = "vip/"
	BindingPrefix   = "binding/"
	ServerPrefix    = "server/"
)

const formatVersion = 1

// Update is a step in the history of some keys.
type Update struct {
	// Snapshot says that Entries are all the keys there are, and replace
	// whatever was known. Steps may have been skipped, and the history may be
	// another one: compare Cluster and Revision with the last ones seen.
	Snapshot bool
	Cluster  uint64 // etcd's cluster id
	Revision int64  // of the snapshot, or of the last entry
	Entries  []Entry
}

// Entry is one key's value or deletion.
type Entry struct {
	Key      string // without the prefix followed
	Value    []byte
	Created  int64 // revision; zero in a deletion
	Modified int64 // revision
	Lease    int64
	Deleted  bool
	Amended  Amended `json:",omitzero"` // by a Joiner
}

// Stored is what every record has: its format, and where etcd keeps it.
type Stored struct {
	V        int   `json:"v"`
	Created  int64 `json:"-"`
	Revision int64 `json:"-"` // zero where there is no record
	Lease    int64 `json:"-"`
	// Text is the value that was read, where the reader has kept it.
	Text string `json:"-"`
}

// Foreign reports a record that this release cannot read. Its other fields are empty.
func (s Stored) Foreign() bool { return s.V != formatVersion }

func (s *Stored) stored() *Stored { return s }

func (Stored) version() int { return formatVersion }

// Pointer is a pointer to a type of record.
type Pointer[T any] interface {
	*T
	stored() *Stored
	version() int
}

// Encode returns a record's value in the current format.
func Encode[T any, P Pointer[T]](r T) []byte {
	P(&r).stored().V = P(&r).version()
	data, err := json.Marshal(r)
	if err != nil {
		panic(fmt.Sprintf("encoding a %T: %v", r, err)) // only a time past the year 9999 can fail
	}
	return data
}

// Decode reads an entry over a record's defaults. With an error, the record is Foreign.
func Decode[T any, P Pointer[T]](e Entry, r T) (*T, error) {
	err, s := json.Unmarshal(e.Value, &r), P(&r).stored()
	if err != nil && s.V == 0 {
		err = errors.New("it is not a JSON object with a version")
	} else if s.V != P(&r).version() {
		err = fmt.Errorf("it has format version %d, and this vipd reads %d", s.V, formatVersion)
	}
	if err != nil {
		r = *new(T)
	}
	s.Created, s.Revision, s.Lease = e.Created, e.Modified, e.Lease
	return &r, err
}

// Read is Decode for a record that has no defaults, and counts even if it is Foreign.
func Read[T any, P Pointer[T]](e Entry) *T {
	r, _ := Decode[T, P](e, *new(T))
	return r
}
