package keepalived

import (
	"bytes"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A script's text can show that it will not work under vipd. These patterns find the common cases, not all.

// inCode matches the start of a line up to a word that is in no comment or quotes.
const inCode = `(?m)^(?:[^#\n"']|"[^"\n]*"|'[^'\n]*')*?\b`

var (
	// hidden matches the paths that the packaged unit does not see.
	hidden = regexp.MustCompile(`^/(tmp|var/tmp|home|root)/`)
	// privileged matches commands that are known to fail without root.
	privileged = regexp.MustCompile(`(?m)^[^#\n]*?(?:^|[\s/;&|('"])(` +
		`systemctl +(?:-\S+ +)*(?:start|stop|restart|reload|try-restart|reload-or-restart|kill)|(?:service +|init\.d/)\S+ +(?:start|stop|restart|reload)|` +
		`(?:sudo|su|mount|umount|docker|podman|ip6?tables|ipvsadm|drbdadm|modprobe) |conntrackd\b|sysctl +-w|(?:killall|kill|pkill) +-0)`)
	// controlling matches commands that stop keepalived, or ask whether it runs.
	controlling = regexp.MustCompile(inCode + `(?:(?:systemctl|service|supervisorctl|docker|killall|pkill|kill|pidof|pgrep) [^\n#;&|>]*\b|init\.d/)` +
		`keepalived(?:\.service|\.pid)?(?:$|[^\w/.-])`)
	linkLike    = regexp.MustCompile(`[\w.-]+`)
	scriptLike  = regexp.MustCompile(`^\S+\.(sh|bash|py|pl)$`)
	systemPaths = []string{".", "/bin", "/sbin", "/usr/bin", "/usr/sbin"}
)

// inspect looks at a command that keepalived runs as user, and at the scripts in it that lie beside the file.
func (c *converter) inspect(s *statement, args []string, user string) {
	texts := []string{strings.Join(args, " ")}
	for i, arg := range args {
		if !scriptLike.MatchString(arg) && (i > 0 || slices.Contains(systemPaths, path.Dir(arg))) {
			continue
		}
		script, found := c.scriptText(s, arg)
		if texts = append(texts, script); !found && s.keyword() == "script" && c.shared.unread == (place{}) {
			c.shared.unread = s.place
			c.notes.note(s.place, "a check that fails over by stopping keepalived will do so no more; to have %s and the others read for that, copy them beside this file", arg)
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
	c.notePrivileges(s, args, text, user)
}

func (c *converter) loseControl(s *statement) {
	c.notes.lose(s.place, "this script stops or looks for keepalived, which will be gone; to give up the VIP, a check in its require must exit 1")
}

// scriptText returns the copy of a script, which is under its path from /etc/keepalived or its bare name.
// The text is given only once for each node, since thousands of lines may name it.
func (c *converter) scriptText(s *statement, program string) (text string, found bool) {
	for _, name := range []string{strings.TrimPrefix(program, "/etc/keepalived/"), path.Base(program)} {
		file := filepath.Join(filepath.Dir(s.file), name)
		if c.scriptsRead[file] {
			return "", true
		}
		if len(c.files.glob(globEscaper.Replace(file))) == 1 {
			if data, err := c.files.read(file); err == nil {
				c.scriptsRead[file] = true
				data, _, _ = bytes.Cut(data[:min(len(data), 1<<16)], []byte{0}) // a binary has no lines
				return string(data), true
			}
		}
	}
	return "", false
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
		found.note(h.place, `scripts will run as the user vipd, in a sandbox; %s, see "Scripts that need root" in docs/security.md`, h.why)
	}
}
