package keepalived

import (
	"cmp"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

// merge makes one document of all nodes' tables. Where they disagree, the first node's stands.
func merge(nodes []*node, found notes) *document {
	doc := &document{}
	first := map[string]*table{}
	count := map[string]int{}
	for _, n := range nodes {
		for _, t := range n.tables {
			if count[t.path()]++; first[t.path()] == nil {
				first[t.path()], doc.tables = t, append(doc.tables, t)
			} else {
				noteDifferences(first[t.path()], t, n.name, found)
			}
		}
	}
	for _, t := range doc.tables {
		switch {
		case t.section == "vip":
			placeVIP(t, nodes, found)
		case t.section != "check" && count[t.path()] < len(nodes):
			found.add(t.place, "not every node has this, but every node will have [%s]; move it to conf.d to keep it apart", t.path())
		}
	}
	order := []string{"ipvs", "vip", "check", "service"}
	slices.SortStableFunc(doc.tables, func(a, b *table) int {
		return cmp.Compare(slices.Index(order, a.section), slices.Index(order, b.section))
	})
	doc.failover = failoverOf(nodes, found)
	if len(nodes) > 1 && slices.ContainsFunc(nodes, func(n *node) bool { return !n.certain }) {
		for _, n := range nodes {
			doc.standIns = append(doc.standIns, n.name)
		}
	}
	return doc
}

func noteDifferences(kept, other *table, node string, found notes) {
	for _, e := range slices.Concat(other.entries, kept.entries) {
		theirs := other.get(e.key)
		if !slices.Equal(theirs.sortedTexts(), kept.get(e.key).sortedTexts()) {
			at := other.place
			if theirs != nil {
				at = theirs.items[0].place
			}
			found.add(at, "%s.%s would differ on %s, and the output has the first node's; to keep both, move the key to each node's conf.d",
				kept.path(), e.key, node)
		}
	}
}

// A candidate is a node with its role for one VIP.
type candidate struct {
	role
	node *node
}

// placeVIP turns the nodes' priorities into nodes, prefer and preempt_after.
func placeVIP(t *table, nodes []*node, found notes) {
	var ranked []candidate
	for _, n := range nodes {
		if r, ok := n.roles[t.name]; ok {
			ranked = append(ranked, candidate{r, n})
		}
	}
	slices.SortStableFunc(ranked, func(a, b candidate) int { return cmp.Compare(b.priority, a.priority) })
	best := ranked[0]
	if len(nodes) == 1 {
		t.comment = "FILL IN: nodes = [...], unless every node may hold this VIP."
		if best.preempts {
			found.add(best.place, "priority and preemption are not carried over from one file alone; give NODE=FILE for every node, or set prefer and preempt_after")
		}
		return
	}
	var names []string
	certain := true
	for _, c := range ranked {
		names, certain = append(names, c.node.name), certain && c.node.certain
	}
	// A wrong name in prefer does no harm, but in nodes it would leave the VIP unserved.
	if list := config.QuoteList(names); certain {
		t.set(best.place, "nodes", list)
	} else {
		t.comment = "FILL IN, with the real names: nodes = " + list
	}
	if best.priority == ranked[len(ranked)-1].priority {
		return
	}
	t.set(best.place, "prefer", config.QuoteList(names))
	if best.preempts {
		t.set(best.place, "preempt_after", quoteDuration(best.delay))
	}
	for i, c := range ranked[1:] {
		switch last := i == len(ranked)-2; {
		case c.priority == ranked[i].priority:
			found.add(c.place, "%s and %s have the same priority, but prefer has to put one first", ranked[i].node.name, c.node.name)
		case !last && (c.preempts != best.preempts || c.delay != best.delay):
			found.add(c.place, "%s preempts otherwise than %s, whose setting now holds for all", c.node.name, best.node.name)
		}
	}
}

// failoverOf returns the shortest of the instances' timeouts, or zero if there is no instance.
func failoverOf(nodes []*node, found notes) time.Duration {
	var roles []role
	for _, n := range nodes {
		for _, r := range n.roles {
			roles = append(roles, r)
		}
	}
	if len(roles) == 0 {
		return 0
	}
	shortest := slices.MinFunc(roles, func(a, b role) int { return cmp.Compare(a.failover, b.failover) }).failover
	shortest = min(max(shortest, config.MinFailover), config.MaxFailover)
	for _, r := range roles {
		if r.failover != shortest {
			found.add(r.place, "this instance fails over after %s, but vipd has one failover for all: %s", r.failover, shortest)
		}
	}
	return shortest
}
