package fence

import (
	"net/netip"

	"github.com/google/nftables"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// The fence's tables go by each of these names in turn, changing at a rebuild.
const (
	tableName      = "vipd_fence"
	spareTableName = tableName + "2"
)

func tablesNamed(name string) []*nftables.Table {
	return []*nftables.Table{{Name: name, Family: nftables.TableFamilyINet}, {Name: name, Family: nftables.TableFamilyARP}}
}

func allTables() []*nftables.Table {
	return append(tablesNamed(tableName), tablesNamed(spareTableName)...)
}

// ruleset is the fence in the kernel. It takes a transaction to make one, and to
// attach or detach it, which happens only while it guards nothing. After an
// error it is of no more use.
type ruleset struct {
	layout
	nft      *kernel.NFT
	name     string
	links    []string // that have a scope
	refused  []netip.Addr
	tables   []*table
	attached bool
	alone    bool // the tables of the other name have gone
	seal     *kernel.Seal
}

// newRuleset queues empty tables.
func newRuleset(n *kernel.NFT, control *kernel.Control, name string, links []string, refused []netip.Addr) *ruleset {
	r := &ruleset{nft: n, name: name, links: links, refused: refused, seal: n.Seal(tablesNamed(name)...)}
	r.members = map[netip.Addr]*member{}
	n.ReplaceTables(tablesNamed(name))
	for _, t := range tablesNamed(name) {
		r.tables = append(r.tables, newTable(n, control, t, links, refused))
	}
	return r
}

// hook attaches or detaches the tables.
func (r *ruleset) hook(attached bool) error {
	if attached == r.attached {
		return nil
	}
	for _, t := range r.tables {
		if attached {
			t.attach()
		} else {
			t.detach()
		}
	}
	r.attached = attached
	r.hookLinks()
	return r.seal.Commit(r.checkSets)
}

// hookLinks leaves virtual links to the old tables until those go, because new ones begin with every link shut.
func (r *ruleset) hookLinks() {
	if r.attached && r.alone {
		for _, t := range r.tables {
			t.hookLinks()
		}
	}
}

// replace deletes the tables of the other name, and from then on watches for their return.
func (r *ruleset) replace(other string) error {
	r.alone, r.step = true, Step
	r.hookLinks()
	r.nft.DiscardTables(tablesNamed(other))
	r.seal = r.nft.Seal(allTables()...)
	return r.seal.Commit(r.checkSets)
}

// check returns an error if another program has changed the tables.
func (r *ruleset) check() error { return r.seal.Check(r.checkSets) }

func (r *ruleset) checkSets() error {
	for _, t := range r.tables {
		if !t.life.runs() || !t.hasSome(r.listed) || !t.hasLinks(r.layout.links) {
			return kernel.ErrChanged
		}
		t.gate.again = 0 // a timer that was deleted looks like one that has ended, so the next sync restarts them
	}
	return nil
}

// sync makes the kernel match holds, and guard them beyond then. It returns when it next has work.
func (r *ruleset) sync(holds []Hold, then clock.Instant, s *settings, now func() clock.Instant) (again clock.Instant, err error) {
	if err := r.hook(true); err != nil {
		return 0, err
	}
	p := r.plan(holds, now(), s.timing)
	r.planLinks(&p, s.Virtual)
	again = p.again
	for _, t := range r.tables {
		if err := t.life.outlast(then, now()); err != nil {
			return 0, err
		}
		if err := t.follow(p, now); err != nil {
			return 0, err
		}
		again = min(again, t.gate.again)
	}
	return again, nil
}

// ends is when the tables stop guarding, at the soonest.
func (r *ruleset) ends() clock.Instant { return min(r.tables[0].life.ends, r.tables[1].life.ends) }
