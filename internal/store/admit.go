package store

import (
	"context"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/sys/wake"
)

// compareTimeout bounds how long a member that has just died keeps another from being used.
const compareTimeout = 500 * time.Millisecond

// Why a connection that works is not used.
const (
	refusedApart    = "it belongs to another etcd cluster than the one that this node has been using"
	refusedMixed    = "another endpoint belongs to another etcd cluster, and nothing shows which of the two the other nodes use"
	refusedDoubtful = "it has no record of this cluster and fewer members than there are endpoints, so one that has never answered may belong to another etcd cluster"
)

// The gatekeeper lets the router use those connections to an external etcd that
// lead to the home cluster. identity.go has the rules.
type gatekeeper struct {
	router *router
	file   identityFile
	news   wake.Signal

	// These are run's own.
	known, saved map[string]identity // by endpoint
	differ       map[[2]*memberConn]bool
}

// A sighting is a connection that works.
type sighting struct {
	*memberConn
	id       identity
	admitted bool
}

func newGatekeeper(r *router) *gatekeeper {
	g := &gatekeeper{
		router: r, file: identityFileIn(r.opts.StateDir), news: wake.NewSignal(),
		known: map[string]identity{}, differ: map[[2]*memberConn]bool{},
	}
	g.saved = g.file.load()
	for _, e := range r.endpoints {
		if id, ok := g.saved[e.name]; ok {
			g.known[e.name] = id
		}
	}
	return g
}

func (g *gatekeeper) run(ctx context.Context) {
	for again := (<-chan time.Time)(nil); g.news.Wait(ctx, again); {
		maps.DeleteFunc(g.differ, func(pair [2]*memberConn, _ bool) bool { return isDead(pair[0]) || isDead(pair[1]) })
		seen, tried := g.look()
		for i := range seen {
			if !seen[i].admitted {
				g.judge(ctx, seen, &seen[i])
			}
		}
		if len(g.home()) == 0 && len(seen) > 0 && tried {
			g.findHome(ctx, seen)
		}
		if again = nil; slices.ContainsFunc(seen, func(s sighting) bool { return !s.admitted }) {
			again = time.After(min(g.router.period(), refusedPause))
		}
	}
}

// look returns the connections that work, and whether every endpoint has had its chance to.
func (g *gatekeeper) look() (seen []sighting, tried bool) {
	g.router.mu.Lock()
	defer g.router.mu.Unlock()
	tried = true
	for _, e := range g.router.endpoints {
		if mc := e.conn; mc != nil && mc.healthy {
			seen = append(seen, sighting{mc, identity{Cluster: mc.cluster, Member: mc.member}, mc.admitted})
		} else if e.problem == "" {
			tried = false
		}
	}
	return seen, tried
}

func (g *gatekeeper) home() []identity {
	return slices.DeleteFunc(slices.Collect(maps.Values(g.known)), func(id identity) bool { return !id.isHome() })
}

// judge decides whether s leads to the home cluster, if there is one.
func (g *gatekeeper) judge(ctx context.Context, seen []sighting, s *sighting) {
	home := g.home()
	if len(home) == 0 {
		return
	}
	verdict := presume(g.known[s.endpoint.name], s.id, home)
	if i := slices.IndexFunc(seen, func(s sighting) bool { return s.admitted }); i >= 0 {
		switch same, err := g.same(ctx, seen[i], *s); {
		case same:
			verdict = atHome
		case err == nil:
			verdict = apart
		}
	}
	g.decide(s, verdict, refusedApart)
}

// findHome sorts the endpoints into clusters, and makes one of them home if it can.
func (g *gatekeeper) findHome(ctx context.Context, seen []sighting) {
	var firsts []sighting // of each cluster
	clusterOf := make([]int, len(seen))
	for i, s := range seen {
		var unsure bool
		clusterOf[i] = slices.IndexFunc(firsts, func(first sighting) bool {
			same, err := g.same(ctx, first, s)
			unsure = unsure || err != nil && first.id.Member == s.id.Member
			return same || err != nil
		})
		if unsure {
			return
		}
		if clusterOf[i] < 0 {
			clusterOf[i], firsts = len(firsts), append(firsts, s)
		}
	}
	found, err := g.survey(ctx, firsts, seen)
	if err != nil {
		return
	}
	chosen, ok := chooseHome(found)
	for i := range seen {
		switch {
		case !ok && len(found) == 1:
			g.decide(&seen[i], undecided, refusedDoubtful)
		case !ok:
			g.decide(&seen[i], undecided, refusedMixed)
		case clusterOf[i] == chosen:
			g.decide(&seen[i], atHome, "")
		default:
			g.decide(&seen[i], apart, refusedApart)
		}
	}
}

