// Package logging gives the daemon a logger that never makes it wait: a full
// or closed log pipe costs log lines, and not a beat or a release.
package logging

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

const (
	// queueBytes has room for several lines about each of 1,000 VIPs at once.
	queueBytes = 1 << 20
	// flushLimit is how long a stopping daemon waits for its last lines.
	flushLimit = time.Second
)

// Log is the daemon's log.
type Log struct {
	*slog.Logger
	level slog.LevelVar
	queue *queue
}

// New starts a log that is written to out in the background. Close it before
// the program ends.
func New(out io.Writer, format config.LogFormat, level slog.Level) *Log {
	// Go ends a program whose standard error is a closed pipe unless SIGPIPE is
	// handled. Ignoring the signal instead would be inherited by hooks.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	l := &Log{queue: newQueue(queueBytes)}
	l.level.Set(level)
	journal := isJournal(out)
	l.Logger = slog.New(newHandler(l.queue, format, &l.level, journal))
	direct := newHandler(out, format, nil, journal)
	go l.queue.drain(out, func(lines uint64) error {
		r := slog.NewRecord(time.Now(), slog.LevelWarn, "log lines dropped: they were not being read", 0)
		r.AddAttrs(slog.Uint64("lines", lines))
		return direct.Handle(context.Background(), r) // whatever the level
	})
	return l
}

func newHandler(out io.Writer, format config.LogFormat, level slog.Leveler, journal bool) slog.Handler {
	if journal {
		return newJournalHandler(out, func(out io.Writer) slog.Handler { return newHandler(out, format, level, false) })
	}
	options := &slog.HandlerOptions{Level: level}
	if format == config.LogJSON {
		return slog.NewJSONHandler(out, options)
	}
	return slog.NewTextHandler(out, options)
}

// SetLevel changes the level of the logger and of those derived from it.
func (l *Log) SetLevel(level slog.Level) { l.level.Set(level) }

// Dropped returns how many lines have been lost.
func (l *Log) Dropped() uint64 { return l.queue.dropped.Load() }

// Close writes the lines that are waiting, and gives up after a second.
func (l *Log) Close() {
	l.queue.close()
	select {
	case <-l.queue.done:
	case <-time.After(flushLimit):
	}
}
