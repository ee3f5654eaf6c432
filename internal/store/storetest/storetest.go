// Package storetest gives tests a real etcd, within the test's own process.
package storetest

import (
	"context"
	"errors"
	"testing"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/store"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

// New returns a working Store on an empty etcd of its own, which opens no network
// port and ends with the test. Several would-be nodes can share it.
func New(t testing.TB) *store.Store {
	t.Helper()
	s, _ := Start(t, store.Options{Node: "test", Cluster: "default", StateDir: t.TempDir()})
	testkit.Await(t, "etcd to start", s.Reachable)
	return s
}

// Start opens and runs a Store, without waiting for etcd. It ends with the test,
// or earlier by stop.
func Start(t testing.TB, opts store.Options) (s *store.Store, stop func()) {
	t.Helper()
	s, err := store.Open(opts)
	if err != nil {
		t.Fatal(err)
	}
	return s, testkit.Run(t, s.Run)
}

// Follow feeds the cluster's records to apply until the test ends, as the agent
// does. It returns once the first snapshot has been applied.
func Follow(t testing.TB, s *store.Store, apply func(record.Update)) (stop func()) {
	t.Helper()
	listed, done := context.WithTimeout(t.Context(), testkit.Limit)
	defer done()
	stop = testkit.Run(t, func(ctx context.Context) error {
		s.Follow(ctx, s.Prefix(), func(u record.Update) {
			apply(u)
			done()
		})
		return nil
	})
	if <-listed.Done(); errors.Is(listed.Err(), context.DeadlineExceeded) {
		t.Fatalf("no snapshot from etcd: %s", s.Status().Error)
	}
	return stop
}
