package store

import (
	"context"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/vipd-project/vipd/internal/sys/wake"
)

const maxSymptoms = 8

var errStopped error = rpcError{codes.Aborted, "vipd is stopping"}

// The router stands where etcd's client expects a gRPC connection, and chooses
// the connections for each call.
type router struct {
	opts     Options
	probeKey []byte
	gate     *gatekeeper               // external etcd only
	replaced func(cluster uint64) bool // embedded etcd only: a recovery has ended that cluster
	stopped  chan struct{}
	relisted wake.Signal // endpoints has changed

	mu        sync.Mutex
	endpoints []*endpoint // replaced whole, and with an external etcd never
	preferred *memberConn
	changed   chan struct{} // closed and replaced when usable's answer changes
	info      clusterInfo
}

func newRouter(opts Options, probeKey string) *router {
	return &router{opts: opts, probeKey: []byte(probeKey), stopped: make(chan struct{}), relisted: wake.NewSignal(), changed: make(chan struct{})}
}

// Invoke implements grpc.ClientConnInterface.
func (r *router) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	if isRead(request) {
		return r.read(ctx, method, request, reply)
	}
	return r.write(ctx, method, request, reply)
}

// NewStream implements grpc.ClientConnInterface. The stream breaks if its
// member dies or loses its quorum, and etcd's watcher then resumes on another.
func (r *router) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	mc, err := r.pick(ctx)
	if err != nil {
		return nil, err
	}
	s, err := mc.NewStream(clientv3.WithRequireLeader(ctx), desc, method)
	if err != nil && ctx.Err() == nil {
		return nil, mc.unavailable(mc.endpoint.explain(err))
	}
	return s, err
}

// usable returns the connections worth asking, best first, of which the first healthy
// are in good health, and a channel that closes when that changes.
func (r *router) usable() (conns []*memberConn, healthy int, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.endpoints {
		switch mc := e.conn; {
		case mc == nil || mc.answered.IsZero() || !r.mayUse(mc):
		case !mc.healthy:
			conns = append(conns, mc)
		case mc == r.preferred:
			conns = slices.Insert(conns, 0, mc)
			healthy++
		default:
			conns = slices.Insert(conns, healthy, mc)
			healthy++
		}
	}
	return conns, healthy, r.changed
}

// mayUse reports whether mc leads to the etcd cluster in use. Embedded members form
// only one at a time, so there it is that of the first which works and has not been replaced.
func (r *router) mayUse(mc *memberConn) bool {
	if r.gate != nil {
		return mc.admitted
	}
	current := func(mc *memberConn) bool { return r.replaced == nil || !r.replaced(mc.cluster) }
	first := slices.IndexFunc(r.endpoints, func(e *endpoint) bool { return e.conn != nil && e.conn.healthy && current(e.conn) })
	return current(mc) && (first < 0 || r.endpoints[first].conn.cluster == mc.cluster)
}

// pick waits for a healthy connection and returns the best.
func (r *router) pick(ctx context.Context) (*memberConn, error) {
	for {
		conns, healthy, changed := r.usable()
		if healthy > 0 {
			return conns[0], nil
		}
		select {
		case <-changed:
		case <-r.stopped:
			return nil, errStopped
		case <-ctx.Done():
			return nil, ended(ctx)
		}
	}
}

func (r *router) prefer(mc *memberConn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.preferred = mc
}

// heard takes in the header of a reply.
func (r *router) heard(mc *memberConn, h *pb.ResponseHeader, linearizable bool, took time.Duration) {
	r.mu.Lock()
	mc.term, mc.revision = max(mc.term, h.GetRaftTerm()), max(mc.revision, h.GetRevision())
	recovered := linearizable && !mc.healthy && mc.endpoint.conn == mc
	var was string
	if linearizable {
		if mc.admitted && mc.cluster != h.GetClusterId() { // a proxy has been pointed elsewhere
			mc.admitted = false
			r.announce()
		}
		mc.cluster, mc.member = h.GetClusterId(), h.GetMemberId()
		mc.answered, mc.latency = time.Now(), took
	}
	if recovered {
		mc.healthy = true
		was, mc.endpoint.problem, mc.endpoint.logged = mc.endpoint.problem, "", nil
		r.announce()
	}
	r.mu.Unlock()

	if recovered {
		if was != "" && !mc.endpoint.local {
			r.opts.Log.Info("etcd endpoint works", "endpoint", mc.endpoint.name)
		}
		r.tellOwner()
	}
}

// failed records why an endpoint does not work.
func (r *router) failed(e *endpoint, problem string) {
	r.mu.Lock()
	// An outage goes through several symptoms. Each is logged once.
	first, news := e.problem == "", !slices.Contains(e.logged, problem) && len(e.logged) < maxSymptoms
	e.problem = problem
	if news {
		e.logged = append(e.logged, problem)
	}
	if e.conn != nil {
		e.conn.healthy = false
		if e.conn.ctx.Err() != nil {
			e.conn = nil
		}
		r.announce()
	}
	r.wakeGate()
	r.mu.Unlock()

	if news && !e.local { // this node's own member reports its own troubles
		r.opts.Log.Warn("etcd endpoint does not work", "endpoint", e.name, "why", problem)
	}
	if first {
		r.tellOwner()
	}
}

func (r *router) announce() {
	close(r.changed)
	r.changed = make(chan struct{})
	r.wakeGate()
}

func (r *router) wakeGate() {
	if r.gate != nil {
		r.gate.news.Send()
	}
}

func (r *router) tellOwner() {
	if r.opts.Changed != nil {
		r.opts.Changed()
	}
}
