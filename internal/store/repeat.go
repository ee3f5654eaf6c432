package store

import (
	"context"
	"errors"
	"slices"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vipd-project/vipd/internal/sys/wake"
)

// MayHaveHappened reports an error after which a write may yet have been committed.
func MayHaveHappened(err error) bool {
	var fromEtcd rpctypes.EtcdError
	return status.Code(err) == codes.Unavailable || errors.As(err, &fromEtcd) && fromEtcd.Code() == codes.Unavailable
}

// Repeat makes a write that does no harm if it happens twice, until its fate is known. A write is given up
// as soon as its member falls behind, as one with a slow disk does, and the next goes to a better one.
func (s *Store) Repeat(ctx context.Context, write func() error) error {
	err := write()
	for MayHaveHappened(err) && wake.Sleep(ctx, retryPause) {
		err = write()
	}
	return s.Explain(err)
}

// Commit repeats operations, as many at a time as etcd allows.
func (s *Store) Commit(ctx context.Context, ops ...clientv3.Op) error {
	for batch := range slices.Chunk(ops, 100) {
		err := s.Repeat(ctx, func() error {
			_, err := s.client.Txn(ctx).Then(batch...).Commit()
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
