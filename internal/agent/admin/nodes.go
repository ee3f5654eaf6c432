package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/api/server"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// node returns the cluster as it is now, and the node meant: this one, if none is named.
func (a *Admin) node(ctx context.Context, name string) (*elect.Cluster, string, error) {
	c, err := a.current(ctx)
	if err != nil {
		return nil, "", err
	}
	name = cmp.Or(name, c.Node)
	return c, name, knownNode(c, name)
}

func (a *Admin) drainKey(node string) string { return a.Store.Prefix() + record.DrainPrefix + node }

// Drain takes a node out of service, and waits until its VIPs are served elsewhere.
// Unless forced, a drain that fails is undone, so that it leaves no VIP unserved.
func (a *Admin) Drain(ctx context.Context, req api.DrainRequest) (api.Moves, error) {
	c, node, err := a.node(ctx, req.Node)
	if err != nil {
		return api.Moves{}, err
	}
	if !req.Force {
		// A busy node is silent for a moment, and a dead one for good.
		moment, cancel := context.WithTimeout(ctx, settling)
		defer cancel()
		a.hear(moment, func(c *elect.Cluster) bool { return spared(c, node) == nil })
		if c, err = a.await(moment, func(c *elect.Cluster) error { return spared(c, node) }); err != nil {
			return api.Moves{}, spared(c, node) // without "gave up waiting"
		}
	}
	result := api.Moves{Node: node}
	for _, vip := range c.VIPNames() {
		if c.Holder(vip) == node {
			result.Moves = append(result.Moves, api.Move{VIP: vip, From: node})
		}
	}
	fresh := c.Drains[node] == nil
	if result.Changed = fresh || req.Force && !c.Drains[node].Force; result.Changed {
		if written, err := a.writeDrain(ctx, c, node, req.Force); err != nil {
			return result, err
		} else if !written {
			return a.Drain(ctx, req)
		}
	}
	_, err = a.await(ctx, func(c *elect.Cluster) error { return drained(c, node, result.Moves, req.Force) })
	if err != nil && fresh && !req.Force {
		return result, a.undoDrain(ctx, node, err)
	}
	return result, err
}

// writeDrain does nothing if any drain was written since c: two at once must not each count on the other's node.
func (a *Admin) writeDrain(ctx context.Context, c *elect.Cluster, node string, force bool) (written bool, err error) {
	unchanged := clientv3.Compare(clientv3.ModRevision(a.drainKey("")), "<", c.Revision+1).WithPrefix()
	by := cmp.Or(server.Caller(ctx), "an unknown user") + " on " + c.Node
	key, value := a.drainKey(node), string(record.Encode(record.Drain{Since: time.Now().UTC(), Force: force, By: by}))
	err = a.Store.Repeat(ctx, func() error {
		resp, err := a.Store.Client().Txn(ctx).If(unchanged).Then(clientv3.OpPut(key, value)).Else(clientv3.OpGet(key)).Commit()
		if err != nil {
			return err
		}
		found := resp.Responses[0].GetResponseRange().GetKvs() // perhaps from an earlier try
		written = resp.Succeeded || len(found) > 0 && string(found[0].Value) == value
		return nil
	})
	return written, err
}

func (a *Admin) undoDrain(ctx context.Context, node string, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), etcdPatience)
	defer cancel()
	if err := a.Store.Commit(ctx, clientv3.OpDelete(a.drainKey(node))); err != nil {
		return fmt.Errorf("%w; %s is still drained: %w", cause, node, err)
	}
	return fmt.Errorf("%w; %s is back in service", cause, node)
}

// spared returns nil if each VIP that the node could hold has another node to go to.
func spared(c *elect.Cluster, node string) error {
	hindrances := c.Hindrances()
	for _, vip := range c.VIPNames() {
		if c.Unfit(node, vip) != nil || hindrances.Spares(node, vip) {
			continue
		}
		err := fmt.Errorf("%s is the last node that can serve %s: %s; --force drains it all the same", node, vip, obstacles(c, vip, node))
		if slices.ContainsFunc(c.NodeNames(), func(other string) bool { return c.Silent(other) && c.Unfit(other, vip) == nil }) {
			return err
		}
		return failure{err}
	}
	return nil
}

