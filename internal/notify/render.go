package notify

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/vipd-project/vipd/internal/config"
)

// The largest template, and the largest file made from one.
const (
	maxSource = 1 << 20
	maxOutput = 32 << 20
)

var functions = template.FuncMap{
	"hostPort": netip.AddrPortFrom,
	"min":      func(a, b uint32) uint32 { return min(a, b) },
	"replace":  func(old, with, text string) string { return strings.ReplaceAll(text, old, with) },
}

// CheckTemplate reports whether the template at path can be read and parsed.
func CheckTemplate(path string) error {
	_, err := parseTemplate(path)
	return err
}

func parseTemplate(path string) (*template.Template, error) {
	source, err := readUpTo(path, maxSource+1)
	if err != nil {
		return nil, err
	}
	if len(source) > maxSource {
		return nil, fmt.Errorf("%s is larger than %d MiB, the limit for a template", path, maxSource>>20)
	}
	text := strings.ReplaceAll(strings.TrimPrefix(string(source), "\ufeff"), "\r\n", "\n")
	// missingkey=zero makes a label that is not set read as "".
	return template.New(filepath.Base(path)).Option("missingkey=zero").Funcs(functions).Parse(text)
}

// render reads a template afresh and fills it in.
func render(path string, data Data) ([]byte, error) {
	parsed, err := parseTemplate(path)
	if err != nil {
		return nil, err
	}
	var out boundedBuffer
	if err := parsed.Execute(&out, data); err != nil {
		return nil, err
	}
	return out.buf.Bytes(), nil
}

type boundedBuffer struct{ buf bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.buf.Len()+len(p) > maxOutput {
		return 0, fmt.Errorf("the output is larger than %d MiB, the limit", maxOutput>>20)
	}
	return b.buf.Write(p)
}

func readUpTo(path string, limit int) ([]byte, error) {
	// Opening a pipe would block for good.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return config.ReadUpTo(path, limit)
}
