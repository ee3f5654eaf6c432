package keepalived

import (
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

// A converter turns one node's statements into tables.
type converter struct {
	*node
	notes  notes
	shared *catalog

	globals  *statement
	scripts  map[string]*statement // vrrp_script, by name
	made     map[string]bool       // the paths of the tables so far
	vips     []*vip
	owners   map[netip.Addr]*vip
	listened int // addresses and ports of virtual servers so far
}

func convert(n *node, shared *catalog, found notes) error {
	c := &converter{
		node: n, notes: found, shared: shared,
		globals: &statement{}, scripts: map[string]*statement{}, made: map[string]bool{}, owners: map[netip.Addr]*vip{},
	}
	for _, defs := range n.root.all("global_defs") {
		c.globals.block = append(c.globals.block, defs.block...)
	}
	for _, s := range n.root.all("vrrp_script") {
		c.scripts[s.arg(0)] = s
		s.whole = true // until something tracks it, it never runs
	}
	c.convertVRRP()
	if len(c.owners) > config.MaxAddresses {
		return fmt.Errorf("%s: there are %d addresses, and vipd's limit is %d", n.root.file, len(c.owners), config.MaxAddresses)
	}
	if err := c.convertLVS(); err != nil {
		return err
	}
	c.noteUnused(n.root)
	return nil
}

// newTable starts the table at path, or returns nil if the node has it already.
func (c *converter) newTable(at place, section, name string) *table {
	t := &table{place: at, section: section, name: name}
	if c.made[t.path()] {
		return nil
	}
	c.made[t.path()] = true
	c.tables = append(c.tables, t)
	return t
}

// A catalog gives each thing one name, distinct and the same on every node.
type catalog struct {
	names     map[string]string // by section and identity
	taken     map[string]int    // by section and name
	vipOf     map[netip.Addr]string
	sandboxed bool // the note on how scripts run has been given
}

func newCatalog() *catalog {
	return &catalog{names: map[string]string{}, taken: map[string]int{}, vipOf: map[netip.Addr]string{}}
}

// name returns the name in section of the thing with this identity, as near to wanted as it can be.
func (c *catalog) name(section, identity, wanted string) string {
	if name, ok := c.names[section+" "+identity]; ok {
		return name
	}
	if wanted = strings.ReplaceAll(asName(wanted), ".", "-"); wanted == "" {
		wanted = section
	}
	wanted = wanted[:min(len(wanted), 55)] // leaves room for a number
	name := wanted
	for c.taken[section+" "+name] > 0 {
		c.taken[section+" "+wanted]++
		name = fmt.Sprintf("%s-%d", wanted, c.taken[section+" "+wanted])
	}
	c.taken[section+" "+name]++
	c.names[section+" "+identity] = name
	return name
}

var notInName = regexp.MustCompile(`[^a-z0-9_.-]+`)

// asName returns the valid name that is nearest to s, or "".
func asName(s string) string {
	s = strings.Trim(notInName.ReplaceAllString(strings.ToLower(s), "-"), "-_.")
	return s[:min(len(s), 63)]
}

// text returns the only argument of s.
func (c *converter) text(s *statement) string {
	if len(s.args()) > 1 {
		c.notes.add(s.place, "%s takes one value, so the rest of the line is ignored", s.keyword())
	}
	return s.arg(0)
}

// number returns the argument of s, or fallback if there is none or it is no whole number.
func (c *converter) number(s *statement, fallback int) int {
	if s == nil {
		return fallback
	}
	n, err := strconv.ParseInt(c.text(s), 10, 32)
	if err != nil {
		c.notes.add(s.place, "%s %q is not a whole number; %d is used", s.keyword(), s.arg(0), fallback)
		return fallback
	}
	return int(n)
}

// timer is number for seconds, which may have a fraction.
func (c *converter) timer(s *statement, fallback time.Duration) time.Duration {
	if s == nil {
		return fallback
	}
	seconds, err := strconv.ParseFloat(c.text(s), 64)
	if valid := err == nil && seconds >= 0 && seconds <= math.MaxInt32; !valid {
		c.notes.add(s.place, "%s %q is not a number of seconds; %s is used", s.keyword(), s.arg(0), config.FormatDuration(fallback))
		return fallback
	}
	return time.Duration(math.Round(seconds*1e6)) * time.Microsecond
}

// placeOf returns where s is, or fallback if it is absent.
func placeOf(s *statement, fallback place) place {
	if s == nil {
		return fallback
	}
	return s.place
}
