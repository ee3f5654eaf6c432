package keepalived

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

const (
	// pollEvery is how often vipd looks at a process or a file, where keepalived hears from the kernel.
	pollEvery = 500 * time.Millisecond
	// nonZero matches the content of a track_file that keepalived reads as other than 0.
	nonZero = `^[+-]?(0*[1-9]|0[xX]0*[1-9a-fA-F])`
	// patience is as far as an interval is stretched to fit a longer timeout.
	patience = 5 * time.Second
)

// checkFor returns the name of the check that passes when k leaves the node at its best, or "" if there is none.
func (c *converter) checkFor(k *tracked) string {
	identity, wanted := k.kind+" "+k.name, k.name
	var write func(*table)
	switch k.kind {
	case "track_file":
		key := c.fileKey(k)
		identity += " " + key
		write = func(t *table) { c.fileCheck(t, k.definition, key) }
	case "track_interface":
		wanted, write = "link-"+k.name, func(t *table) {
			t.set(k.place, "link", config.Quote(k.name))
			setCounts(t, k.place, 1, 1)
		}
	case "track_script":
		write = func(t *table) { c.scriptCheck(t, k.definition) }
		if !k.reverse && c.alwaysPasses(k.definition) {
			if k.weight <= 0 {
				return ""
			}
			// Its weight still adds to the priority.
			write = func(t *table) { t.set(k.place, "exec", `["true"]`) }
		}
	case "track_process":
		write = func(t *table) { c.processCheck(t, k.definition) }
	}
	if k.reverse {
		c.notes.lose(k.place, "%s is not carried over: with reverse its failure is what counts, and vipd has no such check", k.name)
		return ""
	}
	name := c.shared.name("check", identity, wanted)
	if t := c.newTable(placeOf(k.definition, k.place), "check", name); t != nil {
		if write(t); k.definition != nil {
			k.definition.whole = k.kind == "track_script" && c.alwaysPasses(k.definition)
			c.belong(t, k.definition)
		}
	}
	return name
}

func setCounts(t *table, at place, rise, fall int) {
	t.set(at, "rise", strconv.Itoa(rise))
	t.set(at, "fall", strconv.Itoa(fall))
}

func (c *converter) scriptCheck(t *table, script *statement) {
	interval := c.wholeSeconds(script.last("interval"), time.Second)
	given := script.last("timeout")
	timeout := c.wholeSeconds(given, interval)
	if s := script.last("script"); s != nil {
		args := c.words(s, c.text(s))
		if quiet := discarding.ReplaceAllString(s.arg(0), ""); quiet != s.arg(0) {
			args = c.words(s, quiet)
			c.notes.note(s.place, "the redirection is left out: keepalived 2.2.7 passes it as arguments, which can fail the check, and vipd needs none")
			s = &statement{place: s.place, words: []string{s.keyword(), quiet}}
		}
		if native, ok := recognise(args); ok {
			if t.set(s.place, native.key, config.Quote(native.target)); native.limit > 0 {
				timeout = min(timeout, native.limit)
			}
			if native.target == "keepalived" {
				c.loseControl(s)
			}
			if native.key == "file" {
				c.noteHidden(s.place, native.target)
			}
			if native.difference != "" {
				c.notes.note(s.place, "%s", native.difference)
			}
		} else {
			t.command = c.command(s, args, script.last("user").arg(0))
			t.set(s.place, "exec", config.QuoteList(t.command))
		}
	}
	script.last("user")
	stretched, timeout := c.fitTimeout(placeOf(given, script.place), interval, timeout)
	t.set(script.place, "interval", quoteDuration(stretched))
	t.set(script.place, "timeout", quoteDuration(timeout))
	for _, key := range []string{"rise", "fall"} {
		s := script.last(key)
		count := c.number(s, 1, 1<<31-1, 1)
		if t.set(placeOf(s, script.place), key, strconv.Itoa(count)); key == "fall" && count > 1 && stretched != interval {
			t.set(script.place, "retry_interval", quoteDuration(interval)) // a failure is still confirmed at the old pace
		}
	}
}

// fitTimeout keeps a check's timeout within its interval, as vipd demands. A
// later verdict does less harm than a wrong one, so the interval gives way first.
func (c *converter) fitTimeout(at place, interval, timeout time.Duration) (_, _ time.Duration) {
	if timeout <= interval {
		return interval, timeout
	}
	both := min(timeout, max(interval, patience))
	c.notes.note(at, "a timeout of %s cannot go with an interval of %s, so both are %s",
		config.FormatDuration(timeout), config.FormatDuration(interval), config.FormatDuration(both))
	return both, both
}

func (c *converter) processCheck(t *table, definition *statement) {
	s := c.first(definition, "process")
	if s == nil {
		return
	}
	name := s.arg(0)
	if whole := definition.last("full_command", "param_match") != nil; whole || len(s.args()) > 1 {
		name = name[strings.LastIndexByte(name, '/')+1:]
		c.notes.lose(s.place, "any process named %s will pass; to match its command line, use exec with pgrep -f", name)
	}
	if quorum := definition.last("quorum"); c.number(quorum, 1, 65535, 1) > 1 {
		c.notes.lose(quorum.place, "one process will pass; to count them, use an exec check")
	}
	runs := func(keyword string) int {
		delay := c.timer(definition.last(keyword, "delay"), time.Microsecond, time.Hour, 0)
		return 1 + int((delay+pollEvery-1)/pollEvery)
	}
	t.set(s.place, "process", config.Quote(name))
	t.set(s.place, "interval", quoteDuration(pollEvery))
	setCounts(t, definition.place, runs("fork_delay"), runs("terminate_delay"))
}

// fileKey returns expect or reject: whether the node is better off with a number other than 0 in the file.
// keepalived multiplies that number by the weight, and a product of -254 or less is a fault.
func (c *converter) fileKey(k *tracked) string {
	reverse := k.reverse
	if k.reverse = false; reverse {
		k.weight = -k.weight
	}
	switch {
	case k.weight == -254:
		k.weight = 0
		return "reject"
	case k.weight == 1 || k.weight == -1:
		c.notes.lose(k.place, "the number in %s shifts the priority, but the check only tells 0 from any other; see that it passes for the better node", k.name)
	case k.weight != 0:
		c.notes.note(k.place, "any number but 0 in %s counts as 1", k.name)
	}
	if k.weight > 0 || k.weight == 0 && reverse {
		return "expect"
	}
	return "reject"
}

func (c *converter) fileCheck(t *table, definition *statement, key string) {
	s := c.first(definition, "file")
	if s == nil {
		return
	}
	path := c.text(s)
	c.noteHidden(s.place, path)
	if initial := definition.last("init_file"); initial != nil {
		if strings.ContainsAny(fmt.Sprint(initial.args()), "123456789") {
			c.notes.lose(initial.place, "vipd does not write %s, and takes a missing file as 0; write it at boot", path)
		} else {
			c.notes.note(initial.place, "vipd does not write %s, and takes a missing file as 0", path)
		}
	}
	t.set(s.place, "file", config.Quote(path))
	t.set(s.place, key, "'"+nonZero+"'")
	t.set(s.place, "interval", quoteDuration(pollEvery))
	setCounts(t, definition.place, 1, 1)
}

func (c *converter) noteHidden(at place, path string) {
	if dir := hidden.FindString(path); dir != "" {
		c.notes.lose(at, "the packaged unit does not see the host's %s; keep the file elsewhere, such as under /run", dir)
	}
}
