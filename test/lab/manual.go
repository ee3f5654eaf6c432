package lab

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Documented returns the first code block in that language under a heading of
// a page in docs/, so that tests run what readers copy.
func Documented(t TB, page, heading, language string) string {
	t.Helper()
	_, self, _, _ := runtime.Caller(0)
	text, err := os.ReadFile(filepath.Join(filepath.Dir(self), "../../docs", page))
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
