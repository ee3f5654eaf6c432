package keepalived

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A script's text can show that it will not work under vipd. These patterns find the common cases, not all.

// code matches the start of a line up to a point that is in no comment or quotes.
const code = `(?:[^#\n"']|"[^"\n]*"|'[^'\n]*')*?`

var (
	// hidden matches the paths that the packaged unit does not see.
	hidden = regexp.MustCompile(`^/(tmp|var/tmp|home|root)/`)
	// privileged matches commands that are known to fail without root.
	privileged = regexp.MustCompile(`(?m)^[^#\n]*?(?:^|[\s/;&|('"])(` +
		`systemctl +(?:-\S+ +)*(?:start|stop|restart|reload|try-restart|reload-or-restart|kill)|(?:service +|init\.d/)\S+ +(?:start|stop|restart|reload)|` +
		`(?:sudo|su|mount|umount|docker|podman|ip6?tables|ipvsadm|drbdadm|modprobe) |conntrackd\b|sysctl +-w|(?:killall|kill|pkill) +-0)`)
	// controlling matches commands that stop keepalived, or ask whether it runs.
	controlling = regexp.MustCompile(`(?m)^` + code + `\b(?:(?:systemctl|service|supervisorctl|docker|killall|pkill|kill|pidof|pgrep) [^\n#;&|>]*\b|init\.d/)` +
		`keepalived(?:\.service|\.pid)?(?:$|[^\w/.-])`)
	forShell    = regexp.MustCompile(`^#! *(/usr)?/bin/(env +)?(ba)?sh *$`)
	linkLike    = regexp.MustCompile(`[\w.-]+`)
	scriptLike  = regexp.MustCompile(`^\S+\.(sh|bash|py|pl)$`)
	systemPaths = []string{".", "/bin", "/sbin", "/usr/bin", "/usr/sbin"}
)

// A scriptCopy is what the copy of a script says of how to run it.
type scriptCopy struct {
	shell     string   // sh or bash, if it is plainly for one of them
	bare      bool     // it has no #! line
	returns   bool     // its lines end in carriage returns
	stops     []string // its commands that stop keepalived
	text      string   // without those, until it has been inspected: thousands of lines may name the script
	selfCheck []string // its match of that pattern, if any
	habits
}

// inspect looks at a command that keepalived runs as user, and at the scripts in it that
// lie beside the file. It returns the command as vipd is to run it.
func (c *converter) inspect(s *statement, args []string, user string) (ours []string) {
	ours = args
	texts := []string{strings.Join(args, " ")}
	for i, arg := range args {
		if i > 1 && args[i-1] == "-c" && strings.HasSuffix(args[i-2], "sh") {
			c.noteHabits(s, "this command", habitsOf(arg))
		}
		installed := slices.Contains(systemPaths, path.Dir(arg)) && !strings.HasPrefix(arg, "./")
		if !scriptLike.MatchString(arg) && (i > 0 || installed) {
			continue
		}
		var own scriptCopy
		if known := c.readScript(s, arg); known != nil {
			own, known.text = *known, ""
			texts = append(texts, own.text)
			c.noteHabits(s, arg, own.habits)
		} else if !c.shared.unread[arg] {
			c.shared.unread[arg] = true
			c.notes.note(s.place, "%s was not read, and would no longer work if it stops keepalived or has no #! line; copy it beside this file and import again", arg)
		}
		if own.returns {
			c.notes.lose(s.place, "%s has carriage returns, with which it cannot run, and keepalived counts a check that cannot as passing; remove them and import again", arg)
		}
		if i == 0 && own.bare {
			c.notes.lose(s.place, "%s has no #! line, so keepalived runs it only if built with libmagic, and Debian's is not; the output gives it to %s: see that it works", arg, own.shell)
			ours = append([]string{own.shell}, args...)
		}
		if i == 1 && slices.Contains([]string{"sh", "bash"}, path.Base(args[0])) {
			own.shell = path.Base(args[0])
		} else if i > 0 {
			own.shell = ""
		}
		if len(own.stops) > 0 && (own.shell == "" || s.keyword() != "script") {
			c.loseControl(s)
		} else if len(own.stops) > 0 {
			c.notes.note(s.place, "where this script stops keepalived, the node will give up its VIPs until you remove %s or restart vipd", gaveUpFile)
			ours, c.givesUp = own.givingUp(args[i:]), s.place
			c.stopsGently = c.stopsGently || slices.ContainsFunc(own.stops, isGentle)
		}
	}
	text := strings.Join(texts, "\n")
	if controlling.MatchString(text) {
		c.loseControl(s)
	}
	for _, word := range linkLike.FindAllString(text, -1) {
		if v, ok := c.vmacs[word]; ok {
			c.notes.lose(s.place, "this script names keepalived's link %s; vipd's is %s, and only the holder has it", word, v.ours())
		}
	}
	if s.keyword() == "script" && len(texts) > 1 { // a restart in a check's script has a note of its own
		text = restarting.ReplaceAllStringFunc(text, func(line string) string {
			return strings.TrimSuffix(line, restarting.FindStringSubmatch(line)[1])
		})
	}
	c.notePrivileges(s, args, text, user)
	return ours
}

