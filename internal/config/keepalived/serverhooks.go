package keepalived

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
)

// maxArgument is the longest that Linux passes to a program.
const maxArgument = 128<<10 - 1

// A serverTransition pairs a real server's state in keepalived with vipd's hook.
type serverTransition struct {
	state, keyword string
	hook           config.Hook
}

var serverTransitions = []serverTransition{{"UP", "notify_up", config.OnServerUp}, {"DOWN", "notify_down", config.OnServerDown}}

// readServerHooks gives a service the scripts and mail of its real servers.
func (c *converter) readServerHooks(t *table, vs *statement, servers []server, f *front, method forwarding, protocol string) {
	t.hooks = map[config.Hook]string{}
	for _, tr := range serverTransitions {
		var scripts, mails serverCase
		for _, s := range servers {
			name := netip.AddrPortFrom(s.addr, s.portBehind(f, method))
			checkers := s.all(checkerKeywords...)
			// With alpha a server starts out down, so its first pass is the news. Otherwise its first failure is.
			alpha := slices.ContainsFunc(checkers, func(k *statement) bool { return isOn(checker{st: k, server: s, vs: vs}.setting("alpha")) })
			up := tr.hook == config.OnServerUp
			scripts.add(name, s.shellLine(c.readCall(c.first(s.statement, tr.keyword)).args), !up || alpha || c.globals.last("rs_init_notifies") != nil)
			mails.add(name, c.mailAboutServer(vs, s, protocol, tr.state), up == alpha)
		}
		// Mail comes last, and not in the background, where a failing farm would start a curl for every server at once.
		script, mail := scripts.line(), mails.line()
		line := cmp.Or(script, mail)
		if script != "" && mail != "" {
			line = script + "; status=$?; " + mail + " && exit $status"
		}
		if line != "" {
			t.hooks[tr.hook] = line
		}
	}
	if s := vs.last("omega"); s != nil && t.hooks[config.OnServerDown] != "" {
		c.notes.lose(s.place, "omega is not carried over: on_server_down does not run when vipd stops; see the VIP's on_stop")
	}
	if s := vs.last("ha_suspend"); s != nil && len(t.hooks) > 0 {
		c.notes.lose(s.place, "ha_suspend is not carried over: every node runs the servers' scripts and sends their mail, not only the holder")
	}
}

// shellLine has the shell fill in the server's address, so that one line can serve for all.
func (s server) shellLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		parts := s.aroundAddress(arg)
		if i == 0 || len(parts) == 1 {
			words[i] = shellQuote(arg)
			continue
		}
		for j, part := range parts {
			if part != "" {
				parts[j] = shellQuote(part)
			}
		}
		words[i] = strings.Join(parts, `"$VIPD_SERVER_HOST"`)
	}
	return strings.Join(words, " ")
}

// aroundAddress splits arg wherever it has the server's address, other than as a piece of a longer one.
func (s server) aroundAddress(arg string) (parts []string) {
	if arg == s.arg(0) {
		return []string{"", ""}
	}
	// Within an argument only vipd's own spelling counts, so that the script gets the same text.
	address, before, after := s.addr.String(), "0123456789.", "0123456789"
	if s.addr.Is6() {
		before, after = "0123456789:", "0123456789abcdefABCDEF:"
	}
	start, at := 0, 0
	for piece := range strings.SplitSeq(arg, address) {
		at += len(piece)
		end := at + len(address)
		if at < len(arg) && !strings.ContainsAny(arg[max(0, at-1):at], before) && !strings.ContainsAny(arg[end:min(end+1, len(arg))], after) {
			parts, start = append(parts, arg[start:at]), end
		}
		at = end
	}
	return append(parts, arg[start:])
}

// A serverCase chooses a line for sh by the server that a hook is about.
type serverCase struct {
	lines   []string
	servers map[string][]string // by line
}

func (sc *serverCase) add(server netip.AddrPort, line string, atStart bool) {
	if line != "" && !atStart {
		line = `[ "$VIPD_REASON" = started ] || ` + line
	}
	if sc.servers == nil {
		sc.servers = map[string][]string{}
	}
	if sc.servers[line] == nil {
		sc.lines = append(sc.lines, line)
	}
	sc.servers[line] = append(sc.servers[line], shellQuote(server.String()))
}

// line leaves the commonest choice to *, so that a large farm of like servers names none of them.
func (sc *serverCase) line() string {
	if len(sc.lines) <= 1 {
		return strings.Join(sc.lines, "")
	}
	usual := slices.MaxFunc(sc.lines, func(a, b string) int { return cmp.Compare(len(sc.servers[a]), len(sc.servers[b])) })
	if len(sc.servers[usual]) == 1 { // it is that server's own, and not for one that is added later
		usual = ""
	}
	var arms strings.Builder
	for _, line := range sc.lines {
		if line != usual {
			fmt.Fprintf(&arms, "%s) %s;; ", strings.Join(sc.servers[line], "|"), line)
		}
	}
	if usual != "" {
		fmt.Fprintf(&arms, "*) %s;; ", usual)
	}
	return "case $VIPD_SERVER in " + arms.String() + "esac"
}

// writeServerHooks gives a service one command for each hook, which does on each node what that node's file did.
func writeServerHooks(t *table, copies []nodeTable, found notes) {
	hooked := false
	for _, tr := range serverTransitions {
		var lines, cases []string
		for _, own := range copies {
			line := own.hooks[tr.hook]
			lines, cases = append(lines, line), append(cases, fmt.Sprintf("%s) %s;;", own.node, line))
		}
		command := []string{"sh", "-c", lines[0]}
		if len(slices.Compact(lines)) > 1 {
			command, t.namesNodes = byNode(cases), true
		}
		if len(command[2]) > maxArgument {
			found.lose(t.place, "%s is left out: the servers' scripts are too many for one command; write one that goes by VIPD_SERVER", tr.hook)
		} else if command[2] != "" {
			t.set(t.place, string(tr.hook), config.QuoteList(command))
			hooked = true
		}
	}
	if hooked {
		t.set(t.place, "hook_timeout", hookTimeout)
	}
}
