package keepalived

import (
	"fmt"
	"slices"
	"strings"
)

// A statement is a keyword with its arguments and, maybe, a block. The methods
// take a nil statement for one that is absent.
type statement struct {
	place
	words  []string
	block  []*statement
	lasts  map[string]*statement
	opened bool // it has had its braces
	used   bool // the conversion has dealt with it
	whole  bool // and with everything in its block
}

// parse nests lines into blocks. Like keepalived, it reads on past a stray or
// missing brace.
func parse(path string, lines []line, found notes) (*statement, error) {
	root := &statement{place: place{path, 1}}
	open := []*statement{root}
	count := 0
	for _, l := range lines {
		words, closed := splitter{}.split(l.text)
		if count += len(words); count > maxWords {
			return nil, fmt.Errorf("%s: the configuration has more than 1,000,000 words, the limit", l.place)
		}
		if !closed {
			found.lose(l.place, "a quote is not closed; it is taken to end with the line")
		}
		var current *statement
		for _, w := range words {
			parent := open[len(open)-1]
			switch {
			case !w.brace && current != nil:
				current.words = append(current.words, w.text)
			case !w.brace:
				current = &statement{place: l.place, words: []string{w.text}}
				parent.block = append(parent.block, current)
			case w.text == "}" && parent == root:
				found.note(l.place, "this } closes nothing and is ignored, as in keepalived; check the blocks above it")
			case w.text == "}":
				open = open[:len(open)-1]
			case len(open) > maxNesting:
				return nil, fmt.Errorf("%s: blocks are nested more than %d deep", l.place, maxNesting)
			default:
				if len(parent.block) == 0 || parent.block[len(parent.block)-1].opened {
					parent.block = append(parent.block, &statement{place: l.place, words: []string{"{"}})
				}
				owner := parent.block[len(parent.block)-1]
				owner.opened, open = true, append(open, owner)
			}
			if w.brace {
				current = nil
			}
		}
	}
	for _, s := range open[1:] {
		found.lose(s.place, "the block of %.64s is never closed, so it takes in all that follows; is the file whole?", s.keyword())
	}
	return root, nil
}

func (s *statement) keyword() string { return s.words[0] }

func (s *statement) args() []string {
	if s == nil {
		return nil
	}
	return s.words[1:]
}

// arg returns an argument, or "".
func (s *statement) arg(i int) string {
	if i >= len(s.args()) {
		return ""
	}
	return s.args()[i]
}

// all returns the statements in s's block that have one of keywords, or every
// one if no keyword is given, and marks them as used.
func (s *statement) all(keywords ...string) (matches []*statement) {
	if s == nil {
		return nil
	}
	for _, inner := range s.block {
		if len(keywords) == 0 || slices.Contains(keywords, inner.keyword()) {
			inner.used = true
			matches = append(matches, inner)
		}
	}
	return matches
}

// last returns the statement that counts where a keyword is repeated, or nil.
func (s *statement) last(keywords ...string) *statement {
	if s == nil {
		return nil
	}
	// Each of thousands of servers asks its virtual server, so the answer is kept.
	question := strings.Join(keywords, " ")
	answer, known := s.lasts[question]
	if !known && len(s.block) > 0 {
		if matches := s.all(keywords...); len(matches) > 0 {
			answer = matches[len(matches)-1]
		}
		if s.lasts == nil {
			s.lasts = map[string]*statement{}
		}
		s.lasts[question] = answer
	}
	return answer
}

// entries returns the lines of all blocks with one of keywords, such as the
// addresses of virtual_ipaddress.
func (s *statement) entries(keywords ...string) (lines []*statement) {
	for _, list := range s.all(keywords...) {
		if !list.opened && len(list.args()) > 0 {
			lines = append(lines, &statement{place: list.place, words: list.args()})
		}
		lines = append(lines, list.all()...)
	}
	return lines
}

// after returns the word that follows option among words, and whether option is there.
func after(words []string, option string) (string, bool) {
	i := slices.Index(words, option)
	if i < 0 || i+1 == len(words) {
		return "", i >= 0
	}
	return words[i+1], true
}
