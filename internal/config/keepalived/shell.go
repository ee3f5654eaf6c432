package keepalived

import (
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
)

// habits are what a shell script does that turns out otherwise under vipd. The patterns find the common cases, not all.
type habits struct {
	restart  string // a command that starts a service
	writes   string // a file that the sandbox keeps it from writing
	sleeps   bool
	linkArgs []string     // the words, such as $2, that it takes for a link's name
	plumbs   []netip.Addr // that it adds to a link, or removes
}

const (
	// commandStart matches a line up to the start of one of its commands.
	commandStart = `(?m)^(?:` + code + `(?:[;&|({)]|\b(?:if|then|else|do) ))?[ \t]*`
	reference    = `\$\{?(\w+)\}?`
)

var (
	assignment = regexp.MustCompile(`(?m)^[ \t]*(?:(?:export|local|readonly) +)?(\w+)=["']?([^\s"';]+)`)
	variable   = regexp.MustCompile(reference)
	restarting = regexp.MustCompile(commandStart + `((?:sudo +)?(?:/[\w/.]+/)?` +
		`(?:systemctl +(?:-\S+ +)*(?:re)?start +[\w@.$-]+|(?:service +|init\.d/)\S+ +(?:re)?start))`)
	lookingFor = regexp.MustCompile(`\b(?:ps +-\w*C|pidof|pgrep|killall|pkill|grep)(?: +-\w+)* +["']?([\w.-]+)`)
	running    = regexp.MustCompile(`^\s*(?:(?:then|else|do|sudo|nohup|exec|setsid)\s+)*([\w/.-]+)(\s.*)?$`)
	// asking matches the arguments with which a server's program only reports or signals.
	asking      = regexp.MustCompile(`\s(-[tTvVs]|--version|status)\b`)
	redirecting = regexp.MustCompile(`(?:>|\btee(?: +-a)? )[ \t]*"?(/[^\s"';&|)]+)`)
	inert       = regexp.MustCompile(`"[^"\n]*"|'[^'\n]*'|(?m:(?:^|\s)#.*)`)
	writable    = regexp.MustCompile(`^/(dev|tmp|var/tmp|proc/(sys/net|self)|(var/)?run/vipd|var/lib/vipd)/`)
	sleeping    = regexp.MustCompile(commandStart + `(?:/usr)?(?:/bin/)?sleep +(?:[^\n]*[^&\s])[ \t]*$`)
	plumbingUse = regexp.MustCompile(`\bip +(?:-\S+ +)*a\w* +(?:add|del\w*|replace) +"?([[:xdigit:].:]+)`)
	linkUse     = regexp.MustCompile(`(?:\b(?:conf|neigh|class/net)[./]|(?:\bdev|\blink set|\bifconfig|\bethtool|\b(?:ip6?tables|arping)\b.* -[ioI]) +)"?(\$\d)`)
)

func habitsOf(text string) (h habits) {
	text = inert.ReplaceAllStringFunc(withValues(text), func(s string) string {
		if s[0] != '"' && s[0] != '\'' { // a comment
			return s[:strings.IndexByte(s, '#')]
		}
		return strings.ReplaceAll(s, ">", " ")
	})
	h.restart, h.sleeps = restartIn(text), sleeping.MatchString(text)
	for _, m := range redirecting.FindAllStringSubmatch(text, -1) {
		if h.writes == "" && !writable.MatchString(m[1]) {
			h.writes = m[1]
		}
	}
	for _, m := range linkUse.FindAllStringSubmatch(text, -1) {
		h.linkArgs = append(h.linkArgs, m[1])
	}
	for _, m := range plumbingUse.FindAllStringSubmatch(text, -1) {
		if addr, err := netip.ParseAddr(m[1]); err == nil {
			h.plumbs = append(h.plumbs, addr)
		}
	}
	return h
}

// withValues puts in place of each variable the first word that the script last gives it.
func withValues(text string) string {
	values := map[string]string{}
	fill := func(s string) string {
		return variable.ReplaceAllStringFunc(s, func(use string) string {
			name := strings.Trim(use, "${}")
			if value, ok := values[name]; ok {
				return value
			}
			return "$" + name
		})
	}
	for _, m := range assignment.FindAllStringSubmatch(text, -1) {
		if value := fill(m[2]); len(value) <= 128 { // values made of values could grow without end
			values[m[1]] = value
		}
	}
	return fill(text)
}

// restartIn returns a command that starts a service: through the init system, or by running a program that the script looks for.
func restartIn(text string) string {
	if m := restarting.FindStringSubmatch(text); m != nil {
		return strings.Join(strings.Fields(m[1]), " ")
	}
	sought := map[string]bool{}
	for _, m := range lookingFor.FindAllStringSubmatch(text, -1) {
		sought[m[1]] = !slices.Contains([]string{"grep", "keepalived"}, m[1])
	}
	commands := strings.FieldsFunc(quotedText.ReplaceAllString(text, "x"), func(r rune) bool { return strings.ContainsRune("\n;&|{}()", r) })
	for _, command := range commands {
		if m := running.FindStringSubmatch(command); m != nil && sought[path.Base(m[1])] && !asking.MatchString(m[2]) {
			return m[1]
		}
	}
	return ""
}
