package keepalived

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
)

// hookTimeout stands for keepalived's having no limit. One that hangs holds up the VIP's next, so it needs some.
const hookTimeout = `"5m"`

// transitions pairs keepalived's states with vipd's hooks.
var transitions = []struct{ state, keyword, key string }{
	{"MASTER", "notify_master", "on_acquire"},
	{"BACKUP", "notify_backup", "on_standby"},
	{"FAULT", "notify_fault", "on_fault"},
	{"STOP", "notify_stop", "on_stop"},
}

// A call is one script at one transition.
type call struct {
	place
	args []string
	// priority is the instance's, before weights, if the script gets that as its last argument.
	priority int
	line     string // for a shell, in place of args
}

func (c *converter) readHooks(v *vip, r *role) {
	for i, block := range v.blocks() {
		sort, priority := "GROUP", 0
		if block != v.group {
			sort, priority = "INSTANCE", r.members[i].priority
		}
		notify := c.first(block, "notify")
		general := c.readCall(notify)
		c.noteNameAsLink(notify, block.arg(0))
		for _, tr := range transitions {
			if own := c.readCall(c.first(block, tr.keyword)); len(own.args) > 0 {
				r.hooks[tr.key] = append(r.hooks[tr.key], own)
			}
			if len(general.args) > 0 {
				args := append(slices.Clone(general.args), sort, block.arg(0), tr.state)
				if block == v.group {
					args = append(args, "0")
				}
				r.hooks[tr.key] = append(r.hooks[tr.key], call{place: general.place, args: args, priority: priority})
			}
			if mail, ok := c.mailAbout(block, tr.state); ok { // first, so that the hook has a script's exit status
				r.hooks[tr.key] = slices.Insert(r.hooks[tr.key], 0, mail)
			}
		}
	}
}

// readCall reads KEYWORD SCRIPT [USER [GROUP]].
func (c *converter) readCall(s *statement) call {
	if s == nil {
		return call{}
	}
	if len(s.args()) > 1 && s.arg(1) != "root" {
		c.notes.note(s.place, "%q after the script names a user; arguments go inside the quotes", s.arg(1))
	}
	args := c.words(s, s.arg(0))
	for i, arg := range args {
		if v, ok := c.vmacs[arg]; ok && s.keyword() == "notify_master" { // at any other transition vipd has no such link
			args[i] = v.ours()
		}
	}
	args = c.command(s, args, s.arg(1))
	if s.keyword() == "notify" && slices.Equal(args, []string{"sh", "-c", s.arg(0)}) {
		args = []string{"sh", "-c", s.arg(0) + ` "$@"`, "sh"}
	}
	return call{place: s.place, args: args}
}

// writeHooks gives a VIP one command for each transition, which does on each node what that node's file did.
func writeHooks(t *table, nodes []candidate, wanted []string) {
	hooked := false
	for _, tr := range transitions {
		i := slices.IndexFunc(nodes, func(n candidate) bool { return len(n.callsAt(tr.key)) > 0 })
		if i < 0 {
			continue
		}
		var lines, cases []string
		var plain []string
		for _, n := range nodes {
			var line string
			line, plain = n.hookLine(tr.key, wanted)
			lines, cases = append(lines, line), append(cases, fmt.Sprintf("%s) %s;;", n.node.name, line))
		}
		if len(slices.Compact(lines)) > 1 {
			plain, t.namesNodes = byNode(cases), true
		} else if plain == nil {
			plain = []string{"sh", "-c", lines[0]}
		}
		t.set(nodes[i].callsAt(tr.key)[0].place, tr.key, config.QuoteList(plain))
		hooked = true
	}
	if hooked {
		t.set(t.place, "hook_timeout", hookTimeout)
	}
}

// callsAt returns all that a hook may run.
func (r *role) callsAt(key string) []call {
	if key == "on_fault" && r.gaveUp != "" {
		return slices.Concat(r.hooks[key], r.hooks[givenUp])
	}
	return r.hooks[key]
}

// hookLine returns a node's scripts for one hook as a line for sh, and as arguments if they need no shell.
func (r *role) hookLine(key string, wanted []string) (line string, plain []string) {
	line, plain = r.callLine(r.hooks[key], wanted)
	if key == "on_fault" && r.gaveUp != "" { // giving up is a fault to vipd, and was a stop
		if stop, _ := r.callLine(r.hooks[givenUp], wanted); stop != line {
			return fmt.Sprintf(`case " $VIPD_FAILING " in *" %s "*) %s;; *) %s;; esac`, r.gaveUp, stop, line), nil
		}
	}
	return line, plain
}

func (r *role) callLine(calls []call, wanted []string) (line string, plain []string) {
	var steps []string
	for _, c := range calls {
		if c.line != "" {
			plain, steps = nil, append(steps, c.line)
			continue
		}
		if plain = c.args; c.priority > 0 {
			plain = append(slices.Clone(plain), strconv.Itoa(r.effective(c.priority, 0)))
		}
		var failures strings.Builder
		for _, w := range r.weights {
			if c.priority > 0 && c.priority != owner && slices.Contains(wanted, w.check) {
				fmt.Fprintf(&failures, `case " $VIPD_FAILING " in *" %s "*) p=$((p-%d));; esac; `, w.check, w.size())
			}
		}
		if failures.Len() == 0 {
			steps = append(steps, shellLine(plain))
			continue
		}
		plain, steps = nil, append(steps, fmt.Sprintf("p=%d; %s%s $((p<1?1:p>254?254:p))", c.priority+r.bonus(), failures.String(), shellLine(c.args)))
	}
	if len(steps) != 1 {
		plain = nil
	}
	return strings.Join(steps, "; "), plain
}
