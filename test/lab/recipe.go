package lab

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Recipe returns the first block in that language under a heading of docs/recipes.md.
func Recipe(t TB, heading, language string) string {
	t.Helper()
	_, self, _, _ := runtime.Caller(0)
	page, err := os.ReadFile(filepath.Join(filepath.Dir(self), "../../docs/recipes.md"))
	if err != nil {
		t.Fatalf("lab: %v", err)
	}
	_, section, _ := strings.Cut(string(page), "## "+heading)
	_, rest, found := strings.Cut(section, "```"+language+"\n")
	if !found {
		t.Fatalf("docs/recipes.md has no %s under %q", language, heading)
	}
	block, _, _ := strings.Cut(rest, "```")
	return block
}

// PatroniRecipe returns the manual's tables for Patroni, less [etcd], which a Cluster has of its own.
func PatroniRecipe(t TB) string {
	t.Helper()
	_, tables, _ := strings.Cut(Recipe(t, "Patroni", "toml"), "\n\n")
	return tables
}
