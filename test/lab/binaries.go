package lab

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Binary returns the path of "vipd" or "vipctl": from the directory that
// VIPD_BIN names, or else built from this checkout, once for each process.
func Binary(t TB, name string) string {
	t.Helper()
	dir, err := binaries()
	if err != nil {
		t.Fatalf("lab: build %s: %v", name, err)
	}
	return filepath.Join(dir, name)
}

// FirstRelease returns the directory with the first release's programs, for
// Node.Programs, or "" if the checkout lacks that commit.
func FirstRelease(t TB) string {
	t.Helper()
	root, err := Root()
	if err != nil {
		t.Fatalf("lab: %v", err)
	}
	var said strings.Builder
	build := exec.Command(filepath.Join(root, "test", "release"))
	build.Stderr = &said
	dir, err := build.Output()
	if err != nil {
		t.Fatalf("lab: build the first release: %v\n%s", err, &said)
	}
	return strings.TrimSpace(string(dir))
}

// Root returns the top directory of the checkout.
func Root() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	return strings.TrimSpace(string(out)), err
}

var binaries = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv("VIPD_BIN"); dir != "" {
		return filepath.Abs(dir)
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	// go test reuses a result until a file that the test looked at changes.
	for _, sources := range []string{"cmd", "internal"} {
		_ = filepath.Walk(filepath.Join(root, sources), func(string, fs.FileInfo, error) error { return nil })
	}
	// A directory that lasts spares the linker when nothing has changed.
	dir := filepath.Join(root, ".cache", "lab")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", err
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", dir, "./cmd/vipd", "./cmd/vipctl")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return dir, nil
})
