package keepalived

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
)

// A nodeTable is a table as one node's file has it.
type nodeTable struct {
	node string
	*table
}

// merge makes one document of all nodes' tables. Where they disagree, the first node's stands.
func merge(nodes []*node, found notes) *document {
	joinCommands(nodes)
	doc := &document{}
	copies := map[string][]nodeTable{}
	for _, n := range nodes {
		for _, t := range n.tables {
			if copies[t.path()] == nil {
				doc.tables = append(doc.tables, t)
			}
			copies[t.path()] = append(copies[t.path()], nodeTable{n.name, t})
		}
	}
	for _, t := range doc.tables {
		all := copies[t.path()]
		joinServers(all)
		for _, other := range all[1:] {
			reconcile(t, other.table, other.node, found)
		}
		writeServerHooks(t, all, found)
		switch {
		case t.section == "vip":
			ranked := rank(nodes, t.name)
			placeVIP(t, ranked, len(nodes) == 1, found)
			writeHooks(t, ranked, writeWants(t, ranked, found))
			if t.get("addresses") != nil {
				t.set(t.place, "on_conflict", `"yield" # to keepalived, for going back; remove it when that is gone for good`)
			}
			if t.dropped = t.get("addresses") == nil && t.get("hook_timeout") == nil && t.get("routes") == nil && t.get("rules") == nil; t.dropped {
				found.note(t.place, "[%s] is left out: it has no address and no script, and so does nothing", t.path())
			}
		case t.section != "check" && len(all) < len(nodes):
			found.lose(t.place, "not every node has this, but every node will have [%s]; move it to conf.d to keep it apart", t.path())
		}
	}
	order := []string{"ipvs", "vip", "check", "service"}
	slices.SortStableFunc(doc.tables, func(a, b *table) int {
		return cmp.Compare(slices.Index(order, a.section), slices.Index(order, b.section))
	})
	doc.failover, doc.etcd = failoverOf(nodes, found), pairUp(doc, nodes, found)
	noteStandIns(doc, nodes, found)
	return doc
}

// joinCommands gives a check whose command differs between nodes, as by each one's address, one command for all.
func joinCommands(nodes []*node) {
	tables, cases := map[string][]*table{}, map[string][]string{}
	for _, n := range nodes {
		for _, t := range n.tables {
			if t.command != nil {
				tables[t.name] = append(tables[t.name], t)
				cases[t.name] = append(cases[t.name], fmt.Sprintf("%s) exec %s;;", n.name, shellLine(t.command)))
			}
		}
	}
	for name, all := range tables {
		if !slices.ContainsFunc(all, func(t *table) bool { return !slices.Equal(t.command, all[0].command) }) {
			continue
		}
		joined := config.QuoteList(byNode(append(cases[name], "*) echo no command for this node; exit 1;;")))
		for _, t := range all {
			t.get("exec").items[0].text, t.namesNodes = joined, true
		}
	}
}

// joinServers gives the copies of a service one list, in which a server that not all have names its node.
func joinServers(copies []nodeTable) {
	count := map[string]int{}
	for _, own := range copies {
		if own.get("servers") == nil {
			return
		}
		for _, text := range slices.Compact(own.get("servers").sortedTexts()) {
			count[text]++
		}
	}
	var joined []item
	for i, own := range copies {
		for _, it := range own.get("servers").items {
			if count[it.text] < len(copies) {
				joined, copies[0].namesNodes = append(joined, item{it.place, withNode(it.text, own.node)}), true
			} else if i == 0 {
				joined = append(joined, it)
			}
		}
	}
	for _, own := range copies {
		own.get("servers").items = joined
	}
}

// byNode returns the command that chooses among the arms of a shell's case by the node's name.
func byNode(cases []string) []string {
	return []string{"sh", "-c", "case $VIPD_NODE in " + strings.Join(cases, " ") + " esac"}
}

// noteStandIns asks for the nodes' names if the output goes by names that the operator did not give.
func noteStandIns(doc *document, nodes []*node, found notes) {
	var names []string
	for _, n := range nodes {
		if !n.certain {
			names = append(names, n.name)
		}
	}
	if i := slices.IndexFunc(doc.tables, func(t *table) bool { return t.namesNodes }); i >= 0 && len(names) > 0 {
		found.lose(doc.tables[i].place, "the names %s are stand-ins; replace them everywhere with the hosts' short names, or import again with NODE=FILE", strings.Join(names, ", "))
	}
}

// reconcile deals with each key in which another node's table differs from the one that is kept.
func reconcile(kept, other *table, node string, found notes) {
	for _, e := range slices.Concat(other.entries, kept.entries) {
		ours, theirs := kept.get(e.key), other.get(e.key)
		if slices.Equal(theirs.sortedTexts(), ours.sortedTexts()) {
			continue
		}
		at := other.place
		if theirs != nil {
			at = theirs.items[0].place
		}
		if kept.section == "vip" && e.key == "interface" && ours != nil && theirs != nil {
			ours.omitted = true
			found.note(at, "the nodes' links have different names, so vipd will take the one whose subnet has the address; if none has, set interface in each node's conf.d")
		} else {
			found.lose(at, "%s.%s would differ on %s, and the output has the first node's; to keep both, move the key to each node's conf.d", kept.path(), e.key, node)
		}
	}
}
