// Package printable keeps text from elsewhere from breaking a line or steering a terminal.
package printable

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// maxLine is how many characters Line keeps.
const maxLine = 200

// Text puts U+FFFD in place of whatever is not printable.
func Text(s string) string {
	return replace(s, unicode.IsPrint, func(rune) string { return string(unicode.ReplacementChar) })
}

// Line makes another program's text fit for a log or a terminal: one short
// line of printable characters.
func Line(s string) string {
	s = strings.TrimSpace(s)
	if start := fmt.Sprintf("%.*s", maxLine, s); start != s {
		s = start + "..."
	}
	return replace(s, unicode.IsPrint, func(r rune) string {
		if unicode.IsSpace(r) {
			return " "
		}
		return "?"
	})
}

// Escape returns s with whatever a terminal would act on (escapes, line breaks,
// changes of direction) spelt out, as in a Go string.
func Escape(s string) string {
	return replace(s, unicode.IsGraphic, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

func replace(s string, keep func(rune) bool, with func(rune) string) string {
	var out strings.Builder
	for _, r := range s { // a stray byte comes as U+FFFD
		if keep(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(with(r))
		}
	}
	return out.String()
}
