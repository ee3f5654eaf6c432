package store

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A fixed flow-control window spares the ping that gRPC otherwise sends after
// every reply to size it.
const window = 1 << 20

var errClosed = errors.New("etcd closed the connection")

// A memberConn is one connection to one etcd process. It never reconnects, so
// whatever it answers comes from one unbroken history.
type memberConn struct {
	router   *router
	endpoint *endpoint
	raw      net.Conn
	rpc      *grpc.ClientConn
	ctx      context.Context // ends with the connection
	drop     context.CancelCauseFunc
	flights  singleflight.Group
	login    atomic.Pointer[login]

	connState // guarded by router.mu
}

type connState struct {
	admitted bool      // the gatekeeper has found it to lead to the home cluster
	healthy  bool      // its latest linearizable read was answered
	answered time.Time // when one last was; zero: never
	latency  time.Duration

	cluster, member, term uint64
	revision              int64
}

func newMemberConn(ctx context.Context, r *router, e *endpoint, raw net.Conn) (*memberConn, error) {
	mc := &memberConn{router: r, endpoint: e, raw: raw}
	mc.ctx, mc.drop = context.WithCancelCause(ctx)
	mc.login.Store(&login{needed: r.opts.Etcd.Username != ""})
	var used atomic.Bool
	var err error
	mc.rpc, err = grpc.NewClient("passthrough:///etcd",
		grpc.WithAuthority(e.address),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				mc.drop(errClosed)
				return nil, errClosed
			}
			return reportingConn{raw, mc.drop}, nil
		}),
		grpc.WithTransportCredentials(e.credentials()),
		grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(4*window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		mc.drop(err)
		_ = raw.Close()
	}
	return mc, err
}

func (mc *memberConn) close() {
	mc.drop(errClosed)
	// The socket first: gRPC and TLS each wait seconds to say goodbye to a host
	// that is not listening.
	socket := mc.raw
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	_ = socket.Close()
	_ = mc.rpc.Close()
}

func (mc *memberConn) state() connState {
	mc.router.mu.Lock()
	defer mc.router.mu.Unlock()
	return mc.connState
}

// Invoke makes one call on this connection. It repeats the call only after a refused
// token, which etcd checks before it does anything.
func (mc *memberConn) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	for attempt := 1; ; attempt++ {
		authorized, login, err := mc.authorize(ctx)
		if err != nil {
			return mc.translate(ctx, err)
		}
		sent := time.Now()
		err = mc.rpc.Invoke(authorized, method, request, reply)
		if err == nil {
			if r, ok := reply.(interface{ GetHeader() *pb.ResponseHeader }); ok {
				mc.router.heard(mc, r.GetHeader(), isLinearizable(request), time.Since(sent))
			}
			return nil
		}
		if attempt == 3 || !isStaleToken(err.Error()) || !mc.expire(login) {
			return mc.translate(ctx, err)
		}
	}
}

// NewStream opens a stream on this connection.
func (mc *memberConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	authorized, login, err := mc.authorize(ctx)
	if err != nil {
		return nil, mc.translate(ctx, err)
	}
	s, err := mc.rpc.NewStream(authorized, desc, method)
	if err != nil {
		return nil, mc.translate(ctx, err)
	}
	return &stream{ClientStream: s, ctx: ctx, conn: mc, login: login}, nil
}

// translate makes the connection's own end look like any other outage; gRPC calls it
// a cancellation, which etcd's client takes as final.
func (mc *memberConn) translate(ctx context.Context, err error) error {
	if ctx.Err() == nil && mc.ctx.Err() != nil {
		return mc.unavailable(mc.endpoint.explain(context.Cause(mc.ctx)))
	}
	return plainly(err)
}

func (mc *memberConn) unavailable(why string) error {
	return rpcError{codes.Unavailable, "etcd at " + mc.endpoint.name + ": " + why}
}

// probe is the cheapest linearizable read. An answer shows that the member is
// alive, up to date and part of a quorum.
func probe(ctx context.Context, mc *memberConn) (*pb.RangeResponse, error) {
	return pb.NewKVClient(mc).Range(ctx, &pb.RangeRequest{Key: mc.router.probeKey, CountOnly: true})
}

// share runs work once for all who ask for it meanwhile. It goes on, within its
// limit, if they stop waiting.
func share[T any](ctx context.Context, mc *memberConn, name string, limit time.Duration, work func(context.Context) (T, error)) (T, error) {
	flight := mc.flights.DoChan(name, func() (any, error) {
		ctx, cancel := context.WithTimeout(mc.ctx, limit)
		defer cancel()
		return work(ctx)
	})
	select {
	case <-ctx.Done():
		var none T
		return none, ended(ctx)
	case result := <-flight:
		value, _ := result.Val.(T)
		return value, result.Err
	}
}

// ended returns ctx's error in the form that gRPC gives it.
func ended(ctx context.Context) error { return plainly(status.FromContextError(ctx.Err()).Err()) }
