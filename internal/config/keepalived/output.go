package keepalived

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

// A document is the TOML to be written. Every piece knows the line that it came from.
type document struct {
	failover time.Duration
	standIns []string // names of nodes that the operator did not give
	tables   []*table
}

type table struct {
	place
	section, name string
	comment       string
	entries       []*entry
	dropped       bool
}

type entry struct {
	key   string
	items []item // one, unless list
	list  bool
	vital bool // without it the table would mean something else
}

// An item is a value in TOML's syntax. An empty one has been dropped.
type item struct {
	place
	text string
}

func (t *table) path() string { return strings.TrimSuffix(t.section+"."+t.name, ".") }

func (t *table) set(at place, key, text string) *entry {
	e := &entry{key: key, items: []item{{at, text}}}
	t.entries = append(t.entries, e)
	return e
}

// setList sets key unless there are no items.
func (t *table) setList(key string, items []item) {
	if len(items) > 0 {
		t.entries = append(t.entries, &entry{key: key, items: items, list: true})
	}
}

func (t *table) get(key string) *entry {
	if i := slices.IndexFunc(t.entries, func(e *entry) bool { return e.key == key }); i >= 0 {
		return t.entries[i]
	}
	return nil
}

func (e *entry) sortedTexts() (texts []string) {
	if e != nil {
		for _, it := range e.items {
			texts = append(texts, it.text)
		}
	}
	slices.Sort(texts)
	return texts
}

// maxRounds bounds how often the output is checked and pruned.
const maxRounds = 20

// checkedText returns the document less whatever vipd refuses, with vipd's
// reason as a note. So the rules live in one place, and the output obeys them.
func (d *document) checkedText(found notes) (string, error) {
	for round := 1; ; round++ {
		w := d.write()
		_, err := config.Parse("", []byte(w.String()))
		refused, ok := errors.AsType[*config.Error](err)
		if !ok {
			return w.String(), err
		}
		for _, p := range refused.Problems {
			o := w.origins[p.Line]
			if o.table == nil || round == maxRounds {
				return "", fmt.Errorf("too much of the result would be refused, such as: %s", p)
			}
			o.drop(p.Message, found)
		}
	}
}

// An origin is what a line of the output was written from. item is nil for a header.
type origin struct {
	table *table
	entry *entry
	item  *item
}

func (o origin) drop(reason string, found notes) {
	at := o.table.place
	if o.item != nil {
		at = o.item.place
	}
	if o.item == nil || o.entry.vital {
		found.add(at, "[%s] is left out: %s", o.table.path(), reason)
		o.table.dropped = true
		return
	}
	found.add(at, "left out of %s.%s: %s", o.table.path(), o.entry.key, reason)
	o.item.text = ""
}

type writer struct {
	strings.Builder
	lines   int
	origins map[int]origin
}

func (w *writer) line(o origin, format string, args ...any) {
	text := fmt.Sprintf(format+"\n", args...)
	w.WriteString(text)
	w.lines += strings.Count(text, "\n")
	w.origins[w.lines] = o
}

func (d *document) write() *writer {
	w := &writer{origins: map[int]origin{}}
	w.line(origin{}, "# Imported from keepalived. Before using it, deal with each comment that says FILL IN.")
	if len(d.standIns) > 0 {
		w.line(origin{}, "#\n# FILL IN: the names %s are stand-ins. Replace them with the hosts' short names.", strings.Join(d.standIns, ", "))
	}
	if d.failover > 0 {
		w.line(origin{}, "\n# As long as keepalived waited for a silent master. Without this line it is 500ms.\nfailover = %s", quoteDuration(d.failover))
	}
	w.line(origin{}, `
[etcd]
# FILL IN: without etcd, each node stands alone and nothing fails over. Either name one that you run:
#endpoints = ["http://192.0.2.11:2379", "http://192.0.2.12:2379", "http://192.0.2.13:2379"]
# or three nodes to run embedded etcd, with a secret from "vipd init". The third need hold nothing.
#members = { lb1 = "192.0.2.1", lb2 = "192.0.2.2", lb3 = "192.0.2.3" }
#secret_file = "secret"`)
	for _, t := range d.tables {
		if t.dropped {
			continue
		}
		w.line(origin{table: t}, "\n[%s]", t.path())
		if t.comment != "" {
			w.line(origin{}, "# %s", t.comment)
		}
		for _, e := range t.entries {
			w.entry(t, e)
		}
	}
	return w
}

// entry writes each item on a line of its own, so that a mistake's line names the item.
func (w *writer) entry(t *table, e *entry) {
	e.items = slices.DeleteFunc(e.items, func(it item) bool { return it.text == "" })
	switch {
	case len(e.items) == 0:
	case !e.list:
		w.line(origin{t, e, &e.items[0]}, "%s = %s", e.key, e.items[0].text)
	case len(e.items) == 1:
		w.line(origin{t, e, &e.items[0]}, "%s = [%s]", e.key, e.items[0].text)
	default:
		w.line(origin{table: t}, "%s = [", e.key)
		for i := range e.items {
			w.line(origin{t, e, &e.items[i]}, "  %s,", e.items[i].text)
		}
		w.line(origin{table: t}, "]")
	}
}
