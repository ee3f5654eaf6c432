package health

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func startMonitor[K comparable](t testing.TB, watch WatchKey) (*Monitor[K], *atomic.Int32) {
	var changes atomic.Int32
	m := NewMonitor[K](Options{Log: slog.New(slog.DiscardHandler), Changed: func() { changes.Add(1) }, WatchKey: watch})
	var running sync.WaitGroup
	running.Go(func() { _ = m.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return m, &changes
}

func fileCheck(path string) map[string]Spec {
	return map[string]Spec{"c": {Check: &config.Check{
		Kind: config.CheckFile, File: path, Body: regexp.MustCompile("a+"),
		Interval: time.Second, Timeout: time.Second, Rise: 2, Fall: 5,
	}}}
}

// after lets the test's own clock run on, and then compares the verdict.
func after(t *testing.T, d time.Duration, m *Monitor[string], passing bool) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got := m.Results()["c"]; !got.Known || got.Passing != passing {
		t.Fatalf("got %+v, want passing = %t", got, passing)
	}
}

func TestKeyNamesTheNode(t *testing.T) {
	for value, want := range map[string]bool{"db1": true, "DB1": true, "Db1.example.net": true, "db10": false, "db1-b.example.net": false, "db": false, "": false} {
		if got := matches(&config.Check{Equals: "db1", OwnName: true}, value); got != want {
			t.Errorf("%q by default: got %t", value, got)
		}
		if got := matches(&config.Check{Equals: "db1"}, value); got != (value == "db1") {
			t.Errorf("%q with equals: got %t", value, got)
		}
	}
}

func TestMonitorAcrossReloads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "ok")
		testkit.Must(t, os.WriteFile(path, nil, 0o600))
		m, changes := startMonitor[string](t, nil)
		m.Set(fileCheck(path))
		after(t, 0, m, true)

		testkit.Must(t, os.Remove(path))
		after(t, 3*time.Second, m, true)
		m.Set(fileCheck(path)) // equal, at another address: the count goes on
		after(t, 0, m, true)
		after(t, 2600*time.Millisecond, m, false)

		m.Set(fileCheck(dir)) // changed: the first result counts at once
		after(t, 0, m, true)
		since := m.Results()["c"].Since
		time.Sleep(time.Minute)
		m.Set(fileCheck(dir + "/.")) // changed, with the same verdict: no blip
		after(t, 0, m, true)
		if got := m.Results()["c"].Since; got != since || changes.Load() != 3 {
			t.Errorf("since moved by %v, with %d changes in all", got.Sub(since), changes.Load())
		}

		m.Set(nil)
		synctest.Wait()
		testkit.Must(t, os.Remove(dir))
		time.Sleep(time.Minute)
		if len(m.Results()) != 0 || m.Results()["c"].Known || changes.Load() != 3 {
			t.Errorf("a removed check lives on: %v", m.Results())
		}
	})
}

func TestOnlyACheckThatIsFallingRunsAtItsRetryInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "ok")
		mend, harm := func() { testkit.Must(t, os.WriteFile(path, nil, 0o600)) }, func() { testkit.Must(t, os.Remove(path)) }
		mend()
		m, _ := startMonitor[string](t, nil)
		want := fileCheck(path)
		check := want["c"].Check
		check.Interval, check.RetryInterval, check.Rise, check.Fall = time.Minute, time.Second, 1, 3
		m.Set(want)
		after(t, 2*time.Minute, m, true)
		untilNextRun := func() time.Duration { return time.Until(m.Results()["c"].AsOf.Add(time.Minute)) }

		harm()
		after(t, untilNextRun()+1500*time.Millisecond, m, true)
		mend() // in time for the third run
		after(t, time.Second, m, true)
		harm()
		after(t, 20*time.Second, m, true)
		mend()
		after(t, 2*time.Minute, m, true)

		harm()
		after(t, untilNextRun()+1500*time.Millisecond, m, true)
		after(t, time.Second, m, false)
		mend()
		after(t, 20*time.Second, m, false)
		after(t, time.Minute, m, true)
	})
}

func TestEtcdKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		values := make(chan string)
		m, _ := startMonitor[string](t, func(ctx context.Context, key string, seen func([]byte, bool)) {
			for key == "/leader" {
				select {
				case value := <-values:
					seen([]byte(value), value != "")
				case <-ctx.Done():
					return
				}
			}
		})
		m.Set(map[string]Spec{"c": {Check: &config.Check{Kind: config.CheckEtcdKey, EtcdKey: "/leader", Equals: "lb1", Rise: 2, Fall: 3}}})
		synctest.Wait()
		if got, listed := m.Results()["c"]; got != (Result{}) || !listed {
			t.Errorf("before etcd answered: %+v", got)
		}
		for _, step := range [][2]string{
			{"lb1", ""},
			{"lb2\x1b", `/leader is "lb2\x1b", not "lb1"`},
			{"", "/leader does not exist"},
			{"lb1\n", ""},
		} {
			values <- step[0]
			after(t, 0, m, step[1] == "")
			if got := m.Results()["c"].Reason; got != step[1] {
				t.Errorf("for %q got %q, want %q", step[0], got, step[1])
			}
		}
		after(t, time.Hour, m, true) // etcd is silent
	})
}

func TestANewReasonIsNewsOnceItRepeats(t *testing.T) {
	m, changes := startMonitor[string](t, nil)
	e := &entry{spec: fileCheck("")["c"]}
	for i, step := range []struct {
		reason string
		news   int32
	}{{"refused", 1}, {"refused", 1}, {"at 10:01", 1}, {"at 10:02", 1}, {"503", 1}, {"503", 2}, {"503", 2}} {
		if m.record(t.Context(), e, time.Now(), errors.New(step.reason), 2, 3); changes.Load() != step.news {
			t.Errorf("step %d: %d calls so far, want %d", i, changes.Load(), step.news)
		}
	}
}
