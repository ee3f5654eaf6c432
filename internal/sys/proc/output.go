package proc

import (
	"strings"
	"sync"
	"unicode"
)

// MaxOutput is how many bytes of a command's output are kept.
const MaxOutput = 16 << 10

// maxLine is how many characters Line keeps.
const maxLine = 200

// tail keeps the end of what is written to it, where a failure's cause usually is.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	if extra := len(t.data) - MaxOutput; extra > 0 {
		t.data = append(t.data[:0], t.data[extra:]...)
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data)
}

// Line makes another program's text fit for a log or a terminal: one short
// line of printable characters.
func Line(text string) string {
	var line []rune
	for _, r := range strings.TrimSpace(text) {
		switch {
		case len(line) == maxLine:
			return string(line) + "..."
		case unicode.IsSpace(r):
			r = ' '
		case !unicode.IsPrint(r):
			r = '?'
		}
		line = append(line, r)
	}
	return string(line)
}

func lastLine(output string) string {
	output = strings.TrimSpace(output)
	return Line(output[strings.LastIndexByte(output, '\n')+1:])
}
