// Package admin carries out an operator's commands to the election. Each checks
// first, writes a request that any holder obeys, and waits for the result.
package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/store"
)

const (
	// etcdPatience is how long etcd may take before it counts as out of reach.
	etcdPatience = 5 * time.Second
	// settling is how long a command waits for a state that should pass by itself.
	settling = 3 * time.Second
)

// Steerer runs commands against the cluster that one node sees.
type Steerer struct {
	Store *store.Store
	// Look returns what is known now, and a channel that is closed when that may have changed.
	Look func() (*elect.Cluster, <-chan struct{})
	// Force is elect.Machine.Force.
	Force func(vip string) error
}

// await waits until pending returns nil. If ctx ends first, it returns pending's last error.
func (s *Steerer) await(ctx context.Context, pending func(*elect.Cluster) error) (*elect.Cluster, error) {
	// Some of what is known changes with time alone.
	tick := time.NewTicker(200 * time.Millisecond)
	defer tick.Stop()
	for {
		c, changed := s.Look()
		err := pending(c)
		if final, ok := err.(failure); ok { //nolint:errorlint // never wrapped
			return c, final.error
		}
		if err == nil {
			return c, nil
		}
		select {
		case <-changed:
		case <-tick.C:
		case <-ctx.Done():
			return c, fmt.Errorf("gave up waiting: %w", err)
		}
	}
}

// failure is an error that waiting will not mend.
type failure struct{ error }

// current returns the cluster once this node has seen every write made before the
// call, and has heard from every member.
func (s *Steerer) current(ctx context.Context) (*elect.Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, etcdPatience)
	defer cancel()
	resp, err := s.Store.Client().Get(ctx, s.Store.Prefix(), append(clientv3.WithLastRev(), clientv3.WithKeysOnly())...)
	if err != nil {
		return nil, fmt.Errorf("nothing can change while etcd is out of reach: %w", s.Store.Explain(err))
	}
	_, err = s.await(ctx, func(c *elect.Cluster) error {
		if !c.Listed || len(resp.Kvs) > 0 && c.Revision < resp.Kvs[0].ModRevision {
			return fmt.Errorf("%s has not caught up with etcd", c.Node)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// A node says what it can hold a moment after it joins. One that never does counts as unfit.
	c, _ := s.await(ctx, func(c *elect.Cluster) error {
		for node := range c.Members {
			if c.Report(node) == nil {
				return fmt.Errorf("%s has only just started", node)
			}
		}
		return nil
	})
	return c, nil
}

// commit sends operations, as many at a time as etcd allows.
func (s *Steerer) commit(ctx context.Context, ops ...clientv3.Op) error {
	for batch := range slices.Chunk(ops, 100) {
		if _, err := s.Store.Client().Txn(ctx).Then(batch...).Commit(); err != nil {
			return s.Store.Explain(err)
		}
	}
	return nil
}

func knownNode(c *elect.Cluster, node string) error {
	if names := c.NodeNames(); !slices.Contains(names, node) {
		return fmt.Errorf("there is no node %q; the nodes are %s", node, api.Few(names))
	}
	return nil
}

// KnownVIP returns an error that names the VIPs if this is not one of them.
func KnownVIP(c *elect.Cluster, vip string) error {
	if names := c.VIPNames(); len(names) == 0 {
		return fmt.Errorf("there is no VIP %q, nor any other", vip)
	} else if !slices.Contains(names, vip) {
		return fmt.Errorf("there is no VIP %q; the VIPs are %s", vip, api.Few(names))
	}
	return nil
}

func electedVIP(c *elect.Cluster, vip string) error {
	if c.Rules(vip).Anycast {
		return fmt.Errorf("%s is anycast and has no holder; use vipctl drain to take a node out", vip)
	}
	return KnownVIP(c, vip)
}
