package health

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/config"
)

var parentLine = regexp.MustCompile(`\nPPid:\t(\d+)\n`)

// findPostmaster returns the main process of a Patroni cluster's PostgreSQL in this network
// namespace, or 0 unless there is just one. Patroni has the scope put in its children's titles.
func findPostmaster(procDir, scope string) (pid int) {
	// Unlike ns/net, the files under net tell of the namespace without leave to trace the process.
	own, _ := os.Stat(filepath.Join(procDir, "self/net/dev"))
	entries, _ := os.ReadDir(procDir) // what it could read will do
	for _, entry := range entries {
		dir := filepath.Join(procDir, entry.Name())
		if !runs(dir, "postgres") && !runs(dir, "postmaster") {
			continue
		}
		title, _ := config.ReadUpTo(filepath.Join(dir, "cmdline"), maxCmdline)
		if !bytes.HasPrefix(title, []byte("postgres: "+scope+": checkpointer")) {
			continue
		}
		theirs, _ := os.Stat(filepath.Join(dir, "net/dev"))
		status, _ := os.ReadFile(filepath.Join(dir, "status"))
		if parent := parentLine.FindSubmatch(status); parent != nil && os.SameFile(own, theirs) {
			if pid != 0 {
				return 0
			}
			pid, _ = strconv.Atoi(string(parent[1])) // it is all digits
		}
	}
	return pid
}

// awaitExit reports that a process has exited. It returns false if ctx ends first, or it cannot tell.
func awaitExit(ctx context.Context, pid int) (exited bool) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err == unix.ESRCH //nolint:errorlint // a bare errno
	}
	_ = unix.SetNonblock(fd, true) // or else Read fails, below
	file := os.NewFile(uintptr(fd), "pidfd")
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	conn, err := file.SyscallConn()
	return err == nil && conn.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready > 0
	}) == nil
}
