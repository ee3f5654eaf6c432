package keepalived

import (
	"fmt"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

// convertTracking makes a check of all that can put v in the fault state, and
// returns their names.
func (c *converter) convertTracking(v *vip) (required []item) {
	seen := map[string]bool{}
	require := func(at place, name string) {
		if name != "" && !seen[name] {
			seen[name], required = true, append(required, item{at, config.Quote(name)})
		}
	}
	carriers := map[string]bool{}
	for _, a := range v.addresses {
		carriers[a.link] = true
	}
	trackLink := func(at place, link string) {
		if carriers[link] {
			return // vipd watches the links of a VIP's addresses anyway
		}
		name := c.shared.name("check", "link "+link, "link-"+link)
		if t := c.newTable(at, "check", name); t != nil {
			t.set(at, "link", config.Quote(link))
			t.set(at, "rise", "1")
			t.set(at, "fall", "1")
		}
		require(at, name)
	}
	for _, block := range v.blocks() {
		primary := block.last("interface")
		if ignored := block.last("dont_track_primary"); ignored != nil && carriers[primary.arg(0)] {
			c.notes.add(ignored.place, "dont_track_primary is not carried over: vipd moves a VIP whose link is down")
		} else if ignored == nil && primary != nil {
			trackLink(primary.place, primary.arg(0))
		}
		for _, entry := range block.entries("track_interface") {
			if c.decisive(entry, nil) {
				trackLink(entry.place, entry.words[0])
			}
		}
		for _, entry := range block.entries("track_script") {
			require(entry.place, c.trackScript(entry))
		}
	}
	return required
}

// decisive reports whether the failure of what entry tracks means giving the
// VIP up. weight is the default from the thing's own definition.
func (c *converter) decisive(entry, weight *statement) bool {
	amount, own := after(entry.args(), "weight")
	_, reversed := after(entry.args(), "reverse")
	if !own {
		amount = weight.arg(0)
	}
	if !reversed && !slices.Contains(entry.args(), "noreverse") && !slices.Contains(entry.args(), "no_reverse") {
		_, reversed = after(weight.args(), "reverse")
	}
	switch {
	case amount != "" && amount != "0":
		c.notes.add(entry.place, "%s is not carried over: with weight %s it only shifts the priority, and vipd has no such thing; "+
			"if a node that fails it should never hold the VIP, make it a [check] and add it to require", entry.words[0], amount)
	case reversed:
		c.notes.add(entry.place, "%s is not carried over: vipd cannot require that a check fails", entry.words[0])
	case !own && len(entry.args()) > 0 && !slices.Contains([]string{"noreverse", "no_reverse"}, entry.arg(0)):
		c.notes.add(entry.place, "only the first name on a line is tracked, so %s is not", entry.arg(0))
		return true
	default:
		return true
	}
	return false
}

// trackScript returns the check for one line of track_script, or "".
func (c *converter) trackScript(entry *statement) string {
	script := c.scripts[entry.words[0]]
	if script == nil {
		c.notes.add(entry.place, "there is no vrrp_script %s", entry.words[0])
		return ""
	}
	if !c.decisive(entry, script.last("weight")) {
		return ""
	}
	name := c.shared.name("check", "script "+script.arg(0), script.arg(0))
	t := c.newTable(script.place, "check", name)
	if t == nil {
		return name
	}
	script.whole = false
	if s := script.last("script"); s != nil {
		t.set(s.place, "exec", config.QuoteList(c.command(s, c.text(s))))
	}
	interval := c.timer(script.last("interval"), time.Second)
	timeout := script.last("timeout")
	t.set(script.place, "interval", quoteDuration(interval))
	t.set(script.place, "timeout", quoteDuration(c.fitTimeout(placeOf(timeout, script.place), c.timer(timeout, interval), interval)))
	for _, key := range []string{"rise", "fall"} {
		s := script.last(key)
		t.set(placeOf(s, script.place), key, fmt.Sprint(c.number(s, 1)))
	}
	return name
}

// fitTimeout keeps a check's timeout within its interval, as vipd demands.
func (c *converter) fitTimeout(at place, timeout, interval time.Duration) time.Duration {
	if timeout > interval {
		c.notes.add(at, "the timeout of %s is cut to the interval, %s", config.FormatDuration(timeout), config.FormatDuration(interval))
	}
	if timeout == 0 {
		return interval
	}
	return min(timeout, interval)
}

func quoteDuration(d time.Duration) string { return config.Quote(config.FormatDuration(d)) }
