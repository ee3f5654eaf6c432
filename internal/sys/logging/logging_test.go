package logging

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/vipd-project/vipd/internal/config"
)

const childMark = "LOGGING_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childMark) != "" {
		log := New(os.Stderr, config.LogText, slog.LevelInfo)
		log.Info("into a closed pipe")
		log.queue.close()
		<-log.queue.done
		os.Exit(40 + int(log.Dropped()))
	}
	goleak.VerifyTestMain(m)
}

func finish(log *Log) {
	log.Close()
	<-log.queue.done
}

func TestLevelReachesDerivedLoggers(t *testing.T) {
	var out bytes.Buffer
	log := New(&out, config.LogText, slog.LevelInfo)
	vip := log.With("vip", "web")
	vip.Debug("hidden")
	log.SetLevel(slog.LevelDebug)
	vip.Debug("shown", "why", "a\x1b[2J\nb")
	finish(log)
	if _, got, _ := strings.Cut(out.String(), " "); got != `level=DEBUG msg=shown vip=web why="a\x1b[2J\nb"`+"\n" {
		t.Errorf("got %q", out.String())
	}
}

func TestBlockedReaderCostsLinesAndTheyAreAccountedFor(t *testing.T) {
	const total = 3000
	r, w := io.Pipe()
	log := New(w, config.LogJSON, slog.LevelError)
	for i := range total {
		log.Error(strings.Repeat("x", 1000), "i", i) // would block for good, if it could
	}
	log.Close() // as would this
	go func() { <-log.queue.done; _ = w.Close() }()

	var written, reported uint64
	for lines := bufio.NewScanner(r); lines.Scan(); {
		var line struct{ I, Lines uint64 }
		if err := json.Unmarshal(lines.Bytes(), &line); err != nil {
			t.Fatalf("a torn line: %v", err)
		}
		if reported += line.Lines; line.Lines == 0 {
			if line.I != written {
				t.Fatalf("line %d came in place of %d", line.I, written)
			}
			written++
		}
	}
	if written == 0 || written*1000 > queueBytes || written+reported != total || reported != log.Dropped() {
		t.Errorf("of %d lines, %d were written, %d reported lost and %d counted", total, written, reported, log.Dropped())
	}
}

func TestRoomComesBack(t *testing.T) {
	r, w := io.Pipe()
	log := New(w, config.LogText, slog.LevelInfo)
	lines := bufio.NewReader(r)
	for range 30 {
		log.Info(strings.Repeat("x", queueBytes/10))
		if line, err := lines.ReadString('\n'); err != nil || log.Dropped() > 0 {
			t.Fatalf("%.80q, %v", line, err)
		}
	}
	finish(log)
}

func TestClosedPipeDoesNotKill(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	_ = r.Close()
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), childMark+"=1"), w
	if err := child.Run(); child.ProcessState.ExitCode() != 41 {
		t.Errorf("want exit status 41, for one line dropped; got %v", err)
	}
}
