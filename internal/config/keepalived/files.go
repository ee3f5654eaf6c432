package keepalived

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
)

// Includes, definitions and loops can each multiply a small file without end.
const (
	maxLines   = 500_000
	maxWords   = 1_000_000
	maxFiles   = 10_000
	maxLine    = 1 << 20 // of bytes, with its continuations and substitutions
	maxNesting = 32
)

// A budget counts the work of a whole import.
type budget struct{ bytes, lines, files int }

func (b *budget) spend(bytes int) error {
	b.bytes += bytes
	b.lines++
	// A line is counted when it is read, and again after each substitution.
	if b.bytes > 4*config.MaxSize || b.lines > maxLines {
		return errors.New("the configuration expands to more than 64 MiB or 500,000 lines, the limit")
	}
	return nil
}

// fileSystem is where files and includes come from.
type fileSystem interface {
	read(path string) ([]byte, error)
	glob(pattern string) []string
}

type disk struct{}

func (disk) read(path string) ([]byte, error) { return config.ReadFile(path, config.MaxSize) }

// glob lists regular files. As in a shell, a wildcard does not match a leading dot.
func (disk) glob(pattern string) []string {
	paths, _ := filepath.Glob(pattern) // a malformed pattern matches nothing
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || !info.Mode().IsRegular() || filepath.Base(path)[0] == '.' && filepath.Base(pattern)[0] != '.'
	})
}

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// maxAlternatives bounds the patterns that one include's braces stand for.
const maxAlternatives = 1000

// expandBraces returns the patterns that csh's {a,b} stands for, or nil if
// there are too many.
func expandBraces(pattern string) []string {
	var done []string
	for todo, steps := []string{pattern}, 0; len(todo) > 0; steps++ {
		if steps+len(todo) > maxAlternatives {
			return nil
		}
		p := todo[0]
		todo = todo[1:]
		end := strings.IndexByte(p, '}')
		start := strings.LastIndexByte(p[:max(end, 0)], '{')
		if start < 0 {
			if !slices.Contains(done, p) {
				done = append(done, p)
			}
			continue
		}
		for choice := range strings.SplitSeq(p[start+1:end], ",") {
			todo = append(todo, p[:start]+choice+p[end+1:])
		}
	}
	return done
}
