package embedded

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

var (
	errRemoved  = errors.New("it was removed from the cluster")
	errReplaced = errors.New("its cluster was replaced by a recovery")
)

// A failure ends a member for good: it does not start again from the same data.
type failure struct {
	id    uint64 // zero: unknown
	cause error
}

func (f *failure) Error() string { return f.cause.Error() }

// how is a way of starting.
type how string

const (
	resume how = "from its own data"
	found  how = "as a new cluster"
	join   how = "by joining the others"
)

// A plan is a way to start, or a reason to wait.
type plan struct {
	how        how
	token      string        // found: that of the member which went first; empty for that one
	memberList []memberEntry // join: the cluster's members
	wait       string
	forming    bool // wait: for all that it knows, there has never been a cluster
}

func waitFor(format string, args ...any) plan { return plan{wait: fmt.Sprintf(format, args...)} }

// A situation is what a member that is not running knows about itself.
type situation struct {
	name     string
	dir      string
	members  map[string]netip.AddrPort
	data     bool
	database bool // even without data
	failed   *failure
}

// decide says how to start, given what the other members report.
//
// An empty directory looks the same on a new host and after a lost disk. Two
// rules keep that safe. A cluster is founded only when every member says that it
// has no data, so there is never a second one. And a member joins only in a
// place that nobody has run in, because raft counts on it to remember its votes.
func (s situation) decide(reports map[string]report) plan {
	switch {
	case s.data && s.failed == nil:
		return plan{how: resume}
	case len(s.members) == 0 && s.data:
		return waitFor(`%v; mend that and restart vipd, or run "vipctl etcd recover --force", or delete %s to start afresh, without what was added at run time`, s.failed, s.dir)
	case len(s.members) == 0 && s.database:
		return waitFor(`its log is missing; run "vipctl etcd recover --force", or delete %s to start afresh, without what was added at run time`, s.dir)
	case len(s.members) == 0:
		return plan{how: found}
	}

	replace := fmt.Sprintf(`on a working node run "vipctl etcd remove %s", then "vipctl etcd add %[1]s"`, s.name)
	memberList, known := bestMemberList(reports, PeerURL(s.members[s.name]))
	if len(memberList) == 2 { // the other is no majority, and can remove nobody
		replace = fmt.Sprintf(`on the other member run "vipctl etcd recover --force", then "vipctl etcd add %s"`, s.name)
	}
	i := slices.IndexFunc(memberList, func(m memberEntry) bool { return m.PeerURL == PeerURL(s.members[s.name]) })
	switch {
	case i >= 0 && !memberList[i].Started && (!s.data || memberList[i].ID != s.failed.id):
		// Joining needs a quorum, which a new cluster has only once a second
		// member has founded it too.
		for _, r := range reports {
			if r.Token != "" && s.isFounding(memberList, r.Token) {
				return plan{how: found, token: r.Token}
			}
		}
		return plan{how: join, memberList: memberList}
	case known && i < 0:
		return waitFor(`it is not a member of the cluster; on a working node run "vipctl etcd add %s"`, s.name)
	case s.data && errors.Is(s.failed.cause, errRemoved):
		return waitFor(`%v; on a working node run "vipctl etcd add %s"`, s.failed, s.name)
	case s.data:
		return waitFor("%v; mend that and restart vipd, or, to start it afresh, %s", s.failed, replace)
	case known:
		return waitFor("it has lost its data (%s is empty, but the cluster knows this member); %s", s.dir, replace)
	}
	p := s.decideFounding(reports)
	p.forming = true
	return p
}

// isFounding reports whether a list of members is just the one that founding with this
// node's file and a token gives.
func (s situation) isFounding(memberList []memberEntry, token string) bool {
	for _, address := range s.members {
		urls, err := types.NewURLs([]string{PeerURL(address)})
		if err != nil {
			return false
		}
		id := uint64(membership.NewMember("", urls, token, nil).ID)
		if !slices.ContainsFunc(memberList, func(m memberEntry) bool { return m.ID == id }) {
			return false
		}
	}
	return len(memberList) == len(s.members)
}

func (s situation) decideFounding(reports map[string]report) plan {
	names := slices.Sorted(maps.Keys(s.members))
	var silent []string
	for _, name := range names {
		switch r := reports[name]; {
		case name == s.name:
		case isOtherSecret(r.err):
			return waitFor("%s has another secret: etcd.secret_file must be the same on every node", name)
		case r.err != nil:
			silent = append(silent, name)
		case r.Data:
			return waitFor("waiting for the member on %s, which has data, to run", name)
		case !maps.Equal(r.Members, s.members):
			return waitFor("%s has other etcd.members in its file", name)
		}
	}
	switch {
	case len(silent) > 0:
		return waitFor("it has no data yet, and waits for %s: a new cluster forms only once every member is up", strings.Join(silent, " and "))
	case names[0] != s.name:
		return waitFor("waiting for %s to found the cluster", names[0])
	}
	return plan{how: found}
}

// bestMemberList picks the list of members to go by. One from a member that has a
// leader beats one that may be old; among equals, one that has seen us run wins.
func bestMemberList(reports map[string]report, ownURL string) (memberList []memberEntry, known bool) {
	best := 0
	for _, name := range slices.Sorted(maps.Keys(reports)) {
		r := reports[name]
		if len(r.MemberList) == 0 {
			continue
		}
		rank := 1
		if slices.ContainsFunc(r.MemberList, func(m memberEntry) bool { return m.PeerURL == ownURL && m.Started }) {
			rank++
		}
		if r.HasLeader {
			rank += 2
		}
		if rank > best {
			best, memberList = rank, r.MemberList
		}
	}
	return memberList, best > 0
}
