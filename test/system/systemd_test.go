//go:build system

package system

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/vipd-project/vipd/test/lab"
)

func TestLifeOfThePackage(t *testing.T) {
	t.Parallel()
	args := []string{"--nspawn", "guest/life"}
	if dir := lab.FirstRelease(t); dir != "" {
		first := filepath.Join(t.TempDir(), "first-vipd")
		if err := os.Symlink(filepath.Join(dir, "vipd"), first); err != nil {
			t.Fatal(err)
		}
		args = append(args, first)
	}
	for _, format := range []string{"deb", "rpm"} {
		t.Run(format, func(t *testing.T) { inSystemd(t, format, args...) })
	}
}

func TestSandbox(t *testing.T) {
	t.Parallel()
	inSystemd(t, "deb", "--nspawn", "guest/sandbox")
}

func TestScriptsWorkAsInstalled(t *testing.T) {
	t.Parallel()
	inSystemd(t, "deb", "--nspawn", "guest/scripts")
}

func TestIPVSWithTheShippedUnit(t *testing.T) {
	t.Parallel()
	inSystemd(t, "deb", "guest/ipvs")
}

func TestBesideDebiansFirewall(t *testing.T) {
	t.Parallel()
	inSystemd(t, "deb", "guest/firewall")
}

func TestWireGuardWithTheShippedUnit(t *testing.T) {
	t.Parallel()
	inSystemd(t, "deb", "guest/wireguard", filepath.Join(root, "docs/recipes.md"))
}

func TestAKernelThatLacksAModule(t *testing.T) {
	t.Parallel()
	inSystemd(t, "deb", "guest/modules")
}

// inSystemd runs a script in a fresh Debian, beside old.FORMAT and new.FORMAT.
func inSystemd(t *testing.T, format string, args ...string) {
	t.Helper()
	dir := t.TempDir()
	args = append(args, "guest/common")
	for name, version := range map[string]string{"old.": oldVersion, "new.": newVersion} {
		link := filepath.Join(dir, name+format)
		if err := os.Symlink(packageOf(t, format, version), link); err != nil {
			t.Fatal(err)
		}
		args = append(args, link)
	}
	t.Log(run(t, ".", "../vm/in-systemd", args...))
}
