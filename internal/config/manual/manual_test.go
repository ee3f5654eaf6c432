package manual

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/ctl"
)

const docPath = "../../../docs/configuration.md"

var update = flag.Bool("update", false, "rewrite the generated part of docs/configuration.md")

func readDoc(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile(docPath)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func expectAll(t *testing.T, page string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}

func TestReferenceIsCurrent(t *testing.T) {
	doc := readDoc(t)
	switch fresh := withKeys(doc); {
	case *update:
		if err := os.WriteFile(docPath, []byte(fresh), 0o644); err != nil {
			t.Fatal(err)
		}
	case fresh != doc:
		t.Error("docs/configuration.md is stale; run: go test ./internal/config/manual -update")
	}
}

func TestFilePage(t *testing.T) {
	page := File(readDoc(t))
	expectAll(t, page, ".TH VIPD.TOML 5", ".SH DESCRIPTION\n", ".SS [bgp.peer.NAME]\n", ".EX\n[etcd]\n",
		`\fBfailover\fR (duration, 30ms to 30s; default: \fB\(dq500ms\(dq\fR)`)
	for _, table := range config.Reference()[1:] {
		for _, k := range table.Keys {
			expectAll(t, page, ".TP\n\\fB"+k.Name+"\\fR (")
		}
	}
	if strings.Contains(page, "`") || strings.Contains(page, "\n|") {
		t.Error("Markdown is left in the page")
	}
}

func TestProgramPage(t *testing.T) {
	expectAll(t, Program(ctl.NewCommand()), ".TH VIPCTL 8", ".SS vipctl move VIP", ".SS vipctl server add",
		`\fB\-\-dry\-run\fR`, `\fB\-\-socket\fR`, `\fBvipd(8)\fR, \fBvipd.toml(5)\fR`)
}

func TestTextCannotBecomeARequest(t *testing.T) {
	var p page
	p.verbatim(".so x\n'a\\n")
	if want := ".PP\n.EX\n\\&.so x\n\\(aqa\\en\n.EE\n"; p.String() != want {
		t.Errorf("got %q", p.String())
	}
}

// withKeys returns the Markdown page doc with its reference of keys made afresh.
func withKeys(doc string) string {
	prose, _, _ := strings.Cut(doc, keysMark)
	var b strings.Builder
	b.WriteString(prose + keysMark + "\n## Keys\n")
	for _, s := range sections() {
		fmt.Fprintf(&b, "\n### %s\n\n", s.title)
		if s.intro != "" {
			b.WriteString(s.intro + "\n\n")
		}
		b.WriteString("| Key | Value | Default | Meaning |\n|---|---|---|---|\n")
		for _, k := range s.keys {
			fmt.Fprintf(&b, "| `%s` | %s | %s | %s |\n", k.Name, k.Type, cmp.Or(k.Default, "none"), k.Doc)
		}
	}
	return b.String()
}
