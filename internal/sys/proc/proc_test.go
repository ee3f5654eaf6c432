package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/sys/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func shell(script string, args ...string) Spec {
	return Spec{Command: append([]string{"sh", "-c", script, "sh"}, args...)}
}

func alive(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestArgumentsStayText(t *testing.T) {
	const text = `$(echo x); "a" 'b' * > c`
	out, err := Run(t.Context(), Spec{Command: []string{"printf", "%s", text}})
	if out != text || err != nil {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestEnvironment(t *testing.T) {
	for _, name := range []string{"NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "KEPT", "REPLACED"} {
		t.Setenv(name, "old")
	}
	spec := shell(`echo "$NOTIFY_SOCKET$WATCHDOG_USEC$WATCHDOG_PID,$KEPT,$REPLACED"`)
	spec.Env = []string{"REPLACED=new"}
	if out, err := Run(t.Context(), spec); out != ",old,new\n" || err != nil {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestFailures(t *testing.T) {
	for _, c := range []struct {
		spec   Spec
		want   string
		code   int
		exited bool
	}{
		{shell(`echo first; printf 'no \033[2Jdisk\n\n' >&2; exit 3`), "exit status 3: no ?[2Jdisk", 3, true},
		{shell(`kill -9 $$`), "signal: killed", 0, false},
		{Spec{Command: []string{"/no/such/program"}}, "/no/such/program: no such file", 0, false},
		{Spec{}, "the command is empty", 0, false},
		{Spec{Command: []string{"sleep", "600"}, Timeout: 20 * time.Millisecond}, "timed out after 20ms", 0, false},
	} {
		_, err := Run(t.Context(), c.spec)
		code, exited := ExitCode(err)
		if !strings.Contains(fmt.Sprint(err), c.want) || code != c.code || exited != c.exited {
			t.Errorf("%q: got %v (%d, %t), want %q (%d, %t)", c.spec.Command, err, code, exited, c.want, c.code, c.exited)
		}
		if errors.Is(err, ErrTimeout) != (c.spec.Timeout > 0) {
			t.Errorf("%q: wrong about ErrTimeout: %v", c.spec.Command, err)
		}
	}
}

func TestOnlyTheEndOfOutputIsKept(t *testing.T) {
	out, err := Run(t.Context(), shell(`head -c 3000000 /dev/zero; echo end`))
	if len(out) != MaxOutput || !strings.HasSuffix(out, "end\n") || err != nil {
		t.Errorf("got %d bytes, %v", len(out), err)
	}
}

func TestKilledWithItsChildren(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pids")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error)
	go func() {
		// A plain child, an orphan, and a child in a session of its own.
		_, err := Run(ctx, shell(`trap '' TERM; child='echo $$ >>"$0"; exec sleep 600'
			sh -c "$child" "$1" & (sh -c "$child" "$1" &); setsid sh -c "$child" "$1" & wait`, file))
		done <- err
	}()
	var pids []string
	testkit.Await(t, "three children", func() bool {
		data, _ := os.ReadFile(file)
		pids = strings.Fields(string(data))
		return len(pids) == 3
	})
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	for _, pid := range pids {
		testkit.Await(t, "the end of "+pid, func() bool { return !alive(pid) })
	}
}

func TestLeftovers(t *testing.T) {
	for _, kill := range []bool{false, true} {
		spec := shell(`sleep 600 & echo $!`)
		spec.KillLeftovers = kill
		out, err := Run(t.Context(), spec)
		pid, notNumber := strconv.Atoi(strings.TrimSpace(out))
		if err != nil || notNumber != nil {
			t.Fatalf("got %q, %v", out, err)
		}
		if !kill {
			if !alive(strconv.Itoa(pid)) {
				t.Fatal("a child in the background was killed")
			}
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		testkit.Await(t, "the child's end", func() bool { return !alive(strconv.Itoa(pid)) })
	}
}

func TestExplain(t *testing.T) {
	failed := errors.New("exit status 1")
	for _, c := range []struct {
		err            error
		output         string
		confined, hint bool
	}{
		{syscall.EROFS, "", true, true},
		{syscall.EACCES, "", true, true},
		{failed, "Failed to reload haproxy.service: Access denied\nSee the logs.", true, true},
		{failed, "no such table", true, false},
		{syscall.EACCES, "", false, false},
	} {
		got := explain(c.err, c.output, c.confined)
		if strings.Contains(got.Error(), `"privileged" drop-in`) != c.hint || !errors.Is(got, c.err) {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestDenialInTheSandboxNamesTheDropIn(t *testing.T) {
	t.Setenv("INVOCATION_ID", "1")
	// The flag is set on this thread alone, which is never unlocked and so ends with the test.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	notExecutable := filepath.Join(t.TempDir(), "hook")
	if err := os.WriteFile(notExecutable, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Run(t.Context(), Spec{Command: []string{notExecutable}}); !strings.Contains(fmt.Sprint(err), `"privileged" drop-in`) {
		t.Errorf("got %v", err)
	}
}

func TestAReaperThatHasGoneIsReplaced(t *testing.T) {
	run := func() *os.Process {
		if _, err := Run(t.Context(), shell("true")); err != nil || reaper.process == nil {
			t.Fatalf("got %v, and the reaper %v", err, reaper.process)
		}
		return reaper.process.Process
	}
	first := run()
	testkit.Must(t, first.Kill())
	// One that dies as a command ends is replaced only with the next command.
	awaitEnd(first.Pid)
	if run() == first {
		t.Error("the next command started no reaper")
	}
}
