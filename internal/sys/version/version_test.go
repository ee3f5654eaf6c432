package version

import (
	"runtime/debug"
	"testing"
)

func TestFromBuild(t *testing.T) {
	for recorded, want := range map[string]string{"v1.2.0": "1.2.0", "(devel)": "devel", "": "devel"} {
		if got := fromBuild(&debug.BuildInfo{Main: debug.Module{Version: recorded}}); got != want {
			t.Errorf("%q gives %q, want %q", recorded, got, want)
		}
	}
	if got := fromBuild(nil); got != "devel" {
		t.Errorf("no build information gives %q", got)
	}
}
