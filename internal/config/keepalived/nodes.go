package keepalived

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// maxNodes bounds the readings of a file that is full of @ conditions.
const maxNodes = 64

// A node is one host's view of its file, and what that converts to.
type node struct {
	name    string
	certain bool // the operator gave the name
	root    *statement
	tables  []*table
	roles   map[string]*role // by VIP
	masters []string         // the VIPs for which it has state MASTER
}

// readNodes parses each source. A lone file with @ conditions and no node's
// name is read once for each name that the conditions mention.
func readNodes(files fileSystem, sources []Source, found notes) ([]*node, error) {
	work := &budget{}
	var nodes []*node
	read := func(s Source, certain bool, into notes) (*expander, error) {
		e := &expander{files: files, id: s.Node, work: work, notes: into, defined: map[string]string{}}
		if err := e.file(s.Path, 0); err != nil {
			return nil, err
		}
		root, err := parse(s.Path, e.lines, into)
		nodes = append(nodes, &node{name: s.Node, certain: certain, root: root, roles: map[string]*role{}})
		return e, err
	}
	for _, s := range sources {
		first := notes{}
		e, err := read(s, s.Node != "", first)
		if err != nil {
			return nil, err
		}
		if s.Node != "" || len(e.ids) == 0 {
			maps.Copy(found, first)
			continue
		}
		if len(sources) > 1 {
			return nil, fmt.Errorf("%s: an @ condition depends on whose file this is; write NODE=%s", e.firstCondition, s.Path)
		}
		if len(e.ids) == 1 {
			found.lose(e.firstCondition, "read only as the node %q sees it; give NODE=FILE for each node", e.ids[0])
		}
		nodes = nil
		for _, id := range e.ids {
			if _, err := read(Source{Node: id, Path: s.Path}, false, found); err != nil {
				return nil, err
			}
		}
	}
	return nodes, nameNodes(nodes)
}

// nameNodes gives every node a distinct, valid name. Without one from the
// operator or a condition, the first thing that tells the nodes apart stands in.
func nameNodes(nodes []*node) error {
	standIns := []func(int, *node) string{
		func(_ int, n *node) string { return n.root.last("global_defs").last("router_id", "lvs_id").arg(0) },
		func(_ int, n *node) string {
			return strings.TrimSuffix(filepath.Base(n.root.file), filepath.Ext(n.root.file))
		},
		func(_ int, n *node) string { return filepath.Base(filepath.Dir(n.root.file)) },
		func(i int, _ *node) string { return fmt.Sprint("node", i+1) },
	}
	for _, standIn := range standIns {
		var names []string
		for i, n := range nodes {
			name := n.name
			if name == "" {
				name = standIn(i, n)
			}
			if name = asName(name); name != "" && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		if len(names) == len(nodes) {
			for i, n := range nodes {
				n.name = names[i]
			}
			return nil
		}
	}
	return fmt.Errorf("the %d nodes need different names; give NODE=FILE for each", len(nodes))
}
