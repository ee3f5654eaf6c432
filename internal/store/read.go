package store

import (
	"context"
	"errors"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/vipd-project/vipd/internal/sys/wake"
)

const (
	// hedgeAfter is how long the best connection has a read to itself.
	hedgeAfter = 20 * time.Millisecond
	retryPause = 50 * time.Millisecond
)

// read fills reply from whichever connection answers first, and sends what follows
// to that connection.
func (r *router) read(ctx context.Context, method string, request, reply any) error {
	out := reply.(proto.Message)
	answer, mc, err := hedge(ctx, r, func(ctx context.Context, mc *memberConn) (proto.Message, error) {
		answer := out.ProtoReflect().New().Interface()
		return answer, mc.Invoke(ctx, method, request, answer)
	})
	if err != nil {
		return err
	}
	if isLinearizable(request) {
		r.prefer(mc)
	}
	proto.Merge(out, answer)
	return nil
}

// hedge makes a call that is safe to repeat: on the best connection, and soon after on
// all, until one gives an answer or a refusal.
func hedge[T any](ctx context.Context, r *router, call func(context.Context, *memberConn) (T, error)) (T, *memberConn, error) {
	type outcome struct {
		value T
		conn  *memberConn
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan outcome, 1)
	widen := time.NewTimer(hedgeAfter)
	defer widen.Stop()

	ask := func(mc *memberConn) {
		for mc.ctx.Err() == nil {
			value, err := call(ctx, mc)
			if err == nil || !isOutage(err) {
				select {
				case outcomes <- outcome{value, mc, err}:
				default:
				}
				return
			}
			if !isLeaderChange(err) && !wake.Sleep(ctx, retryPause) {
				return
			}
		}
	}

	var asked []*memberConn
	var none T
	for all := false; ; {
		conns, _, changed := r.usable()
		for _, mc := range conns {
			if (all || len(asked) == 0) && !slices.Contains(asked, mc) {
				asked = append(asked, mc)
				go ask(mc)
			}
		}
		select {
		case o := <-outcomes:
			return o.value, o.conn, o.err
		case <-widen.C:
			all = true
		case <-changed:
			all = true
		case <-r.stopped:
			return none, nil, errStopped
		case <-ctx.Done():
			return none, nil, ended(ctx)
		}
	}
}

// isOutage tells a member that could not answer from one that said no.
func isOutage(err error) bool {
	s, fromGRPC := status.FromError(err)
	return fromGRPC && slices.Contains([]codes.Code{
		codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Internal, codes.Unknown,
	}, s.Code())
}

// isLeaderChange reports the error that ends every waiting read when an election
// is won, which is the moment to ask again.
func isLeaderChange(err error) bool {
	return errors.Is(rpctypes.Error(err), rpctypes.ErrLeaderChanged)
}

func isRead(request any) bool {
	switch r := request.(type) {
	case *pb.RangeRequest, *pb.LeaseTimeToLiveRequest, *pb.LeaseLeasesRequest, *pb.MemberListRequest:
		return true
	case *pb.TxnRequest:
		return !anyOp(r, func(op *pb.RequestOp) bool { return op.GetRequestRange() == nil })
	}
	return false
}

func isLinearizable(request any) bool {
	switch r := request.(type) {
	case *pb.RangeRequest:
		return !r.Serializable
	case *pb.TxnRequest:
		// etcd answers a transaction with no operations from the member's own copy.
		return isRead(r) && anyOp(r, func(op *pb.RequestOp) bool { return isLinearizable(op.GetRequestRange()) })
	}
	return false
}

func anyOp(txn *pb.TxnRequest, is func(*pb.RequestOp) bool) bool {
	return slices.ContainsFunc(txn.Success, is) || slices.ContainsFunc(txn.Failure, is)
}
