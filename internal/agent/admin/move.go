package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/status"
)

// Move hands a VIP over, to a given node or else to the best placed.
func (a *Admin) Move(ctx context.Context, req api.MoveRequest) (api.Moved, error) {
	move, err := a.move(ctx, req)
	return api.Moved{Done: api.Done{Changed: move.From != move.To}, Move: move}, err
}

func (a *Admin) move(ctx context.Context, req api.MoveRequest) (api.Move, error) {
	c, err := a.current(ctx)
	if err == nil {
		err = electedVIP(c, req.VIP)
	}
	if err == nil && req.Node != "" {
		err = knownNode(c, req.Node)
	}
	if err != nil {
		return api.Move{}, err
	}
	move, err := planMove(c, req)
	if err != nil && move.From != "" {
		later := a.hear(ctx, func(c *elect.Cluster) bool {
			_, err := planMove(c, req)
			return err == nil
		})
		if req.Node != "" || later.Holder(req.VIP) == move.From { // else it could go back where it was to leave
			c = later
			move, err = planMove(c, req)
		}
	}
	switch {
	case err != nil:
		return move, err
	case move.To == move.From:
		_, err = a.await(ctx, func(c *elect.Cluster) error { return arrived(c, move, 0) })
		return move, err
	}
	return move, a.request(ctx, c, []api.Move{move}, record.Moved)
}

// planMove returns the move that is meant, and why it is refused.
func planMove(c *elect.Cluster, req api.MoveRequest) (api.Move, error) {
	move := api.Move{VIP: req.VIP, From: c.Holder(req.VIP), To: cmp.Or(req.Node, standby(c, req.VIP))}
	switch {
	case move.From == "":
		return move, fmt.Errorf("nobody holds %s; see vipctl why %[1]s", req.VIP)
	case move.To == "":
		return move, fmt.Errorf("no other node can hold %s: %s", req.VIP, obstacles(c, req.VIP, move.From))
	case move.To == move.From:
		return move, nil
	}
	if unfit := c.Unfit(move.To, req.VIP); unfit != nil {
		return move, fmt.Errorf("%s cannot hold %s: %s", move.To, req.VIP, unfit.Text)
	}
	if worse := c.Worse(move.To, move.From, req.VIP); worse != nil {
		return move, fmt.Errorf("%s stays on %s, because %s would be worse: %s", req.VIP, move.From, move.To, worse.Text)
	}
	return move, nil
}

// standby returns the best-placed other node that is fit, or "".
func standby(c *elect.Cluster, vip string) string {
	// A node that the last move displaced is fit before it campaigns again.
	best := ""
	for _, node := range slices.Concat(c.Successors([]*config.VIP{c.Rules(vip)})[vip], c.NodeNames()) {
		if node != c.Holder(vip) && c.Unfit(node, vip) == nil && (best == "" || c.Worse(best, node, vip) != nil) {
			best = node
		}
	}
	return best
}

// obstacles says what keeps each node but one from a VIP.
func obstacles(c *elect.Cluster, vip, except string) string {
	return cmp.Or(api.Few(c.Hindrances().Besides(except, vip)), "there is no other node")
}

// Rebalance spreads the VIPs evenly, within their rules.
func (a *Admin) Rebalance(ctx context.Context) (api.Moves, error) {
	if _, err := a.current(ctx); err != nil {
		return api.Moves{}, err
	}
	// The plan is made from the campaigns, so give those that are on their way a moment.
	queueing, cancel := context.WithTimeout(ctx, settling)
	defer cancel()
	c, _ := a.await(queueing, allQueued)

	var moves []api.Move
	plan := c.Rebalance(c.AllRules())
	for _, vip := range slices.Sorted(maps.Keys(plan)) {
		if from := c.Holder(vip); from != "" {
			moves = append(moves, api.Move{VIP: vip, From: from, To: plan[vip]})
		}
	}
	return api.Moves{Done: api.Done{Changed: len(moves) > 0}, Moves: moves}, a.request(ctx, c, moves, record.Rebalanced)
}

func allQueued(c *elect.Cluster) error {
	for _, vip := range c.VIPNames() {
		for node := range c.Members {
			queued := slices.ContainsFunc(c.Campaigns[vip], func(k *record.Campaign) bool { return k.Node == node })
			if !queued && !c.Rules(vip).Anycast && c.Unfit(node, vip) == nil {
				return fmt.Errorf("%s is not campaigning for %s yet", node, vip)
			}
		}
	}
	return nil
}

