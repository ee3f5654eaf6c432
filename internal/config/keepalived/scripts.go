package keepalived

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

var (
	// noProgram matches the first word of a line that only a shell can run.
	noProgram   = regexp.MustCompile(`^(exit|if|for|while|case|cd|!|\[\[|\(.*|\{|\w+=.*)$`)
	operator    = regexp.MustCompile("^(\\||&&|\\$\\(|`)|;$")
	redirection = regexp.MustCompile(`^([\d&]?[<>]|&$)`)
	discarding  = regexp.MustCompile(`(\s+([12&]?>>? ?/dev/null|2>&1))+\s*$`)
	shellSafe   = regexp.MustCompile(`^[\w./:,@%+-]+$`)
)

// words returns the arguments of the script that s names in text.
func (c *converter) words(s *statement, text string) (args []string) {
	words, closed := splitter{script: true}.split(unescaped(text))
	for _, w := range words {
		args = append(args, w.text)
	}
	if !closed || !utf8.ValidString(strings.Join(args, " ")) || strings.ContainsRune(text, utf8.RuneError) {
		c.notes.lose(s.place, "the script has an open quote or bytes that are not UTF-8; check its arguments")
	}
	return args
}

// command returns how vipd is to run the script of s, which keepalived runs as user.
func (c *converter) command(s *statement, args []string, user string) []string {
	if len(args) == 0 {
		return nil
	}
	ours := c.inspect(s, args, cmp.Or(user, c.globals.last("script_user").arg(0)))
	unquoted := strings.Fields(quotedText.ReplaceAllString(s.arg(0), "x"))
	switch {
	case strings.HasPrefix(args[0], "<"):
		return []string{"sh", "-c", s.arg(0)}
	case noProgram.MatchString(args[0]), slices.ContainsFunc(unquoted, operator.MatchString):
		c.notes.lose(s.place, "keepalived 2.2.7 gives a script no shell, so this never ran as it is written; the output gives it to sh: see that it works")
		return []string{"sh", "-c", s.arg(0)}
	case slices.ContainsFunc(unquoted, redirection.MatchString):
		c.notes.note(s.place, "a script has no shell, in keepalived 2.2.7 or here, so the redirection is only an argument")
	}
	return ours
}

var quotedText = regexp.MustCompile(`'[^']*'|"[^"]*"|\\.`)

func shellQuote(arg string) string {
	if shellSafe.MatchString(arg) {
		return arg
	}
	return "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
}

func shellLine(args []string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = shellQuote(arg)
	}
	return strings.Join(quoted, " ")
}
