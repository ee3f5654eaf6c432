package keepalived

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
)

// A converter turns one node's statements into tables.
type converter struct {
	*node
	files  fileSystem
	notes  notes
	shared *catalog

	globals     *statement
	trackable   map[string]map[string]*statement // the definitions, by the keyword that tracks them and by name
	vmacs       map[string]vmac                  // by the link's name
	ownMACs     map[*statement]string            // of the instances that have use_vmac
	tablePaths  map[string]bool
	identities  map[string]bool        // of the VIPs
	scripts     map[string]*scriptCopy // by the path of the copy
	givesUp     place                  // a check that stops keepalived
	stopsGently bool                   // and not always by SIGKILL
	vips        []*vip
	owners      map[netip.Addr]*vip
	listened    int          // addresses and ports of virtual servers so far
	rules       map[bool]int // that have been given a priority, by whether they are IPv6
}

func convert(n *node, files fileSystem, shared *catalog, found notes) error {
	c := &converter{
		node: n, files: files, notes: found, shared: shared, globals: &statement{},
		vmacs: map[string]vmac{}, ownMACs: map[*statement]string{}, owners: map[netip.Addr]*vip{}, rules: map[bool]int{},
		tablePaths: map[string]bool{}, identities: map[string]bool{}, scripts: map[string]*scriptCopy{},
	}
	for _, defs := range n.root.all("global_defs") {
		c.globals.block = append(c.globals.block, defs.block...)
	}
	c.trackable = map[string]map[string]*statement{
		"track_script":  byName(c.definitions("vrrp_script")),
		"track_process": byName(c.definitions("vrrp_track_process")),
		"track_file":    byName(c.definitions("track_file", "vrrp_track_file")),
	}
	for _, definitions := range c.trackable {
		for _, s := range definitions {
			s.whole = true // until something tracks it, it has no effect
		}
	}
	c.convertVRRP()
	c.findMasters()
	c.requireNotGivenUp()
	if len(c.owners) > config.MaxAddresses {
		return fmt.Errorf("%s: there are %d addresses, and vipd's limit is %d", n.root.file, len(c.owners), config.MaxAddresses)
	}
	c.convertTimeouts()
	if err := c.convertLVS(); err != nil {
		return err
	}
	c.noteUnused(n.root)
	return nil
}

// definitions returns the top blocks of one kind. Of those with one name, keepalived goes by the first.
func (c *converter) definitions(keywords ...string) (blocks []*statement) {
	seen := map[string]bool{}
	for _, s := range c.root.all(keywords...) {
		switch {
		case len(s.args()) == 0 && s.keyword() == "vrrp_script":
			c.notes.note(s.place, "this vrrp_script has no name, so nothing tracks it, in keepalived or here")
		case len(s.args()) == 0:
			c.notes.lose(s.place, "%s is left out: it has no name", s.keyword())
		case seen[s.arg(0)]:
			c.notes.note(s.place, "a second %s %s is ignored, as in keepalived", s.keyword(), s.arg(0))
		case len(s.args()) > 1 && (s.keyword() == "vrrp_instance" || s.keyword() == "vrrp_sync_group"):
			c.notes.lose(s.place, "%s is left out, as in keepalived: its name must be one word", s.keyword())
		default:
			seen[s.arg(0)], blocks = true, append(blocks, s)
			continue
		}
		s.whole = true
	}
	return blocks
}

func byName(blocks []*statement) map[string]*statement {
	named := make(map[string]*statement, len(blocks))
	for _, s := range blocks {
		named[s.arg(0)] = s
	}
	return named
}

// first is last for the keywords of which keepalived ignores a second.
func (c *converter) first(block *statement, keyword string) *statement {
	matches := block.all(keyword)
	if len(matches) == 0 {
		return nil
	}
	for _, s := range matches[1:] {
		c.notes.note(s.place, "a second %s is ignored, as in keepalived", keyword)
	}
	return matches[0]
}

// belong makes t the table where whatever is lost of blocks is marked, unless they have one.
func (c *converter) belong(t *table, blocks ...*statement) {
	for _, s := range blocks {
		if c.shared.homes[s.place] == "" {
			c.shared.homes[s.place] = t.path()
		}
		c.belong(t, s.block...)
	}
}

// newTable starts the table at path, or returns nil if the node has it already.
func (c *converter) newTable(at place, section, name string) *table {
	t := &table{place: at, section: section, name: name}
	if c.tablePaths[t.path()] {
		return nil
	}
	c.tablePaths[t.path()] = true
	c.tables = append(c.tables, t)
	return t
}

// A catalog gives each thing one name, distinct and the same on every node.
type catalog struct {
	names     map[string]string // by section and identity
	taken     map[string]int    // by section and name
	vipOf     map[netip.Addr]string
	routerIDs map[netip.Addr]string // the first node's virtual_router_id for each address
	homes     map[place]string      // the path of the table that each line went into
	unread    map[string]bool       // the scripts that have been reported for having no copy
	said      map[string]bool       // the notes on scripts, which many lines may name
	root      privilegeHint
	patterns  config.Patterns
}

func newCatalog() *catalog {
	return &catalog{
		names: map[string]string{}, taken: map[string]int{}, vipOf: map[netip.Addr]string{},
		homes: map[place]string{}, unread: map[string]bool{}, said: map[string]bool{}, routerIDs: map[netip.Addr]string{},
	}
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
