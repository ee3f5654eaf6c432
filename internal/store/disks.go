package store

import (
	"context"
	"os"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sys/unix"
)

// commitLimit is the longest that TimeCommits waits for one write.
const commitLimit = 2 * time.Second

// TimeCommits returns how long each endpoint that works takes over a write: the least of a few tries, or the first
// that is under enough. The write deletes a key that never exists, so it changes nothing, but each member syncs
// its log before it answers. A member whose disk has stalled answers nothing, so this node's own is judged by its disk.
func (s *Store) TimeCommits(ctx context.Context, enough time.Duration) map[string]time.Duration {
	times := map[string]time.Duration{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	measure := func(endpoint string, write func(context.Context) error) {
		wg.Go(func() {
			if took, err := fastest(ctx, enough, write); err == nil {
				mu.Lock()
				defer mu.Unlock()
				times[endpoint] = max(times[endpoint], took)
			}
		})
	}
	conns, healthy, _ := s.router.usable()
	for _, mc := range conns[:healthy] {
		measure(mc.endpoint.name, func(ctx context.Context) error {
			_, err := pb.NewKVClient(mc).DeleteRange(ctx, &pb.DeleteRangeRequest{Key: s.router.probeKey})
			return err
		})
	}
	if s.member != nil {
		measure(s.opts.Node, func(ctx context.Context) error { return awaitSync(ctx, s.opts.StateDir) })
	}
	wg.Wait()
	return times
}

func fastest(ctx context.Context, enough time.Duration, write func(context.Context) error) (best time.Duration, err error) {
	const tries = 3
	for try := range tries {
		limited, cancel := context.WithTimeout(ctx, commitLimit)
		start := time.Now()
		err = write(limited)
		cancel()
		if took := min(time.Since(start), commitLimit); try == 0 || took < best {
			best = took
		}
		if err != nil || best <= enough || best == commitLimit {
			break
		}
	}
	return best, err
}

// awaitSync syncs a nameless file in dir, and waits for that until ctx ends.
func awaitSync(ctx context.Context, dir string) error {
	done := make(chan error, 1)
	go func() {
		f, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
		if err == nil {
			defer f.Close()
			if _, err = f.WriteString("x"); err == nil {
				err = f.Sync()
			}
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return nil
	}
}
