// Package manual writes the manual pages, from the same definitions that the
// programs run on. Its test writes the reference of keys in docs/.
package manual

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// page is a manual page being written in roff's man macros.
type page struct {
	strings.Builder
	name string
}

func newPage(name string, section int, summary string) *page {
	p := &page{name: fmt.Sprintf("%s(%d)", name, section)}
	// Keys and flags must not be hyphenated, nor spread out to fill a line.
	fmt.Fprintf(p, ".TH %s %d \"\" vipd\n.nh\n.ad l\n", strings.ToUpper(name), section)
	p.heading(".SH", "NAME")
	p.text(name + " - " + summary)
	return p
}

var (
	codeSpan = regexp.MustCompile("`([^`]*)`")
	link     = regexp.MustCompile(`\[([^\]]+)\]\(([^)]+)\)`)
	escaper  = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "~", `\(ti`, "^", `\(ha`)
)

// escape makes one line safe for roff, where a leading dot starts a request.
func escape(line string) string {
	if line = escaper.Replace(line); strings.HasPrefix(line, ".") {
		return `\&` + line
	}
	return line
}

func (p *page) heading(macro, title string) { fmt.Fprintf(p, "%s %s\n", macro, escape(title)) }

// text writes running text, with `code` in bold.
func (p *page) text(s string) {
	s = link.ReplaceAllString(strings.Join(strings.Fields(s), " "), "$1 (docs/$2)")
	p.WriteString(codeSpan.ReplaceAllString(escape(s), `\fB$1\fR`) + "\n")
}

// paragraphs writes text in which indented paragraphs keep their layout.
func (p *page) paragraphs(s string) {
	for paragraph := range strings.SplitSeq(s, "\n\n") {
		if strings.HasPrefix(paragraph, " ") || strings.Contains(paragraph, "\n ") {
			p.verbatim(paragraph)
		} else if paragraph != "" {
			p.WriteString(".PP\n")
			p.text(paragraph)
		}
	}
}

func (p *page) verbatim(s string) {
	p.WriteString(".PP\n.EX\n")
	for line := range strings.SplitSeq(strings.Trim(s, "\n"), "\n") {
		p.WriteString(escape(line) + "\n")
	}
	p.WriteString(".EE\n")
}

func (p *page) item(term, meaning string) {
	p.WriteString(".TP\n")
	p.text(term)
	p.text(meaning)
}

// finish returns the page, ending with the names of the others.
func (p *page) finish() string {
	others := slices.DeleteFunc([]string{"vipd(8)", "vipctl(8)", "vipd.toml(5)"}, func(s string) bool { return s == p.name })
	p.heading(".SH", "SEE ALSO")
	p.text("`" + strings.Join(others, "`, `") + "`")
	return p.String()
}
