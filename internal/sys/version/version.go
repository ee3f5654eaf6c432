// Package version says which build of vipd this is.
package version

import (
	"runtime/debug"
	"strings"
)

// Version is the version of this build, such as "1.2.0". Packages set it with
// -ldflags "-X github.com/vipd-project/vipd/internal/sys/version.Version=...";
// otherwise it is what the Go tool recorded.
var Version string

// The linker can only set a variable that has no computed initial value.
func init() {
	if Version == "" {
		info, _ := debug.ReadBuildInfo()
		Version = fromBuild(info)
	}
}

func fromBuild(info *debug.BuildInfo) string {
	if info == nil || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return "devel"
	}
	return strings.TrimPrefix(info.Main.Version, "v")
}