func (c *converter) loseControl(s *statement) {
	c.notes.lose(s.place, "this script stops or looks for keepalived, which will be gone; to give up the VIP, a check in its require must exit 1")
}

// readScript reads the copy of a script, which is under its path from /etc/keepalived or its bare name.
// It returns nil if there is none.
func (c *converter) readScript(s *statement, program string) *scriptCopy {
	for _, name := range []string{strings.TrimPrefix(program, "/etc/keepalived/"), path.Base(program)} {
		file := filepath.Join(filepath.Dir(s.file), name)
		if known, ok := c.scripts[file]; ok {
			return known
		}
		if len(c.files.glob(globEscaper.Replace(file))) != 1 {
			continue
		}
		if data, err := c.files.read(file); err == nil {
			own := parseScript(string(data[:min(len(data), 1<<16)]))
			c.scripts[file] = &own
			return &own
		}
	}
	return nil
}

func parseScript(text string) (s scriptCopy) {
	first, _, _ := strings.Cut(text, "\n")
	if strings.Contains(first, "\x00") { // a binary
		return scriptCopy{}
	}
	s.returns = strings.Contains(first, "\r")
	if s.bare = !strings.HasPrefix(first, "#!"); s.bare || forShell.MatchString(first) {
		if s.shell = "sh"; strings.Contains(first, "bash") {
			s.shell = "bash"
		}
	}
	s.stops, s.text = cutStops(strings.ReplaceAll(text, "\\\n", " "))
	if s.bare || strings.Contains(first, "sh") {
		s.habits, s.selfCheck = habitsOf(s.text), selfCheck.FindStringSubmatch(text)
	}
	return s
}

// A privilegeHint is the one line that an import says about root: on the script that most plainly needs it.
type privilegeHint struct {
	place
	why       string
	certainty int
}

func (c *converter) notePrivileges(s *statement, args []string, text, user string) {
	hint := privilegeHint{s.place, "if one needs root", 1}
	if user == "root" {
		hint = privilegeHint{s.place, "if this one needs root, as which it ran", 2}
	}
	if i := slices.IndexFunc(args, hidden.MatchString); i >= 0 {
		hint = privilegeHint{s.place, "this one uses " + hidden.FindString(args[i]) + ", which that hides: to allow it", 3}
	} else if m := privileged.FindStringSubmatch(text); m != nil {
		hint = privilegeHint{s.place, "this one needs root, for " + strings.Join(strings.Fields(m[1]), " ") + ": to allow that", 3}
	}
	if hint.certainty > c.shared.root.certainty {
		c.shared.root = hint
	}
	if user != "" && !slices.Contains([]string{"root", "nobody", "keepalived_script"}, user) {
		c.notes.lose(s.place, "this ran as the user %s and will run as vipd; give that user what it needs", user)
	}
}

func (h privilegeHint) report(found notes) {
	if h.certainty > 0 {
		found.note(h.place, "scripts will run as the user vipd, in a sandbox; %s, %s", h.why, seeRoot)
	}
}
