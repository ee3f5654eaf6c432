package config

import (
	"fmt"
	"slices"
)

const maxUnknownKeys = 10_000

// The tables whose keys the user chooses, by what those keys hold.
var (
	nameTables  = []string{"vip", "pool", "check", "service", "template", "peer"}
	nameScalars = []string{"members", "labels"}
)

// unknownKeys counts the keys that no table has, so that a large file of
// something else is refused before the slow work of decoding it.
type unknownKeys struct {
	known     map[string]bool
	total     int
	first     string
	firstLine int
}

// entry counts a new key, unless it can be a name.
func (s *unknownKeys) entry(parent *value, key string, line int) error {
	if in := foldKey(parent.key); slices.Contains(nameTables, in) || slices.Contains(nameScalars, in) {
		return nil
	}
	return s.count(parent, key, line)
}

// scalar counts a key that passed for a table's name, and holds no table.
func (s *unknownKeys) scalar(v *value) error {
	if !slices.Contains(nameTables, foldKey(v.parent.key)) {
		return nil
	}
	return s.count(v.parent, v.key, v.line)
}

func (s *unknownKeys) count(parent *value, key string, line int) error {
	if key = foldKey(key); parent.shape != table || s.known[key] {
		return nil
	}
	if slices.ContainsFunc(parent.reading.reference, func(t Table) bool { return t.has(key) }) {
		if s.known == nil {
			s.known = map[string]bool{}
		}
		s.known[key] = true
		return nil
	}
	if s.total++; s.total == 1 {
		s.first, s.firstLine = key, line
	}
	if s.total < maxUnknownKeys {
		return nil
	}
	return fmt.Errorf("stopped at 10,000 unknown keys, the first being %q on line %d; is this vipd's configuration?", s.first, s.firstLine)
}
