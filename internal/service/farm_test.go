package service

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/sys/testkit"
	"github.com/vipd-project/vipd/test/lab"
)

func TestMain(m *testing.M) {
	lab.Enter()
	m.Run()
}

func TestAFarmFollowsItsInputAndItsChecks(t *testing.T) {
	if !lab.Inside(t) { // its start sweeps the namespace for leftovers
		return
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	flag := filepath.Join(t.TempDir(), "up")
	s := newStory(t, fmt.Sprintf(`port = 80
		balancer = "none"
		servers = ["198.51.100.1"]
		check = {file = %q, interval = "100ms", timeout = "100ms"}`, flag))
	f := New(Options{Log: slog.New(slog.DiscardHandler), Changed: func() {}})
	f.Set(s.released())
	if reason, _ := f.Unfit("web"); f.Current() || reason.Code != diag.ServiceStarting {
		t.Errorf("before it runs: current %t, %+v", f.Current(), reason)
	}
	stop := testkit.Run(t, f.Run)
	defer stop()
	await := func(code diag.Code) {
		t.Helper()
		testkit.Await(t, "the reason to be "+string(code), func() bool {
			reason, _ := f.Unfit("web")
			return f.Current() && reason.Code == code
		})
	}
	await(diag.ServiceDown)
	if w := f.Warnings(); len(w) != 1 || w[0].Code != diag.ServiceDown {
		t.Errorf("warnings: %+v", w)
	}
	if err := os.WriteFile(flag, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	await("")
	if got := f.Status()[0]; !got.Healthy || got.Active || got.Servers[0].Address != "198.51.100.1:80" || !f.Ready("web") {
		t.Errorf("status: %+v", got)
	}
}
