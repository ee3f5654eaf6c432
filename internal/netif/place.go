package netif

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/mdlayher/netlink"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
)

// place adds the entries that are missing and renews a few of those that are
// due, leaving the rest so as not to hold up a new list. It reports success.
func (p *plumber) place(now time.Time, report func()) bool {
	var due []*entry
	renewals := 0
	for _, e := range p.entries {
		if e.due.After(now) || (e.Placed && renewals >= kernel.BatchMessages) {
			continue
		}
		if e.Placed {
			renewals++
		}
		due = append(due, e)
	}
	p.clearWay(due)

	// A long list is reported in parts, so that announcing can overlap with adding.
	slices.SortStableFunc(due, func(a, b *entry) int { return ipv4First(a.Prefix, b.Prefix) })
	ok, left := true, len(due)
	did := func(count int, succeeded bool) {
		if ok, left = ok && succeeded, left-count; ok && left > 0 {
			report()
		}
	}
	inParts := func(entries []*entry) {
		for part := range slices.Chunk(entries, max(2*kernel.BatchMessages, len(due)/8)) {
			did(len(part), p.put(part, now, p.inTurn))
		}
	}
	rest, bulk := splitOffBulk(due)
	if inParts(rest); len(bulk) > 0 {
		succeeded := p.put(bulk, now, p.together) // in one part, or the kernel's worker would catch up at each pause
		untried := slices.DeleteFunc(slices.Clone(bulk), func(e *entry) bool { return e.due.After(now) })
		did(len(bulk)-len(untried), succeeded)
		inParts(untried)
	}
	return ok
}

// A requester sends each entry's message, and returns the verdicts. One that may take long calls guard as it goes.
type requester func(entries []*entry, messages []netlink.Message, guard func() error) []error

func (p *plumber) inTurn(_ []*entry, messages []netlink.Message, _ func() error) []error {
	return kernel.Request(p.conn, messages)
}

// put adds or renews entries, and reports success.
func (p *plumber) put(due []*entry, now time.Time, request requester) bool {
	life, ok := lifetime(len(p.entries)), true
	fail := func(e *entry, err error) {
		if e.Err == nil || e.Err.Error() != err.Error() { // or each retry would look like news
			e.Err = err
		}
		e.Placed, e.due, ok = false, now.Add(retryAfter), false
	}
	guard := func() error { return nil }
	if slices.ContainsFunc(due, func(e *entry) bool { return !e.Anycast }) {
		guard = func() error { return p.outlast(life) }
	}
	unfenced := guard()
	defer func() { _ = guard() }() // after a pause, the lifetimes began later than the fence was told
	var unmade map[string]error
	if unfenced == nil {
		unmade = p.makeHomes(due)
		p.putLinkLocals(due, life)
	}
	var sent, added []*entry
	var messages []netlink.Message
	for _, e := range due {
		l, err := p.host.home(e.Address)
		if errors.Is(err, errUnmade) {
			err = cmp.Or(unfenced, unmade[e.Virtual()], err)
		}
		at := linkAddr{e.Prefix, l.index}
		if err == nil && !e.Anycast {
			err = unfenced
		}
		if err == nil {
			err = p.host.protectSiblings(p.conn, at)
		}
		if err != nil {
			fail(e, err)
			continue
		}
		e.link, e.covered = l, p.host.covered(at)
		sent = append(sent, e)
		messages = append(messages, labelled(p.host.putMessage(at, markOf(e.Address), life, p.host.ours[at] != unmarked), e.Label))
	}
	for i, err := range request(sent, messages, guard) {
		e := sent[i]
		if errors.Is(err, errUntried) {
			continue
		}
		if err != nil {
			fail(e, explain(err, e.Address))
			continue
		}
		if !e.Placed {
			added = append(added, e)
		}
		if !e.Placed && e.at.index != 0 {
			e.Restored++
		}
		// Rounding lets addresses that came at different times share a wake-up.
		e.at, e.Placed, e.Err, e.due = linkAddr{e.Prefix, e.link.index}, true, nil, now.Add(life/2).Truncate(life/8)
		if p.host.ours[e.at] = markOf(e.Address); !e.Anycast {
			p.held[e.Zoned()] = true
		}
	}
	awaitLocal(p.conn, added)
	return ok
}

func markOf(a plumbing.Address) mark {
	if a.Anycast {
		return markAnycast
	}
	return markFenced
}
