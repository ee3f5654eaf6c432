package store

import (
	"context"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/vipd-project/vipd/internal/sys/wake"
)

const (
	// settle is how long things must have been calm before leadership is moved:
	// etcd drops writes during the move, and a VIP that is moving needs them.
	settle = 2 * time.Second
	// rest follows each move, so that nodes which disagree about the holders
	// pass the leadership round slowly.
	rest = 15 * time.Second
	// handOverTimeout bounds a move, and so the delay to a stop.
	handOverTimeout = time.Second
)

// AvoidLeading names the nodes that hold VIPs. The embedded etcd keeps its
// leadership off them while another member works, so that a holder's death does
// not also cost an election. It does not block, and does nothing in other modes.
func (s *Store) AvoidLeading(nodes []string) {
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	if !slices.Equal(nodes, s.avoid.Get()) {
		s.avoid.Set(nodes)
	}
}

// steerLeadership gives etcd's leadership away while this node is to be avoided,
// and once more when ctx ends. Only the leader acts, so nodes do not compete.
func (s *Store) steerLeadership(ctx context.Context) {
	for led := false; ; {
		var calm <-chan time.Time
		if slices.Contains(s.avoid.Get(), s.opts.Node) {
			calm = time.After(settle)
		} else {
			led = false
		}
		select {
		case <-s.avoid.Changed():
		case <-calm:
			leads := s.leads(ctx)
			if leads && led && s.handOver(ctx, false) {
				wake.Sleep(ctx, rest)
			}
			led = leads
		case <-ctx.Done():
			if last := context.WithoutCancel(ctx); s.leads(last) {
				s.handOver(last, true)
			}
			return
		}
	}
}

// leads reports whether this node's member is etcd's leader.
func (s *Store) leads(ctx context.Context) bool {
	own := s.ownConn()
	if own == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	state, err := pb.NewMaintenanceClient(own).Status(ctx, &pb.StatusRequest{})
	return err == nil && state.Leader == state.Header.MemberId
}

// handOver passes the leadership to a member that answers now, and reports
// whether it found one to try. Only a node that is stopping picks a holder.
func (s *Store) handOver(ctx context.Context, stopping bool) bool {
	own := s.ownConn()
	if own == nil {
		return false
	}
	conns, healthy, _ := s.router.usable()
	var free, holders []*memberConn
	for _, mc := range conns[:healthy] {
		switch {
		case mc.endpoint.local:
		case !slices.Contains(s.avoid.Get(), mc.endpoint.name):
			free = append(free, mc)
		case stopping:
			holders = append(holders, mc)
		}
	}
	why := "this node holds a VIP"
	if stopping {
		why = "stopping"
	}
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	for _, mc := range append(free, holders...) {
		// etcd takes no writes while it waits for the successor, so it must be alive.
		asking, cancel := context.WithTimeout(ctx, 2*maxLag)
		reply, err := probe(asking, mc)
		cancel()
		if err != nil {
			continue
		}
		if _, err := pb.NewMaintenanceClient(own).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: reply.Header.MemberId}); err != nil {
			s.opts.Log.Warn("could not hand etcd's leadership on", "to", mc.endpoint.name, "why", err)
		} else {
			s.opts.Log.Info("handed etcd's leadership on", "to", mc.endpoint.name, "why", why)
		}
		return true
	}
	return false
}
