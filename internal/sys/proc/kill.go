package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// maxTree bounds the walk over a command that keeps forking.
const maxTree = 4096

// killTrees kills processes with their groups, and the descendants that have left
// those, as the ones under timeout(1) and setsid(1) do.
func killTrees(roots ...int) {
	tree := slices.Clone(roots)
	for i := 0; i < len(tree) && i < maxTree; i++ {
		// Stopped, it can neither fork nor reap, so its children's ids stay theirs.
		_ = syscall.Kill(tree[i], syscall.SIGSTOP)
		tree = append(tree, children(tree[i])...)
	}
	for _, pid := range tree {
		killGroup(pid)
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// killGroup kills the process group that leader founded, if there is one.
func killGroup(leader int) {
	_ = syscall.Kill(-leader, syscall.SIGKILL)
}

func children(pid int) []int {
	var found []int
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		data, _ := os.ReadFile(list) // the thread may have ended
		for field := range strings.FieldsSeq(string(data)) {
			if child, err := strconv.Atoi(field); err == nil && child > 1 {
				found = append(found, child)
			}
		}
	}
	return found
}
