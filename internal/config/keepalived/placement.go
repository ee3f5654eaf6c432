package keepalived

import (
	"cmp"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

// A candidate is a node with its role for one VIP.
type candidate struct {
	*role
	node *node
}

// rank returns the nodes that have a VIP, the best first.
func rank(nodes []*node, vip string) (ranked []candidate) {
	for _, n := range nodes {
		if r, ok := n.roles[vip]; ok {
			ranked = append(ranked, candidate{r, n})
		}
	}
	slices.SortStableFunc(ranked, func(a, b candidate) int { return cmp.Compare(b.healthy(), a.healthy()) })
	return ranked
}

// placeVIP turns the nodes' priorities into nodes, prefer and preempt_after. alone says that there is only one node's file.
func placeVIP(t *table, ranked []candidate, alone bool, found notes) {
	best := ranked[0]
	if alone {
		t.comment = "Every node that has this table may hold the VIP, unless you list them in nodes."
		if best.preempts {
			found.lose(best.place, "priority and preemption are not carried over from one file alone; give NODE=FILE for every node, or set prefer and preempt_after")
		}
		return
	}
	var names []string
	certain := true
	for _, c := range ranked {
		names, certain = append(names, c.node.name), certain && c.node.certain
	}
	// A wrong name in prefer does little harm, but in nodes it would leave the VIP unserved.
	if list := config.QuoteList(names); certain {
		t.set(best.place, "nodes", list)
	} else {
		t.comment = "To keep the VIP off other nodes, set this with the real names: nodes = " + list
	}
	for i, c := range ranked[1:] {
		noteGroupOrder(ranked[i], c, found)
	}
	if best.healthy() == ranked[len(ranked)-1].healthy() {
		preferMaster(t, ranked)
		return
	}
	t.set(best.place, "prefer", config.QuoteList(names))
	if t.namesNodes = true; best.preempts {
		t.set(best.place, "preempt_after", quoteDuration(best.delay))
	}
	for i, c := range ranked[1:] {
		switch last := i == len(ranked)-2; {
		case c.healthy() == ranked[i].healthy():
			found.note(c.place, "%s and %s have the same priority, but prefer has to put one first", ranked[i].node.name, c.node.name)
		case !last && (c.preempts != best.preempts || c.delay != best.delay):
			found.note(c.place, "%s preempts otherwise than %s, whose setting now holds for all", c.node.name, best.node.name)
		}
	}
}

func (c *converter) findMasters() {
	for _, v := range c.vips {
		if v.instances[0].last("state").arg(0) == "MASTER" {
			c.masters = append(c.masters, v.name)
		}
	}
}

// preferMaster settles equal priorities. A node with state MASTER speaks first when all start together, and never preempts an equal.
func preferMaster(t *table, ranked []candidate) {
	var masters, others []string
	for _, c := range ranked {
		if slices.Contains(c.node.masters, t.name) {
			masters = append(masters, c.node.name)
		} else {
			others = append(others, c.node.name)
		}
	}
	if len(masters) > 0 && len(others) > 0 {
		t.set(ranked[0].place, "prefer", config.QuoteList(slices.Concat(masters, others)))
		t.namesNodes = true
	}
}

// noteGroupOrder says so if the instances of a sync group disagree on which of two nodes is the better.
func noteGroupOrder(better, worse candidate, found notes) {
	for i := 1; i < min(len(better.members), len(worse.members)); i++ {
		if cmp.Compare(better.members[i].priority, worse.members[i].priority) != cmp.Compare(better.priority, worse.priority) {
			found.lose(worse.place, "the group's instances put %s and %s in different orders; prefer has the first instance's", better.node.name, worse.node.name)
		}
	}
}

// failoverOf returns the shortest of the instances' timeouts, or zero if there is no instance.
func failoverOf(nodes []*node, found notes) time.Duration {
	var roles []*role
	for _, n := range nodes {
		for _, r := range n.roles {
			roles = append(roles, r)
		}
	}
	if len(roles) == 0 {
		return 0
	}
	shortest := slices.MinFunc(roles, func(a, b *role) int { return cmp.Compare(a.failover, b.failover) }).failover
	shortest = min(max(shortest, config.MinFailover), config.MaxFailover)
	for _, r := range roles {
		if r.failover != shortest {
			found.note(r.place, "this instance fails over after %s, but vipd has one failover for all: %s", r.failover, shortest)
		}
	}
	return shortest
}