// survey describes the cluster behind each of firsts, and then those last seen behind endpoints that are away.
func (g *gatekeeper) survey(ctx context.Context, firsts, seen []sighting) ([]candidate, error) {
	found := slices.Repeat([]candidate{{live: true}}, len(firsts))
	silentAhead := false
	for i, e := range g.router.endpoints {
		id, known := g.known[e.name]
		switch {
		case slices.ContainsFunc(seen, func(s sighting) bool { return s.endpoint == e }):
		case !known:
			silentAhead = silentAhead || i < slices.Index(g.router.endpoints, seen[0].endpoint)
		case !slices.ContainsFunc(seen, func(s sighting) bool { return s.id.Cluster == id.Cluster }),
			slices.ContainsFunc(seen, func(s sighting) bool { return s.id.Member == id.Member }):
			found = append(found, candidate{})
		}
	}
	if len(found) == 1 && !silentAhead {
		return found, nil
	}
	ctx, cancel := context.WithTimeout(ctx, g.router.period())
	defer cancel()
	prefix := g.router.probeKey
	for i, s := range firsts {
		records, err := pb.NewKVClient(s).Range(ctx, &pb.RangeRequest{Key: prefix, RangeEnd: []byte(clientv3.GetPrefixRangeEnd(string(prefix))), CountOnly: true})
		if err != nil {
			return nil, err
		}
		list, err := pb.NewClusterClient(s).MemberList(ctx, &pb.MemberListRequest{})
		if isOutage(err) {
			return nil, err
		}
		found[i].records, found[i].doubtful = records.Count > 0, silentAhead && err == nil && len(list.Members) < len(g.router.endpoints)
	}
	return found, nil
}

// same reports whether two connections lead to one cluster. Equal ids do not show
// that: they come from the members' flags, and a forced new cluster keeps them. So a
// lease is granted through one and revoked through the other, which changes no revision.
func (g *gatekeeper) same(ctx context.Context, a, b sighting) (bool, error) {
	pair := [2]*memberConn{a.memberConn, b.memberConn}
	if a.id.Cluster != b.id.Cluster || g.differ[pair] {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, compareTimeout)
	defer cancel()
	const outlastsTheTest = 10 // seconds
	id := rand.Int64N(math.MaxInt64) + 1
	if _, err := pb.NewLeaseClient(a).LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: id, TTL: outlastsTheTest}); err != nil {
		return false, err
	}
	_, err := pb.NewLeaseClient(b).LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: id})
	if errors.Is(rpctypes.Error(err), rpctypes.ErrLeaseNotFound) {
		g.differ[pair] = true
		return false, nil
	}
	return err == nil, err
}

// decide records a verdict before it acts on it, so that a restart cannot forget a home that was used.
func (g *gatekeeper) decide(s *sighting, verdict standing, refusal string) {
	r, e := g.router, s.endpoint
	g.known[e.name], s.admitted = identity{s.id.Cluster, s.id.Member, verdict}, verdict == atHome
	if !maps.Equal(g.known, g.saved) {
		g.saved = maps.Clone(g.known)
		if err := g.file.save(g.saved); err != nil {
			r.opts.Log.Warn("cannot record which etcd cluster this node uses", "err", err)
		}
	}
	if s.admitted {
		refusal = ""
	} else if verdict == apart && len(g.home()) == 0 {
		return // it was home's last endpoint, and findHome has the word
	}

	r.mu.Lock()
	was := e.refusal
	e.refusal = refusal
	if s.admitted && s.cluster == s.id.Cluster {
		s.memberConn.admitted = true
		r.announce()
	}
	r.mu.Unlock()
	switch {
	case refusal == was:
	case s.admitted:
		r.opts.Log.Info("etcd endpoint is used again", "endpoint", e.name)
	default:
		r.opts.Log.Warn("etcd endpoint is not used", "endpoint", e.name, "why", refusal)
	}
	if s.admitted || refusal != was {
		r.tellOwner()
	}
}
