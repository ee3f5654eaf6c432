package keepalived

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
)

// A line is what is left after comments, includes, conditions, definitions and loops.
type line struct {
	place
	text string
}

// An expander reads one node's files into lines.
type expander struct {
	files   fileSystem
	id      string // what @ conditions are compared with
	work    *budget
	notes   notes
	defined map[string]string

	lines          []line
	ids            []string // that the conditions mention
	firstCondition place
}

// maxPath is the kernel's PATH_MAX.
const maxPath = 4096

var (
	condition  = regexp.MustCompile(`^@(\^?)(\S*)`)
	definition = regexp.MustCompile(`^\$([A-Za-z_]\w*)=`)
	multiline  = regexp.MustCompile(`^(@\S+\s+)*\$\w+=`)
	parameter  = regexp.MustCompile(`\$\{\w+\}|\$\w+`)
	include    = regexp.MustCompile(`^include[rmwba]?\s`)
)

func (e *expander) file(path string, depth int) error {
	data, err := e.files.read(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if e.work.files++; e.work.files > maxFiles {
		return fmt.Errorf("%s: more than %d files are included", path, maxFiles)
	}
	var joined strings.Builder
	at, separator := place{file: path}, " "
	number := 0
	for text := range strings.SplitSeq(config.PlainText(data)+"\n", "\n") {
		number++
		if err := e.work.spend(len(text)); err != nil {
			return fmt.Errorf("%s: %w", place{path, number}, err)
		}
		text, continued := strings.CutSuffix(strings.TrimFunc(withoutComment(text), config.Blank), `\`)
		if joined.Len() == 0 {
			at.line, separator = number, " "
			if continued && multiline.MatchString(text) {
				separator = "\n"
			}
		}
		joined.WriteString(text)
		if continued {
			joined.WriteString(separator)
			continue
		}
		if err := e.expand(line{at, joined.String()}, depth); err != nil {
			return err
		}
		joined.Reset()
	}
	return nil
}

func (e *expander) expand(l line, depth int) error {
	if len(l.text) > maxLine {
		return fmt.Errorf("%s: the line is longer than 1 MiB, the limit", l.place)
	}
	if l.text = strings.TrimFunc(l.text, config.Blank); l.text == "" {
		return nil
	}
	if depth > maxNesting {
		return fmt.Errorf("%s: includes, definitions or loops are nested more than %d deep; does one refer to itself?", l.place, maxNesting)
	}
	if err := e.work.spend(len(l.text)); err != nil {
		return fmt.Errorf("%s: %w", l.place, err)
	}
	if m := condition.FindStringSubmatch(l.text); m != nil {
		return e.conditional(line{l.place, l.text[len(m[0]):]}, m[2], m[1] != "", depth)
	}
	if m := definition.FindStringSubmatch(l.text); m != nil {
		e.defined[m[1]] = strings.TrimSpace(l.text[len(m[0]):])
		return nil
	}
	if m := loopStart.FindStringSubmatch(l.text); m != nil {
		return e.loop(line{l.place, l.text[len(m[0]):]}, m[1], m[2], depth)
	}
	text, changed, err := e.substitute(l)
	switch {
	case err != nil:
		return err
	case changed:
		for part := range strings.SplitSeq(text, "\n") {
			if err := e.expand(line{l.place, part}, depth+1); err != nil {
				return err
			}
		}
	case include.MatchString(text):
		return e.include(l, depth)
	default:
		e.lines = append(e.lines, l)
	}
	return nil
}

func (e *expander) conditional(rest line, id string, negated bool, depth int) error {
	if len(e.ids) == 0 {
		e.firstCondition = rest.place
	}
	if !slices.Contains(e.ids, id) {
		if e.ids = append(e.ids, id); len(e.ids) > maxNodes {
			return fmt.Errorf("%s: the conditions name more than %d nodes", rest.place, maxNodes)
		}
	}
	if strings.EqualFold(id, e.id) == negated {
		return nil
	}
	return e.expand(rest, depth+1)
}

// substitute replaces each defined parameter once. The others stay as they are.
func (e *expander) substitute(l line) (_ string, changed bool, _ error) {
	var b strings.Builder
	done := 0
	for _, m := range parameter.FindAllStringIndex(l.text, -1) {
		written := l.text[m[0]:m[1]]
		value, ok := e.lookup(strings.Trim(written, "${}"), l.file)
		if !ok || written[1] != '{' && m[1] < len(l.text) && l.text[m[1]] > ' ' {
			continue
		}
		if err := e.work.spend(len(value)); err != nil {
			return "", false, fmt.Errorf("%s: %w", l.place, err)
		}
		b.WriteString(l.text[done:m[0]] + value)
		done = m[1]
	}
	return b.String() + l.text[done:], done > 0, nil
}

func (e *expander) lookup(name, file string) (string, bool) {
	switch name {
	case "_PWD":
		dir, err := filepath.Abs(filepath.Dir(file))
		return dir, err == nil
	case "_INSTANCE":
		return e.id, e.id != ""
	case "_HASH":
		return "#", true
	case "_BANG":
		return "!", true
	}
	value, ok := e.defined[name]
	return value, ok
}

func (e *expander) include(l line, depth int) error {
	pattern := strings.Trim(strings.TrimSpace(l.text[len(include.FindString(l.text)):]), `"'`)
	if len(pattern) > maxPath {
		return fmt.Errorf("%s: the path is longer than %d bytes", l.place, maxPath)
	}
	var paths []string
	for _, p := range expandBraces(pattern) {
		if err := e.work.spend(len(p)); err != nil {
			return fmt.Errorf("%s: %w", l.place, err)
		}
		if !filepath.IsAbs(p) {
			p = filepath.Join(globEscaper.Replace(filepath.Dir(l.file)), p)
		}
		paths = append(paths, e.files.glob(p)...)
	}
	if len(paths) == 0 {
		e.notes.lose(l.place, "include %s matches no file here, so whatever it holds is missing", pattern)
	}
	for _, path := range paths {
		if err := e.file(path, depth+1); err != nil {
			return err
		}
	}
	return nil
}
