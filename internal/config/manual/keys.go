package manual

import (
	"fmt"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
)

// keysMark divides docs/configuration.md into what is written by hand and what is not.
const keysMark = "<!-- The rest is generated from internal/config by: go test ./internal/config/manual -update -->\n"

// A section is a table of keys with what is said about the table itself.
type section struct {
	title, intro string
	keys         []config.Key
}

// sections returns the reference. A table at the top level is described above
// its own keys; one further in is also a key of its parent.
func sections() []section {
	tables := config.Reference()
	all := []section{{title: "Top level", intro: "These go above the first table."}}
	intros := map[string]string{}
	for _, k := range tables[0].Keys {
		if k.Restart {
			k.Doc += " A change needs a restart."
		}
		if k.Type == "table" {
			intros[k.Name], intros[k.Name+".NAME"] = k.Doc, k.Doc
		} else {
			all[0].keys = append(all[0].keys, k)
		}
	}
	for _, t := range tables[1:] {
		all = append(all, section{title: "[" + t.Path + "]", intro: intros[t.Path], keys: t.Keys})
	}
	return all
}

// File returns vipd.toml(5): the prose of the Markdown page doc, then the keys.
func File(doc string) string {
	p := newPage("vipd.toml", 5, "the configuration of vipd")
	prose, _, _ := strings.Cut(doc, keysMark)
	for i, part := range strings.Split(prose, "```") {
		if i%2 == 1 {
			_, code, _ := strings.Cut(part, "\n")
			p.verbatim(code)
			continue
		}
		for block := range strings.SplitSeq(part, "\n\n") {
			p.markdown(strings.TrimSpace(block))
		}
	}
	p.heading(".SH", "KEYS")
	for _, s := range sections() {
		p.heading(".SS", s.title)
		p.paragraphs(s.intro)
		for _, k := range s.keys {
			if k.Default != "" && !strings.HasPrefix(k.Default, "required") {
				k.Default = "default: " + k.Default
			}
			p.item(fmt.Sprintf("`%s` (%s)", k.Name, strings.TrimSuffix(k.Type+"; "+k.Default, "; ")), k.Doc)
		}
	}
	return p.finish()
}

// markdown writes a heading, a list or a paragraph.
func (p *page) markdown(block string) {
	switch mark, rest, _ := strings.Cut(block, " "); mark {
	case "#":
		p.heading(".SH", "DESCRIPTION")
	case "##":
		p.heading(".SH", strings.ToUpper(rest))
	case "-":
		for item := range strings.SplitSeq(rest, "\n- ") {
			p.WriteString(".IP \\(bu 2\n")
			p.text(item)
		}
	default:
		p.paragraphs(block)
	}
}
