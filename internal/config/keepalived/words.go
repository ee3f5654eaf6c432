package keepalived

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/vipd-project/vipd/internal/config"
)

// withoutComment cuts text at the first # or ! outside quotes.
func withoutComment(text string) string {
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
		case c == '#' || c == '!':
			return text[:i]
		}
	}
	return text
}

// A word is a string of the file without its quotes, or a block's brace.
type word struct {
	text  string
	brace bool
}

// A splitter cuts a line into words at spaces outside quotes.
//
// A script is one quoted word of its statement and is then split again. keepalived
// reads escapes both times; in a statement's words they are left for unescaped.
type splitter struct {
	script bool

	words   []word
	current strings.Builder
	started bool // an empty pair of quotes is a word too
	quote   rune
	inner   int // braces opened within the word, as in ${X} or a{2}
}

// split returns the words of text, and whether every quote was closed.
func (s splitter) split(text string) (_ []word, closed bool) {
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		text = text[size:]
		switch next, _ := utf8.DecodeRuneInString(text); {
		case r == '\\' && s.script:
			var meant string
			meant, text = unescape(text)
			s.add(meant)
		case r == '\\' && text != "":
			if next != s.quote {
				s.add(`\`)
			}
			_, size = utf8.DecodeRuneInString(text)
			s.add(text[:size])
			text = text[size:]
		case s.quote != 0 && r == s.quote:
			s.quote = 0
		case s.quote != 0:
			s.add(string(r))
		case r == '"' || r == '\'':
			s.quote, s.started = r, true
		case config.Blank(r):
			s.flush()
		case !s.script && (r == '{' && (!s.started || text == "" || next == '}' || config.Blank(next)) || r == '}' && s.inner == 0):
			s.flush()
			s.words = append(s.words, word{text: string(r), brace: true})
		default:
			s.inner += strings.Count(string(r), "{") - strings.Count(string(r), "}")
			s.add(string(r))
		}
	}
	s.flush()
	return s.words, s.quote == 0
}

func (s *splitter) add(text string) {
	s.current.WriteString(text)
	s.started = true
}

func (s *splitter) flush() {
	if s.started {
		s.words = append(s.words, word{text: s.current.String()})
	}
	s.current.Reset()
	s.started, s.inner = false, 0
}

// unescaped returns a statement's word as keepalived reads it for a script or a regular expression.
func unescaped(word string) string {
	var read strings.Builder
	for {
		before, rest, found := strings.Cut(word, `\`)
		if read.WriteString(before); !found {
			return read.String()
		}
		var meant string
		meant, word = unescape(rest)
		read.WriteString(meant)
	}
}

var escapeSequence = regexp.MustCompile(`^(?s:[0-7]{1,3}|x[[:xdigit:]]{1,2}|c[@-~]|.)`)

// unescape returns what the escape at the start of text, after its backslash, stands for.
func unescape(text string) (meant, rest string) {
	sequence := escapeSequence.FindString(text)
	rest = text[len(sequence):]
	if code, err := strconv.ParseUint(sequence, 8, 8); err == nil {
		return string([]byte{byte(code)}), rest
	}
	if len(sequence) > 1 && sequence[0] == 'x' {
		code, _ := strconv.ParseUint(sequence[1:], 16, 8) // the pattern admits nothing else
		return string([]byte{byte(code)}), rest
	}
	if len(sequence) == 2 && sequence[0] == 'c' {
		return string([]byte{sequence[1] & 0x1f}), rest
	}
	if i := strings.Index("abEfnrtv", sequence); i >= 0 && len(sequence) == 1 {
		return "\a\b\x1b\f\n\r\t\v"[i : i+1], rest
	}
	return sequence, rest
}
