package proc

import (
	"bytes"
	"crypto/rand"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/sys/clock"
)

const (
	// tagVariable marks a command's descendants, wherever they have moved.
	tagVariable = "VIPD_COMMAND_ID"
	// statTick is the unit of the times in /proc/PID/stat (USER_HZ).
	statTick = 10 * time.Millisecond
	// killRounds bounds the search for a family that keeps forking.
	killRounds = 8
)

// A family is one run of a command, with all that it has started.
type family struct {
	tag  string
	born int64 // in statTicks since the boot; no member is older
	root int   // the command, which leads a session; zero until it has started
}

func newFamily() family {
	return family{tag: rand.Text(), born: int64(clock.Now().Sub(0)/statTick) - 1}
}

func (f family) variable() string { return tagVariable + "=" + f.tag }

// kill kills those that are in the command's session or have its tag, and their
// descendants. A walk from the root would miss the orphans.
func (f family) kill() {
	killed := map[int]bool{}
	for range killRounds {
		found := slices.DeleteFunc(f.members(), func(pid int) bool { return killed[pid] })
		if len(found) == 0 {
			return
		}
		for _, pid := range found {
			killed[pid] = true
		}
		killTrees(found...)
	}
}

func (f family) members() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && f.has("/proc/"+entry.Name()) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (f family) has(dir string) bool {
	const session, started = 3, 19        // among the fields after the name, in proc_pid_stat(5)
	stat, _ := os.ReadFile(dir + "/stat") // it may have ended
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= started {
		return false
	}
	if born, _ := strconv.ParseInt(fields[started], 10, 64); born < f.born {
		return false
	}
	if f.root != 0 && fields[session] == strconv.Itoa(f.root) {
		return true
	}
	environment, _ := os.ReadFile(dir + "/environ")
	return bytes.Contains(environment, []byte(f.variable()))
}
