package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/store/embedded"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// ErrNotEmbedded is the answer to a change of members where vipd does not run them.
var ErrNotEmbedded = errors.New("there is no etcd.members here: vipd manages only the members of its embedded etcd")

// Member is one member of etcd.
type Member struct {
	Name    string // its id, in hexadecimal, if it has no name yet
	ID      uint64
	PeerURL string
	Started bool // it has joined; false between AddMember and its first start
	Working bool // it answers this node
	Leader  bool
	Learner bool // it has no vote
}

// Members lists etcd's members by name.
func (s *Store) Members(ctx context.Context) ([]Member, error) {
	// etcd 3.4 has no linearizable member list, so catch up first.
	seen, _, err := hedge(ctx, s.router, func(ctx context.Context, mc *memberConn) (clusterInfo, error) {
		if _, err := probe(ctx, mc); err != nil {
			return clusterInfo{}, err
		}
		state, _ := pb.NewMaintenanceClient(mc).Status(ctx, &pb.StatusRequest{}) // may be kept for root
		list, err := pb.NewClusterClient(mc).MemberList(ctx, &pb.MemberListRequest{})
		return clusterInfo{leader: state.GetLeader(), members: list.GetMembers()}, err
	})
	if err != nil {
		return nil, s.Explain(clientv3.ContextError(ctx, err))
	}
	s.router.updateInfo(func(last *clusterInfo) { last.members = seen.members })
	return s.describe(seen), nil
}

// RollCall is Members, with Working only for those that answer a read now. A
// connection to a host that has just lost power passes for healthy a while longer.
func (s *Store) RollCall(ctx context.Context) ([]Member, error) {
	const patience = time.Second
	members, err := s.Members(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conns, _, _ := s.router.usable()
	answered := make([]uint64, len(conns))
	var asking sync.WaitGroup
	for i, mc := range conns {
		asking.Go(func() {
			if reply, err := probe(ctx, mc); err == nil {
				answered[i] = reply.Header.MemberId
			}
		})
	}
	asking.Wait()
	for i := range members {
		members[i].Working = slices.Contains(answered, members[i].ID)
	}
	return members, nil
}

func (s *Store) describe(seen clusterInfo) []Member {
	conns, healthy, _ := s.router.usable()
	var members []Member
	for _, m := range seen.members {
		member := Member{Name: m.Name, ID: m.ID, Started: len(m.ClientURLs) > 0, Leader: m.ID == seen.leader, Learner: m.IsLearner}
		if len(m.PeerURLs) > 0 {
			member.PeerURL = m.PeerURLs[0]
		}
		for name, address := range s.roster.Get().Members {
			if !member.Started && embedded.PeerURL(address) == member.PeerURL {
				member.Name = name
			}
		}
		member.Name = cmp.Or(member.Name, strconv.FormatUint(m.ID, 16))
		member.Working = slices.ContainsFunc(conns[:healthy], func(mc *memberConn) bool { return mc.state().member == m.ID })
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

// ErrAwaited is AddMember's word that there is room for the node already.
var ErrAwaited = errors.New("it has been added, and has not started yet")

// AddMember makes room for a node in the embedded etcd. Its vipd then joins by
// itself. Without a valid address, the one in etcd.members is taken.
func (s *Store) AddMember(ctx context.Context, node string, address netip.AddrPort) error {
	if s.mode != ModeEmbedded {
		return ErrNotEmbedded
	}
	if address = cmp.Or(address, s.roster.Get().Members[node]); !address.IsValid() {
		return fmt.Errorf("%q is not in etcd.members: put it in the file first", node)
	}
	url := embedded.PeerURL(address)
	return s.changeMembers(ctx, func(members []Member, sent bool) (bool, error) {
		for _, m := range members {
			switch {
			case m.PeerURL == url && sent:
				return true, nil
			case m.PeerURL == url && !m.Started:
				return true, ErrAwaited
			case m.PeerURL == url || m.Name == node:
				return true, fmt.Errorf("%s is a member already; to replace it, first run: vipctl etcd remove %[1]s", m.Name)
			}
		}
		add := s.client.MemberAdd
		if voters(members) == 1 {
			// A second vote would stop etcd until its member ran. The leader gives it one once it has caught up.
			add = s.client.MemberAddAsLearner
		}
		_, err := add(ctx, []string{url})
		return false, err
	})
}

// RemoveMember takes a node, or a member given by its id, out of the embedded etcd.
func (s *Store) RemoveMember(ctx context.Context, node string) error {
	if s.mode != ModeEmbedded {
		return ErrNotEmbedded
	}
	return s.changeMembers(ctx, func(members []Member, sent bool) (bool, error) {
		i := slices.IndexFunc(members, func(m Member) bool { return m.Name == node || strconv.FormatUint(m.ID, 16) == node })
		switch {
		case i < 0 && sent:
			return true, nil
		case i < 0:
			return true, fmt.Errorf("%q is not a member of etcd; see: vipctl etcd list", node)
		case voters(members) <= 2 && !members[i].Learner:
			return true, fmt.Errorf("etcd has only %d members: add one before removing %s", voters(members), node)
		}
		_, err := s.client.MemberRemove(ctx, members[i].ID)
		return false, err
	})
}

func voters(members []Member) (n int) {
	for _, m := range members {
		if !m.Learner {
			n++
		}
	}
	return n
}

// changeMembers repeats step until the list shows that it is done. etcd refuses
// a change for 5 s after any member has reconnected, and a member that removes
// itself may not answer.
func (s *Store) changeMembers(ctx context.Context, step func(members []Member, sent bool) (done bool, err error)) error {
	var last error
	for sent := false; ; sent = true {
		members, err := s.Members(ctx)
		if err != nil {
			return cmp.Or(last, err)
		}
		done, err := step(members, sent)
		switch {
		case done:
			return err
		case errors.Is(err, rpctypes.ErrUnhealthy), errors.Is(err, rpctypes.ErrMemberNotEnoughStarted):
			last = errors.New("etcd refuses the change, which would leave it without a quorum: remove a dead member first, or bring it back")
		case errors.Is(err, rpctypes.ErrTooManyLearners):
			last = errors.New("the member that was added last has yet to join: start its vipd, or remove it")
		case ctx.Err() == nil:
			last = err
		}
		if err != nil {
			wake.Sleep(ctx, redialPause)
		}
	}
}

// compareMembers warns where etcd's members are not those in the file.
func (s *Store) compareMembers(seen clusterInfo) (warnings warningList) {
	members := s.describe(seen)
	for _, m := range members {
		if address, ok := s.roster.Get().Members[m.Name]; !ok || embedded.PeerURL(address) != m.PeerURL {
			warnings.add(diag.EtcdMembersDiffer, "if it is meant to be one, put it in the file and run vipctl reload; if not, run: vipctl etcd remove "+m.Name,
				"etcd has the member %s at %s, which etcd.members has not", m.Name, m.PeerURL)
		}
	}
	for name := range s.roster.Get().Members {
		if !slices.ContainsFunc(members, func(m Member) bool { return m.Name == name }) {
			warnings.add(diag.EtcdMembersDiffer, "if it is gone for good, take it out of the file and run vipctl reload; if not, run: vipctl etcd add "+name,
				"%s is in etcd.members, but is not a member of etcd", name)
		}
	}
	return warnings
}
