package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/sys/printable"
)

const (
	// maxProblems bounds a report, and with it the work spent on suggestions.
	maxProblems = 200
	// maxMessage bounds a message, which may quote a value of any length.
	maxMessage = 400
)

// Error lists every mistake in a configuration, in the order of the files.
type Error struct {
	Problems []Problem
	Omitted  int // further mistakes, past the length of a useful list
}

// Error returns one line for each mistake.
func (e *Error) Error() string {
	lines := make([]string, 0, len(e.Problems)+1)
	for _, p := range e.Problems {
		lines = append(lines, p.String())
	}
	if e.Omitted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", e.Omitted))
	}
	return strings.Join(lines, "\n")
}

// Problem is one mistake.
type Problem struct {
	File    string // empty for flags and for VIPs added at run time
	Line    int    // zero if it concerns the whole file
	Key     string // such as "vip.web"; empty at the top level
	Message string // the cause and, where one is known, the fix
}

// String returns "file:line: key: message", safe to print on a terminal.
func (p Problem) String() string {
	place := p.File
	if place != "" && p.Line > 0 {
		place = fmt.Sprintf("%s:%d", place, p.Line)
	}
	parts := slices.DeleteFunc([]string{place, p.Key, p.Message}, func(s string) bool { return s == "" })
	return printable.Text(strings.Join(parts, ": "))
}

// shorten cuts the middle out of s if it is longer than limit bytes.
func shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit/2]+"…"+s[len(s)-limit/2:], "")
}

// A reading is one pass over a configuration: what its values need to know,
// and the mistakes found so far.
type reading struct {
	dir       string  // where relative paths start
	reference []Table // for saying where a misplaced key belongs
	fromEtcd  bool    // keys that run programs are refused
	files     []string
	values    int
	patterns  Patterns
	found     Error
}

func (r *reading) add(p Problem) {
	if r.full() {
		r.found.Omitted++
		return
	}
	p.Message = shorten(p.Message, maxMessage)
	r.found.Problems = append(r.found.Problems, p)
}

func (r *reading) full() bool { return len(r.found.Problems) >= maxProblems }

func (r *reading) err() error {
	if len(r.found.Problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.found.Problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(slices.Index(r.files, a.File), slices.Index(r.files, b.File)), cmp.Compare(a.Line, b.Line))
	})
	return &r.found
}
