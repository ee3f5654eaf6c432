package proc

import (
	"strings"
	"sync"

	"github.com/vipd-project/vipd/internal/sys/printable"
)

// MaxOutput is how many bytes of a command's output are kept.
const MaxOutput = 16 << 10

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

func lastLine(output string) string {
	output = strings.TrimSpace(output)
	return printable.Line(output[strings.LastIndexByte(output, '\n')+1:])
}
