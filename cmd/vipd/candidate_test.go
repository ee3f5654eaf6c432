package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestACandidateIsJudgedWithTheRest(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "conf.d"), 0o700); err != nil {
		t.Fatal(err)
	}
	const web = "vip.web = { addresses = '192.0.2.100', require = 'app' }"
	main := writeFile(t, dir, "vipd.toml", "check.app.tcp = '127.0.0.1:80'")
	writeFile(t, dir, "conf.d/web.toml", web)
	for _, c := range []struct {
		text, flags string
		status      int
		says        string
	}{
		{"check.app.tcp = '127.0.0.1:81'", "", 0, "ok"},
		{"check.other.tcp = '127.0.0.1:81'", "", exitConfig, "app"},
		{web, "--as web.toml", 0, "ok"},
		{strings.Replace(web, "vip.web", "vip.www", 1), "--as www.toml", exitConfig, "192.0.2.100"},
		{web, "--as web.conf", exitUsage, "ends in .toml"},
		{web, "--candidate=", exitUsage, "names no file"},
	} {
		candidate := writeFile(t, elsewhere, "source", c.text)
		expectRun(t, append([]string{"check", "-c", main, "--candidate", candidate}, strings.Fields(c.flags)...), c.status, c.says)
	}
}
