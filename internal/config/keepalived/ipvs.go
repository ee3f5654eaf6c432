package keepalived

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

// ipvsTable returns the node's [ipvs], which starts at the first line that needs it.
func (c *converter) ipvsTable(at place) *table {
	if i := slices.IndexFunc(c.tables, func(t *table) bool { return t.section == "ipvs" }); i >= 0 {
		return c.tables[i]
	}
	return c.newTable(at, "ipvs", "")
}

// convertSync carries over lvs_sync_daemon, or its older form inside an instance.
func (c *converter) convertSync(instances []*statement, named map[string]*statement) {
	var s *statement
	for _, line := range c.globals.all("lvs_sync_daemon") {
		switch {
		case s != nil:
			c.notes.note(line.place, "a second lvs_sync_daemon is ignored, as in keepalived")
		case len(line.args()) == 0:
			c.notes.note(line.place, "lvs_sync_daemon is ignored, as in keepalived: it names no link")
		default:
			s = line
		}
	}
	name, _ := after(s.args(), "inst")
	instance := named[cmp.Or(name, s.arg(1))]
	for _, candidate := range instances {
		switch old := candidate.last("lvs_sync_daemon_interface"); {
		case old == nil || s != nil:
		case len(old.args()) == 0:
			c.notes.lose(old.place, "lvs_sync_daemon_interface has no link's name on its line, so keepalived 2.2.7 exits when it reads this; "+
				"to copy connections, set sync in [ipvs]")
		default:
			s, instance = old, candidate
		}
	}
	if s == nil {
		return
	}
	id := instance.last("virtual_router_id")
	if given, ok := after(s.args(), "id"); ok {
		id = &statement{place: s.place, words: []string{"id", given}}
	}
	for _, option := range []string{"maxlen", "port", "ttl", "group"} {
		if _, ok := after(s.args(), option); ok {
			c.notes.lose(s.place, "the sync daemon's %s is not carried over; vipd uses the kernel's default", option)
		}
	}
	c.ipvsTable(s.place).set(s.place, "sync", fmt.Sprintf("{ interface = %s, id = %d }", config.Quote(s.arg(0)), c.number(id, 0, 255, 0)))
}

// mostLVSTimeout is keepalived's bound, in seconds.
const mostLVSTimeout = 31 * 24 * 60 * 60

// timeoutKeys are vipd's keys by the options of lvs_timeouts.
var timeoutKeys = map[string]string{"tcp": "tcp", "tcpfin": "tcp_fin", "udp": "udp"}

// convertTimeouts carries over lvs_timeouts, of which several lines add up.
func (c *converter) convertTimeouts() {
	var at place
	given := map[string]time.Duration{}
	for _, s := range c.globals.all("lvs_timeouts") {
		at = s.place
		for args := s.args(); len(args) > 0; args = args[1:] {
			option := args[0]
			if timeoutKeys[option] == "" || len(args) == 1 {
				c.notes.note(at, "%.64q is ignored, as in keepalived: lvs_timeouts takes tcp, tcpfin and udp, each with its seconds", option)
				continue
			}
			args = args[1:]
			if n, err := strconv.Atoi(args[0]); err != nil || n < 0 || n > mostLVSTimeout {
				c.notes.note(at, "%s %.64q is ignored, as in keepalived: it is not a whole number from 0 to %d", option, args[0], mostLVSTimeout)
			} else {
				given[timeoutKeys[option]] = time.Duration(n) * time.Second
			}
		}
	}
	var keys []string
	for key, timeout := range given {
		if timeout > config.MaxIdleTimeout {
			timeout = config.MaxIdleTimeout
			c.notes.lose(at, "the %s timeout is cut to %s, the most that every kernel takes", key, config.FormatDuration(timeout))
		}
		if timeout > 0 { // zero leaves the kernel's
			keys = append(keys, key+" = "+quoteDuration(timeout))
		}
	}
	if slices.Sort(keys); len(keys) > 0 {
		c.ipvsTable(at).set(at, "timeouts", "{ "+strings.Join(keys, ", ")+" }")
	}
}
