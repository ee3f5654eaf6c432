package exec

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/test/lab"
)

// standInScript is a provider that lives in a directory, and whose mood is a file.
const standInScript = `cd "$1"; echo $$ >pid; echo "$0" >>calls
case $(cat mood) in
slow) exec sleep 600 ;;
erring) echo "429 too many requests"; exit 7 ;;
esac
case $0 in
assign) echo "$VIPD_NODE" >owner ;;
verify) grep -qx "$VIPD_NODE" owner ;;
esac`

type standIn struct {
	*Provider
	t   *testing.T
	dir string
	vip announce.VIP
}

func newStandIn(t *testing.T, mood string) *standIn {
	t.Parallel()
	s := &standIn{Provider: New(slog.New(slog.NewTextHandler(t.Output(), nil)), func() {}), t: t, dir: t.TempDir()}
	s.write("mood", mood)
	s.vip = announce.VIP{
		Config: &config.VIP{Name: "fip", Exec: config.Provider{
			Assign: config.Command{"sh", "-c", standInScript, "assign", s.dir}, Verify: config.Command{"sh", "-c", standInScript, "verify", s.dir},
			Interval: 50 * time.Millisecond, Timeout: time.Hour,
		}},
		Event: announce.Event{VIP: &config.VIP{}, Node: "lb1"}, Open: func() bool { return true },
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = s.Run(ctx) })
	t.Cleanup(func() { cancel(); running.Wait() })
	return s
}

func (s *standIn) hold() { s.Set([]announce.VIP{s.vip}) }

func (s *standIn) write(name, content string) {
	temporary := filepath.Join(s.dir, "new")
	if err := os.WriteFile(temporary, []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
	if err := os.Rename(temporary, filepath.Join(s.dir, name)); err != nil {
		s.t.Fatal(err)
	}
}

func (s *standIn) read(name string) string {
	b, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(b)
}

func (s *standIn) wait(what string, get func() string, want string) {
	s.t.Helper()
	lab.Eventually(s.t, what, func() error {
		if got := get(); !strings.Contains(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

func (s *standIn) waitFile(name, want string) {
	s.t.Helper()
	s.wait(name, func() string { return s.read(name) }, want)
}

func (s *standIn) waitProblems(want string) {
	s.t.Helper()
	s.wait("problems", func() string {
		var brief []string
		for _, w := range s.Warnings() {
			brief = append(brief, string(w.Code), w.VIP, w.Message)
		}
		return fmt.Sprint(brief)
	}, want)
}

func TestNoAssignsAgainAndUnknownDoesNot(t *testing.T) {
	s := newStandIn(t, "well")
	s.hold()
	s.waitFile("calls", "assign\nverify\nverify\n")
	s.write("mood", "erring")
	s.waitProblems("provider-unknown fip cannot tell where the provider sends fip: exit status 7: 429 too many requests")
	s.write("mood", "well")
	s.waitProblems("[]")
	s.hold()
	if n := strings.Count(s.read("calls"), "assign"); n != 1 {
		t.Errorf("assigned %d times, want once", n)
	}
	s.write("owner", "lb2\n")
	s.waitFile("owner", "lb1")
}

func TestAFailingAssignIsRetried(t *testing.T) {
	s := newStandIn(t, "erring")
	s.hold()
	s.waitProblems("provider-assign-failed")
	s.write("mood", "well")
	s.waitFile("owner", "lb1")
	s.waitProblems("[]")
}

func TestASlowProviderTimesOut(t *testing.T) {
	s := newStandIn(t, "slow")
	s.vip.Config.Exec.Timeout = 100 * time.Millisecond
	s.hold()
	s.waitProblems("assigning fip failed: timed out")
}

func TestReleasingKillsARunningAssign(t *testing.T) {
	s := newStandIn(t, "slow")
	s.hold()
	s.waitFile("calls", "assign")
	pid, err := strconv.Atoi(strings.TrimSpace(s.read("pid")))
	if err != nil {
		t.Fatal(err)
	}
	s.Set(nil)
	s.wait("assign to end", func() string { return fmt.Sprint(syscall.Kill(pid, 0)) }, "no such process")
}

func TestOnlyAnOpenHoldIsAssignedOnceAnEpoch(t *testing.T) {
	s := newStandIn(t, "well")
	s.vip.Config.Exec.Interval = time.Hour
	var asked atomic.Int32
	s.vip.Open = func() bool { asked.Add(1); return false }
	s.hold()
	s.wait("a second look", func() string { return fmt.Sprint(asked.Load() >= 2) }, "true")
	if calls := s.read("calls"); calls != "" {
		t.Fatalf("a closed hold ran %q", calls)
	}
	s.vip.Open = func() bool { return true }
	s.hold()
	s.waitFile("owner", "lb1")
	s.vip.Epoch++
	s.hold()
	s.waitFile("calls", "assign\nassign\n")
}
