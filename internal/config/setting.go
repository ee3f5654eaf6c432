package config

import (
	"strconv"
	"strings"

	"github.com/vipd-project/vipd/internal/sys/printable"
)

// A setting is a typed value turned back into a canonical form, in which two
// configurations can be compared. The zero setting is "not set".
type setting struct {
	key    string
	traits trait
	shape  shape
	named  bool // a table whose keys the user chose
	text   string
	parts  []setting
}

func (s setting) empty() bool { return s.text == "" && len(s.parts) == 0 }

// render writes s on one line, without the keys that have a trait in omit.
func (s setting) render(omit trait) string {
	if s.shape == scalar {
		if strings.ContainsAny(s.text, ` ,="{}`) && s.text[0] != '"' {
			return strconv.Quote(s.text)
		}
		return s.text
	}
	var parts []string
	for _, p := range s.parts {
		switch {
		case s.shape == list:
			parts = append(parts, p.render(omit))
		case p.traits&omit == 0 && !p.empty():
			parts = append(parts, p.key+" = "+p.render(omit))
		}
	}
	if s.shape == list {
		return "[" + strings.Join(parts, ", ") + "]"
	}
	if len(parts) == 1 && strings.HasPrefix(parts[0], "address = ") {
		return strings.TrimPrefix(parts[0], "address = ")
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// Describe lists every setting in force as "key = value", one to a line, for people.
func Describe(c *Config) string {
	var b strings.Builder
	configKind.show(c).describe(&b, "")
	return b.String()
}

func (s setting) describe(b *strings.Builder, prefix string) {
	for _, p := range s.parts {
		switch {
		case p.shape == table:
			p.describe(b, prefix+p.key+".")
		case !p.empty():
			b.WriteString(printable.Text(prefix+p.key+" = "+p.render(0)) + "\n")
		}
	}
}
