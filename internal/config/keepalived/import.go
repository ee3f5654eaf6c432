// Package keepalived turns keepalived's configuration into vipd's. It follows
// keepalived.conf(5).
//
// Each node's file is expanded into lines (expand.go), parsed into statements
// (parse.go) and converted into tables (vrrp.go, lvs.go). The nodes' tables are
// then merged (merge.go) and written out (output.go). A statement that no step
// has used ends up as a note, so nothing is dropped in silence.
package keepalived

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/vipd-project/vipd/internal/sys/printable"
)

// Source is one node's keepalived.conf.
type Source struct {
	Node string // also what @ conditions are compared with; empty if not known
	Path string
}

// Result is the outcome of an import.
type Result struct {
	TOML  string // config.Parse accepts it
	Notes []Note // in the order of files and lines
}

// Note says where behaviour is changed or lost.
type Note struct {
	place
	Message string
}

// String returns "file:line: message", safe to print on a terminal.
func (n Note) String() string { return printable.Text(n.place.String() + ": " + n.Message) }

// place is a line of a file.
type place struct {
	file string
	line int
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

// notes is a set, since one file may be read for several nodes.
type notes map[Note]bool

func (n notes) add(at place, format string, args ...any) {
	n[Note{at, fmt.Sprintf(format, args...)}] = true
}

func (n notes) sorted() []Note {
	return slices.SortedFunc(maps.Keys(n), func(a, b Note) int {
		return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.line, b.line), cmp.Compare(a.Message, b.Message))
	})
}

// Import returns one vipd configuration for the nodes whose files are given.
func Import(sources []Source) (Result, error) { return importFrom(disk{}, sources) }

func importFrom(files fileSystem, sources []Source) (Result, error) {
	found := notes{}
	nodes, err := readNodes(files, sources, found)
	if err != nil {
		return Result{}, err
	}
	shared := newCatalog()
	for _, n := range nodes {
		if err := convert(n, shared, found); err != nil {
			return Result{}, err
		}
	}
	if !slices.ContainsFunc(nodes, func(n *node) bool { return len(n.root.all("vrrp_instance", "virtual_server")) > 0 }) {
		return Result{}, errors.New("found no vrrp_instance and no virtual_server; is this keepalived's configuration, with its includes?")
	}
	text, err := merge(nodes, found).checkedText(found)
	if err != nil {
		return Result{}, err
	}
	return Result{TOML: text, Notes: found.sorted()}, nil
}
