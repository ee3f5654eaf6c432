// Package show lays out vipctl's results for people. All text goes through a
// [Page], which makes control characters harmless whichever field they are in.
package show

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/vipd-project/vipd/internal/sys/printable"
)

// Page is text being put together. The zero Page is ready, without colour.
type Page struct {
	Colour bool

	text strings.Builder
	now  time.Time // ages count back from here
}

func (p *Page) String() string { return p.text.String() }

// style is a terminal's code for a way of drawing text.
type style string

const (
	plain  style = ""
	bold   style = "1"
	red    style = "1;31"
	green  style = "32"
	yellow style = "33"
)

// span is a piece of text in one style.
type span struct {
	text  string
	style style
}

func text(s string) span { return span{text: s} }

func (p *Page) write(s span) {
	if p.Colour && s.style != plain {
		fmt.Fprintf(&p.text, "\x1b[%sm%s\x1b[0m", s.style, printable.Escape(s.text))
	} else {
		p.text.WriteString(printable.Escape(s.text))
	}
}

func (p *Page) line(spans ...span) {
	for _, s := range spans {
		p.write(s)
	}
	p.text.WriteByte('\n')
}

// Linef adds one line.
func (p *Page) Linef(format string, args ...any) { p.line(text(fmt.Sprintf(format, args...))) }

// gap leaves one empty line between sections.
func (p *Page) gap() {
	if s := p.text.String(); s != "" && !strings.HasSuffix(s, "\n\n") {
		p.line()
	}
}

type row []span

// table adds rows under the space-separated headings. It leaves out columns
// that are empty throughout, and everything if there are no rows.
func (p *Page) table(headings string, rows []row) {
	if len(rows) == 0 {
		return
	}
	var head row
	for heading := range strings.FieldsSeq(headings) {
		head = append(head, span{strings.ReplaceAll(heading, "_", " "), bold})
	}
	widths := make([]int, len(head))
	for _, r := range rows {
		for i, cell := range r {
			if cell.text != "" {
				widths[i] = max(widths[i], width(cell), width(head[i]))
			}
		}
	}
	p.gap()
	p.row(head, widths)
	for _, r := range rows {
		p.row(r, widths)
	}
}

func (p *Page) row(r row, widths []int) {
	owed := 0 // spaces are written only before more text
	for i, cell := range r {
		if widths[i] == 0 {
			continue
		}
		if cell.text != "" {
			p.text.WriteString(strings.Repeat(" ", owed))
			p.write(cell)
			owed = 0
		}
		owed += widths[i] - width(cell) + 2
	}
	p.line()
}

func width(s span) int { return utf8.RuneCountInString(printable.Escape(s.text)) }
