package store

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/vipd-project/vipd/internal/sys/statefile"
)

// Two etcd clusters would each seat a holder for every VIP. So a node keeps to
// one, its home, and leaves it only when none of its endpoints is of that one
// any more. An endpoint that is out of reach counts as what it last was.

// A standing is how an endpoint relates to the home cluster.
type standing string

const (
	undecided standing = ""
	atHome    standing = "home"
	apart     standing = "apart"
)

// An identity is what an endpoint last answered as. The zero one has never answered.
type identity struct {
	Cluster  uint64   `json:"cluster,string"`
	Member   uint64   `json:"member,string"`
	Standing standing `json:"standing,omitempty"`
}

func (id identity) isHome() bool { return id.Standing == atHome }

// presume gives a standing to an endpoint that was one thing and now answers as
// another or the same, when no home endpoint is up to compare it with.
func presume(was, now identity, home []identity) standing {
	switch {
	case now.Cluster != home[0].Cluster:
		return apart
	case was.isHome():
		return atHome
	case was.Standing == apart && was.Cluster == now.Cluster && was.Member == now.Member:
		return apart
	case slices.ContainsFunc(home, func(h identity) bool { return h.Member == now.Member }):
		return apart // members that were started singly with the same flags have the same ids
	}
	return atHome
}

// A candidate is a cluster that a node with no home has found.
type candidate struct {
	live    bool // one of its endpoints answers now
	records bool // it has records of this vipd cluster
	// doubtful: an endpoint listed before it has never answered, and it has too few members to account for them all.
	doubtful bool
}

// chooseHome returns the index of the only candidate that the other nodes can be using, if there is one.
func chooseHome(found []candidate) (index int, ok bool) {
	if len(found) == 1 {
		return 0, found[0].live && (found[0].records || !found[0].doubtful)
	}
	possible := func(c candidate) bool { return c.records || !c.live }
	index = slices.IndexFunc(found, possible)
	return index, index >= 0 && found[index].live && !slices.ContainsFunc(found[index+1:], possible)
}

// identityFile keeps the identities across restarts, by endpoint. Empty means nowhere.
type identityFile string

type storedIdentities struct {
	V         int                 `json:"v"`
	Endpoints map[string]identity `json:"endpoints"`
}

const identityVersion = 1

func identityFileIn(stateDir string) identityFile {
	if stateDir == "" {
		return ""
	}
	return identityFile(filepath.Join(stateDir, "etcd-endpoints"))
}

// load returns nothing for a file that cannot be used, which makes this a first start.
func (f identityFile) load() map[string]identity {
	var stored storedIdentities
	if data, err := os.ReadFile(string(f)); err != nil || json.Unmarshal(data, &stored) != nil || stored.V != identityVersion {
		return nil
	}
	return stored.Endpoints
}

func (f identityFile) save(endpoints map[string]identity) error {
	data, err := json.Marshal(storedIdentities{identityVersion, endpoints})
	if err != nil || f == "" {
		return err
	}
	return statefile.Write(string(f), data)
}
