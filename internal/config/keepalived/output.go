package keepalived

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/sys/printable"
)

// A document is the TOML to be written. Every piece knows the line that it came from.
type document struct {
	failover time.Duration
	etcd     string // that table's keys, if the files tell what they should be
	tables   []*table
}

type table struct {
	place
	section, name string
	comment       string
	entries       []*entry
	dropped       bool
	command       []string               // of an exec check
	hooks         map[config.Hook]string // of a service, as lines for sh
	namesNodes    bool                   // its keys go by the nodes' names
	addresses     []address              // of a VIP
}

type entry struct {
	key     string
	items   []item // one, unless list
	list    bool
	omitted bool
	vital   bool // without it the table would mean something else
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
func (d *document) checkedText(homes map[place]string, found notes) (string, error) {
	for round := 1; ; round++ {
		w := d.write(homes, found)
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
			o.drop(p, found)
		}
	}
}

// An origin is what a line of the output was written from. item is nil for a header.
type origin struct {
	table *table
	entry *entry
	item  *item
}

func (o origin) drop(p config.Problem, found notes) {
	at, reason := o.table.place, p.Message
	if o.item != nil {
		at = o.item.place
	}
	if o.item == nil || o.entry.vital {
		found.lose(at, "[%s] is left out: %s", o.table.path(), reason)
		o.table.dropped = true
		return
	}
	if strings.HasPrefix(p.Key, o.table.path()+".servers.check") {
		found.lose(at, "this server has the service's check, and not its own: %s", reason)
		o.item.text = withoutCheck(o.item.text)
		return
	}
	found.lose(at, "left out of %s.%s: %s", o.table.path(), o.entry.key, reason)
	o.item.text = ""
}

type writer struct {
	strings.Builder
	lines   int
	origins map[int]origin
	losses  map[string][]Note // still to be marked, by the path of their table
}

func (w *writer) line(o origin, format string, args ...any) {
	text := fmt.Sprintf(format+"\n", args...)
	w.WriteString(text)
	w.lines += strings.Count(text, "\n")
	w.origins[w.lines] = o
}

// mark writes a FILL IN for each loss of the table at path that passes test.
func (w *writer) mark(path string, test func(Note) bool) {
	w.losses[path] = slices.DeleteFunc(w.losses[path], func(n Note) bool {
		if !test(n) {
			return false
		}
		w.line(origin{}, "# FILL IN: %s", printable.Text(fmt.Sprintf("%s (%s)", n.Message, n.place)))
		return true
	})
}

func everyLoss(Note) bool { return true }

func (d *document) write(homes map[place]string, found notes) *writer {
	w := &writer{origins: map[int]origin{}, losses: map[string][]Note{}}
	for _, n := range found.sorted() {
		if n.Loss {
			w.losses[homes[n.place]] = append(w.losses[homes[n.place]], n)
		}
	}
	w.line(origin{}, "# Imported from keepalived. Before using it, deal with each comment that says FILL IN.")
	w.mark("", everyLoss)
	if d.failover > 0 {
		w.line(origin{}, "\n# As long as keepalived waited for a silent master. Without this line it is 500ms.\nfailover = %s", quoteDuration(d.failover))
	}
	w.line(origin{}, "\n[etcd]\n%s", cmp.Or(d.etcd, `# FILL IN: without etcd, each node stands alone and nothing fails over. Either name one that you run:
#endpoints = ["http://192.0.2.11:2379", "http://192.0.2.12:2379", "http://192.0.2.13:2379"]
# or three nodes to run embedded etcd, with a secret from "vipd init". The third need hold nothing.
#members = { lb1 = "192.0.2.1", lb2 = "192.0.2.2", lb3 = "192.0.2.3" }
#secret_file = "secret"`))
	for _, t := range d.tables {
		w.table(t)
	}
	return w
}

// table writes each loss above the key that came from the same line, or else under the header.
func (w *writer) table(t *table) {
	if t.dropped {
		w.line(origin{}, "")
		w.mark(t.path(), everyLoss)
		return
	}
	w.line(origin{table: t}, "\n[%s]", t.path())
	if t.comment != "" {
		w.line(origin{}, "# %s", t.comment)
	}
	keyAt := map[place]*entry{}
	for _, e := range t.entries {
		for _, it := range e.items {
			if keyAt[it.place] == nil && it.place != t.place {
				keyAt[it.place] = e
			}
		}
	}
	w.mark(t.path(), func(n Note) bool { return keyAt[n.place] == nil })
	for _, e := range t.entries {
		w.mark(t.path(), func(n Note) bool { return keyAt[n.place] == e })
		w.entry(t, e)
	}
}

// entry writes each item on a line of its own, so that a mistake's line names the item.
func (w *writer) entry(t *table, e *entry) {
	e.items = slices.DeleteFunc(e.items, func(it item) bool { return it.text == "" })
	switch {
	case len(e.items) == 0, e.omitted:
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
