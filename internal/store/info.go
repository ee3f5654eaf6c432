package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

const noSpace = "NOSPACE"

// A clusterInfo is what etcd last said about itself.
type clusterInfo struct {
	at      time.Time
	term    uint64
	version string
	leader  uint64
	alarms  []string
	members []*pb.Member
	refused time.Time // when a write last failed for lack of space
	denied  bool      // the last write of a key was not permitted
}

// refreshInfoIfDue asks about the cluster a little more than once in a ttl, and after each election.
func (r *router) refreshInfoIfDue(mc *memberConn) {
	r.mu.Lock()
	due := r.mayUse(mc) && (time.Since(r.info.at) >= 3*r.period() || mc.term > r.info.term)
	if due {
		r.info.at, r.info.term = time.Now(), mc.term
	}
	r.mu.Unlock()
	if !due {
		return
	}

	ctx, cancel := context.WithTimeout(mc.ctx, r.period())
	defer cancel()
	// Some versions keep Status for the root user; what is refused stays unknown.
	state, stateErr := pb.NewMaintenanceClient(mc).Status(ctx, &pb.StatusRequest{})
	list, listErr := pb.NewClusterClient(mc).MemberList(ctx, &pb.MemberListRequest{})

	r.updateInfo(func(s *clusterInfo) {
		if stateErr == nil {
			s.version, s.leader = state.Version, state.Leader
		}
		// Without a Status, a lack of space is forgotten until a write meets it again.
		if !isOutage(stateErr) && s.refused.Before(s.at) {
			s.alarms = alarmsIn(state.GetErrors())
		}
		if listErr == nil {
			s.members = list.Members
		}
	})
}

// noteFull raises the alarm that a write has run into, ahead of the next refresh.
func (r *router) noteFull() {
	r.updateInfo(func(s *clusterInfo) {
		if s.refused = time.Now(); !slices.Contains(s.alarms, noSpace) {
			s.alarms = append(slices.Clip(s.alarms), noSpace)
		}
	})
}

// notePermission remembers whether this user may write. A role that only reads passes every probe.
func (r *router) notePermission(request any, err error) {
	switch request.(type) {
	case *pb.PutRequest, *pb.DeleteRangeRequest, *pb.TxnRequest:
	default:
		return
	}
	denied := errors.Is(rpctypes.Error(err), rpctypes.ErrPermissionDenied)
	if err != nil && !denied {
		return
	}
	r.mu.Lock()
	before := r.info.denied
	r.info.denied = denied
	r.mu.Unlock()
	switch {
	case denied == before:
		return
	case denied:
		r.opts.Log.Warn("etcd refuses this node's writes", "why", noPermission)
	default:
		r.opts.Log.Info("etcd takes this node's writes again")
	}
	r.tellOwner()
}

func (r *router) updateInfo(amend func(*clusterInfo)) {
	r.mu.Lock()
	before := r.info.alarms
	amend(&r.info)
	after := r.info.alarms
	r.mu.Unlock()
	switch {
	case slices.Equal(before, after):
		return
	case len(after) > 0:
		r.opts.Log.Warn("etcd has raised an alarm", "alarms", after)
	default:
		r.opts.Log.Info("etcd has no alarm any more")
	}
	r.tellOwner()
}

// Full reports etcd's NOSPACE alarm, cheaply enough to ask at every step. Under
// it puts and grants fail, while reads, renewals and deletions work.
func (s *Store) Full() bool {
	s.router.mu.Lock()
	defer s.router.mu.Unlock()
	return slices.Contains(s.router.info.alarms, noSpace)
}

// alarmsIn picks the alarms out of a Status reply, where they read like
// "memberID:123 alarm:NOSPACE". Asking for them directly would be a raft write.
func alarmsIn(reports []string) []string {
	var alarms []string
	for _, report := range reports {
		if _, name, ok := strings.Cut(report, "alarm:"); ok {
			alarms = append(alarms, strings.TrimSpace(name))
		}
	}
	slices.Sort(alarms)
	return slices.Compact(alarms)
}
