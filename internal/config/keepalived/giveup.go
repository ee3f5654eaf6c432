package keepalived

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

// Many checks fail over by stopping keepalived, whatever their weight: the node gives up every VIP until
// somebody starts it again. Such a script runs unedited, in a shell where that command writes a
// file instead, and every VIP requires that the file is not there.

// gaveUpFile is in the unit's runtime directory, which needs no root and is emptied by a restart.
const gaveUpFile = "/run/vipd/gave-up"

// stopping matches a plain command that stops keepalived, after what comes before it on its line.
var stopping = regexp.MustCompile(`(?m)(^(?:` + code + `(?:[;&|({]|\b(?:then|else|do) ))?[ \t]*)` +
	`((?:sudo +)?(?:(?:/[\w/]+/)?(?:systemctl +stop +keepalived(?:\.service)?|service +keepalived +stop|(?:killall|pkill)(?: +-(?:9|15|KILL|TERM))? +keepalived)|` +
	`/etc/(?:rc\.d/)?init\.d/keepalived +stop))([ \t]*(?:$|[;&|>)]| #| \d>))`)

// cutStops returns the commands in a shell script that stop keepalived, and the text without them.
func cutStops(text string) (stops []string, rest string) {
	for _, m := range stopping.FindAllStringSubmatch(text, -1) {
		stops = append(stops, m[2])
	}
	return stops, stopping.ReplaceAllString(text, "${1}:${3}")
}

// givenUp is the key among a role's hooks of those that run when it gives up.
const givenUp = "given up"

// isGentle reports whether a stop lets keepalived run its notify scripts.
func isGentle(stop string) bool {
	return !strings.Contains(stop, " -9 ") && !strings.Contains(stop, " -KILL ")
}

// givingUp returns the command that runs a script, with its arguments, and gives up in place of its stops.
func (s scriptCopy) givingUp(args []string) []string {
	shell, byProgram := s.shell, map[string][]string{}
	for _, stop := range s.stops {
		words := strings.Fields(stop)
		byProgram[words[0]] = append(byProgram[words[0]], shellQuote(strings.Join(words[1:], " ")))
		if strings.Contains(words[0], "/") {
			shell = "bash" // sh has no such names for functions
		}
	}
	var line strings.Builder
	for _, program := range slices.Sorted(maps.Keys(byProgram)) {
		// It exits, since a keepalived that stops kills its scripts.
		fmt.Fprintf(&line, `%[1]s() { case $* in %s) echo 1 >%s; exit;; esac; command %[1]s "$@"; }; `,
			program, strings.Join(slices.Compact(byProgram[program]), "|"), gaveUpFile)
	}
	return append([]string{shell, "-c", line.String() + `. "$0"`}, args...)
}

// requireNotGivenUp makes all of the node's VIPs depend on the file, if one of its checks writes that.
func (c *converter) requireNotGivenUp() {
	at := c.givesUp
	if at == (place{}) {
		return
	}
	name := c.shared.name("check", gaveUpFile, "gave-up")
	for _, t := range c.tables {
		if t.section != "vip" {
			continue
		}
		required := item{at, config.Quote(name)}
		if e := t.get("require"); e != nil {
			e.items = append(e.items, required)
		} else {
			t.setList("require", []item{required})
		}
		r := c.roles[t.name]
		if r.gaveUp = name; c.stopsGently {
			r.hooks[givenUp] = r.hooks["on_stop"]
		}
	}
	t := c.newTable(at, "check", name)
	t.comment = "A check writes this file where it stopped keepalived. Remove it to bring the node back."
	t.set(at, "file", config.Quote(gaveUpFile))
	t.set(at, "reject", `"1"`)
	t.set(at, "interval", quoteDuration(100*time.Millisecond))
	setCounts(t, at, 1, 1)
}
