package logging

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"syscall"
)

// isJournal reports whether out is the stream that systemd connected to the
// journal. The variable alone proves nothing: it outlives a redirection.
func isJournal(out io.Writer) bool {
	file, ok := out.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}

// At returns a writer for whole lines that do not go through a Log. If out is
// the journal, they get the level's priority; otherwise it is out itself.
func At(out io.Writer, level slog.Level) io.Writer {
	if !isJournal(out) {
		return out
	}
	return prefixer{out, prefixes[rank(level)]}
}

// prefixes are syslog's debug, info, warning and err, as sd-daemon(3) writes them.
var prefixes = [...]string{"<7>", "<6>", "<4>", "<3>"}

// rank returns a level's place in prefixes.
func rank(level slog.Level) int {
	switch {
	case level >= slog.LevelError:
		return 3
	case level >= slog.LevelWarn:
		return 2
	case level >= slog.LevelInfo:
		return 1
	}
	return 0
}

// prefixer keeps a line and its prefix in one write, so that the queue drops both or neither.
type prefixer struct {
	out    io.Writer
	prefix string
}

func (p prefixer) Write(lines []byte) (int, error) {
	var prefixed []byte
	for line := range bytes.Lines(lines) {
		prefixed = append(append(prefixed, p.prefix...), line...)
	}
	if _, err := p.out.Write(prefixed); err != nil {
		return 0, err
	}
	return len(lines), nil
}

// journalHandler has a handler for each priority, because slog does not tell a writer the level.
type journalHandler [len(prefixes)]slog.Handler

func newJournalHandler(out io.Writer, handler func(io.Writer) slog.Handler) (h journalHandler) {
	for i, prefix := range prefixes {
		h[i] = handler(prefixer{out, prefix})
	}
	return h
}

func (h journalHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h[rank(level)].Enabled(ctx, level)
}

func (h journalHandler) Handle(ctx context.Context, r slog.Record) error {
	return h[rank(r.Level)].Handle(ctx, r)
}

func (h journalHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for i := range h {
		h[i] = h[i].WithAttrs(attrs)
	}
	return h
}

func (h journalHandler) WithGroup(name string) slog.Handler {
	for i := range h {
		h[i] = h[i].WithGroup(name)
	}
	return h
}
