package keepalived

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vipd-project/vipd/internal/config"
)

var (
	quotedText  = regexp.MustCompile(`'[^']*'|"[^"]*"|\\.`)
	shellSyntax = regexp.MustCompile("[|&;<>`$*]|^\\s*(exit|if|!|\\[\\[|\\w+=\\S*)\\s")
	shellSafe   = regexp.MustCompile(`^[\w./:,@%+-]+$`)
)

// command returns the arguments of the script that s names in text.
func (c *converter) command(s *statement, text string) (args []string) {
	if !c.shared.sandboxed {
		c.shared.sandboxed = true
		c.notes.add(s.place, "this and all other scripts will run as the user vipd, in its sandbox, and hooks for 10s at most; "+
			`any that needs root needs the packaged "privileged" drop-in`)
	}
	if shellSyntax.MatchString(quotedText.ReplaceAllString(text, "")) {
		c.notes.add(s.place, "the script has shell syntax, so it is given to sh -c; check that it does not need bash")
		return []string{"sh", "-c", text}
	}
	words, closed := splitter{script: true}.split(text)
	for _, w := range words {
		args = append(args, w.text)
	}
	if !closed || !utf8.ValidString(strings.Join(args, " ")) || strings.ContainsRune(text, utf8.RuneError) {
		c.notes.add(s.place, "the script has an open quote or bytes that are not UTF-8; check its arguments")
	}
	return args
}

func shellQuote(arg string) string {
	if shellSafe.MatchString(arg) {
		return arg
	}
	return "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
}

// inTurn returns one command that runs all of commands, since a hook takes only one.
func inTurn(commands [][]string) []string {
	if len(commands) == 1 {
		return commands[0]
	}
	var lines []string
	for _, args := range commands {
		var quoted []string
		for _, arg := range args {
			quoted = append(quoted, shellQuote(arg))
		}
		lines = append(lines, strings.Join(quoted, " "))
	}
	return []string{"sh", "-c", strings.Join(lines, "; ")}
}

// A hook gathers the scripts for one of a VIP's transitions.
type hook struct {
	place
	key, keyword, state string
	commands            [][]string
}

func (c *converter) convertHooks(v *vip, t *table) {
	for _, h := range []hook{
		{key: "on_acquire", keyword: "notify_master", state: "MASTER"},
		{key: "on_release", keyword: "notify_backup", state: "BACKUP"},
	} {
		for _, block := range v.blocks() {
			sort, priority := "INSTANCE", c.number(block.last("priority"), 100)
			if block == v.group {
				sort, priority = "GROUP", 0
			}
			c.addScript(&h, block.last(h.keyword))
			c.addScript(&h, block.last("notify"), sort, block.arg(0), h.state, fmt.Sprint(priority))
		}
		if len(h.commands) > 0 {
			t.set(h.place, h.key, config.QuoteList(inTurn(h.commands)))
		}
	}
	for _, block := range v.blocks() {
		for _, s := range block.all("notify_fault", "notify_stop") {
			if !slices.Equal(s.args(), block.last("notify_backup").args()) {
				c.notes.add(s.place, "%s is not carried over: on_release runs for every release, with the cause in VIPD_REASON", s.keyword())
			}
		}
	}
}

func (c *converter) addScript(h *hook, s *statement, extra ...string) {
	if s == nil {
		return
	}
	if len(s.args()) > 1 {
		c.notes.add(s.place, "%q after the script names a user, which is not carried over; arguments go inside the quotes", s.arg(1))
	}
	if h.state == "BACKUP" {
		c.notes.add(s.place, "as on_release, the script runs whenever this node gives the VIP up, and no longer at start")
	}
	args := c.command(s, s.arg(0))
	if len(extra) > 0 && len(args) == 3 && args[0] == "sh" && args[2] == s.arg(0) {
		args = []string{"sh", "-c", args[2] + ` "$@"`, "sh"}
	}
	h.place, h.commands = s.place, append(h.commands, append(args, extra...))
}
