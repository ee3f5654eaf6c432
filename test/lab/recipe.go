package lab

import "strings"

// Recipe returns the first block in that language under a heading of docs/recipes.md.
func Recipe(t TB, heading, language string) string {
	t.Helper()
	return Documented(t, "recipes.md", heading, language)
}

// PatroniRecipe returns the manual's tables for Patroni, less [etcd], which a Cluster has of its own.
func PatroniRecipe(t TB) string {
	t.Helper()
	_, tables, _ := strings.Cut(Recipe(t, "Patroni", "toml"), "\n\n")
	return tables
}
