package lab

import (
	"os"
	"strings"
)

// Documented returns the first code block in that language under a heading of
// a page in docs/, so that tests run what readers copy. The caller's package is
// directly under test/.
func Documented(t TB, page, heading, language string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	if err != nil {
		t.Fatalf("lab: %v", err)
	}
	_, section, _ := strings.Cut(string(text), "## "+heading)
	_, rest, found := strings.Cut(section, "```"+language+"\n")
	if !found {
		t.Fatalf("docs/%s has no %s under %q", page, language, heading)
	}
	block, _, _ := strings.Cut(rest, "```")
	return block
}