// drained returns nil once the node serves nothing, and notes where its VIPs went.
func drained(c *elect.Cluster, node string, moves []api.Move, force bool) error {
	hindrances := c.Hindrances()
	for _, m := range moves {
		if !force && !hindrances.Spares(node, m.VIP) && (c.Holder(m.VIP) == node || !c.Serves(c.Holder(m.VIP), m.VIP)) {
			return failure{fmt.Errorf("no other node took %s: %s", m.VIP, obstacles(c, m.VIP, node))}
		}
	}
	if r := c.Report(node); c.Drains[node] == nil || c.Alive(node) && r != nil && len(r.Serving) > 0 {
		return fmt.Errorf("%s has not let go of everything yet", node)
	}
	for i, m := range moves {
		switch holder := c.Holder(m.VIP); {
		case holder != node && c.Serves(holder, m.VIP) && (c.Outage(m.VIP) == nil || c.Outage(m.VIP).Code == diag.AddressUnserved || force):
			if moves[i].To = holder; c.Outage(m.VIP) != nil {
				moves[i].Outage = c.Outage(m.VIP).Text
			}
		case !force || holder == node || hindrances.Spares(node, m.VIP):
			return fmt.Errorf("no other node answers for %s yet", m.VIP)
		}
	}
	return nil
}

// Resume puts a drained node back, and waits until it knows.
func (a *Admin) Resume(ctx context.Context, req api.NodeRequest) (api.Moves, error) {
	c, node, err := a.node(ctx, req.Node)
	if err != nil {
		return api.Moves{}, err
	}
	result := api.Moves{Done: api.Done{Changed: c.Drains[node] != nil}, Node: node}
	unheld := slices.DeleteFunc(c.VIPNames(), func(vip string) bool { return c.Holder(vip) != "" })
	if err := a.Store.Commit(ctx, clientv3.OpDelete(a.drainKey(node))); err != nil {
		return result, err
	}
	_, err = a.await(ctx, func(c *elect.Cluster) error {
		r := c.Report(node)
		if c.Drains[node] != nil || c.Alive(node) && r != nil && slices.ContainsFunc(r.Unfit, func(u record.Unfit) bool { return u.Code == diag.Drained }) {
			return fmt.Errorf("%s has not resumed yet", node)
		}
		result.Moves = nil
		for _, vip := range unheld {
			holder := c.Holder(vip)
			if c.Unfit(node, vip) != nil || c.Stranded(vip) {
				continue
			}
			if !c.Serves(cmp.Or(holder, node), vip) {
				return fmt.Errorf("%s has resumed, but nobody answers for %s yet", node, vip)
			}
			if holder != "" {
				result.Moves = append(result.Moves, api.Move{VIP: vip, To: holder})
			}
		}
		return nil
	})
	return result, err
}

// Forget deletes a dead node's records. A seat that names the node stays: only a
// takeover can tell that it has stopped answering.
func (a *Admin) Forget(ctx context.Context, req api.NodeRequest) (forgotten api.Forgotten, err error) {
	c, node, err := a.node(ctx, req.Node)
	if err != nil {
		return forgotten, err
	}
	if c.Alive(node) {
		return forgotten, fmt.Errorf("%s is alive; stop vipd there first", node)
	}
	if forgotten, err = a.Registry.Forget(ctx, node, c.Report(node).VIPs()); err != nil {
		return forgotten, err
	}
	forgotten.Changed = true
	_, err = a.await(ctx, func(c *elect.Cluster) error {
		if c.Reports[node] != nil && !c.Alive(node) {
			return fmt.Errorf("%s has not caught up with etcd", c.Node)
		}
		return nil
	})
	return forgotten, err
}