// request asks the holders for moves, and waits until the new holders answer.
func (a *Admin) request(ctx context.Context, c *elect.Cluster, moves []api.Move, cause record.Cause) error {
	// The requests hang on a lease of their own, so that none is obeyed after we have given up.
	const leaseSeconds = 60
	client := a.Store.Client()
	var lease *clientv3.LeaseGrantResponse
	err := a.Store.Repeat(ctx, func() (err error) {
		lease, err = client.Grant(ctx, leaseSeconds)
		return err
	})
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = a.Store.Repeat(ctx, func() error { // it lapses anyway
			_, err := client.Revoke(ctx, lease.ID)
			return err
		})
	}()
	ops := make([]clientv3.Op, len(moves))
	terms := make([]uint64, len(moves))
	for i, m := range moves {
		if seat := c.Seats[m.VIP]; seat != nil {
			terms[i] = seat.Term
		}
		value := record.Encode(record.Request{To: m.To, Term: terms[i], Cause: cause})
		ops[i] = clientv3.OpPut(a.Store.Prefix()+record.RequestPrefix+m.VIP, string(value), clientv3.WithLease(lease.ID))
	}
	if err := a.Store.Commit(ctx, ops...); err != nil {
		return err
	}
	_, err = a.await(ctx, func(c *elect.Cluster) error {
		for i, m := range moves {
			if err := arrived(c, m, terms[i]); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

func arrived(c *elect.Cluster, m api.Move, term uint64) error {
	holder, seat, outage := c.Holder(m.VIP), c.Seats[m.VIP], c.Outage(m.VIP)
	switch unfit := c.Unfit(m.To, m.VIP); {
	case holder == m.To && outage != nil && outage.Code.Passes():
		return fmt.Errorf("%s is on %s, and not served yet: %s", m.VIP, m.To, outage.Text)
	case holder == m.To && outage != nil && outage.Code != diag.AddressUnserved:
		return failure{fmt.Errorf("%s is on %s, and not served: %s", m.VIP, m.To, outage.Text)}
	case c.Serves(m.To, m.VIP):
		if r, lingers := c.Lingering(m.VIP)[m.From]; lingers && !r.Passing && !c.Silent(m.From) {
			return fmt.Errorf("%s is on %s, but %s has yet to say that it takes no new connections", m.VIP, m.To, m.From)
		}
		return nil
	case holder == m.From && c.Peers[m.To].Lagging:
		return fmt.Errorf("%s stays on %s, because %s does not reach etcd", m.VIP, holder, m.To)
	case holder == m.To || !c.Serves(holder, m.VIP):
		return fmt.Errorf("%s does not answer for %s yet", m.To, m.VIP)
	case seat != nil && seat.Term != term:
		return failure{fmt.Errorf("%s is on %s, not %s, because %s", m.VIP, holder, m.To, status.Why(seat.Why))}
	case unfit != nil && unfit.Code != diag.Starting:
		return failure{fmt.Errorf("%s stays on %s, because %s cannot hold it: %s", m.VIP, holder, m.To, unfit.Text)}
	}
	return fmt.Errorf("%s stays on %s, which gets no answer from %s", m.VIP, holder, m.To)
}

// Takeover takes a VIP here, on the operator's word that its holder and witnesses are dead.
func (a *Admin) Takeover(ctx context.Context, req api.TakeoverRequest) (api.Moved, error) {
	c, _ := a.Look()
	move := api.Moved{Done: api.Done{Changed: !c.Serves(c.Node, req.VIP)}, Move: api.Move{VIP: req.VIP, To: c.Node}}
	if seat := c.Seats[req.VIP]; seat != nil {
		move.From = seat.Holder
	}
	// A VIP that has left every file may still have a seat to free.
	if err := electedVIP(c, req.VIP); err != nil && move.From == "" {
		return move, err
	}
	if err := a.Force(req.VIP); err != nil {
		return move, err
	}
	_, err := a.await(ctx, func(c *elect.Cluster) error {
		holder := c.Holder(req.VIP)
		switch {
		case c.Serves(c.Node, req.VIP):
			return nil
		case holder != move.From && c.Serves(holder, req.VIP):
			return failure{fmt.Errorf("%s took %s first", holder, req.VIP)}
		case c.Seats[req.VIP] != nil && c.Seats[req.VIP].Vacant() && c.Standings[req.VIP].Unfit != nil:
			move.To = ""
			return nil
		}
		return fmt.Errorf("%s does not answer for %s yet", c.Node, req.VIP)
	})
	return move, err
}
