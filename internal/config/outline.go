package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// The TOML library has no limits of its own: it recurses once for each
// bracket, and copies the whole dotted path for each key.
const (
	maxDepth      = 16
	maxKey        = 255
	maxValues     = 500_000
	tooManyValues = "the configuration has more than 500,000 values, the limit"
)

var (
	errSyntax = errors.New("not valid TOML")
	number    = regexp.MustCompile(`^[+-]?(0[xob][[:xdigit:]_]+|\d[\d_]*(\.[\d_]+)?([eE][+-]?\d+)?)$`)
)

// An outliner goes over TOML ahead of the library, which decodes it but cannot
// say on which line a key or a list's item is. It records that, enforces the
// limits, and copies the text without what would stop the library needlessly:
// comments in another encoding, unusual spaces, True for true.
type outliner struct {
	rest        string
	line        int
	addresses   int
	unknownKeys unknownKeys
	out         strings.Builder
}

// cleaned returns the text for the library. After errSyntax it ends a little
// past the mistake, which is enough for the library to name it.
func (o *outliner) cleaned() string {
	return o.out.String() + strings.ToValidUTF8(o.rest[:min(len(o.rest), maxKey)], "")
}

func (o *outliner) document(root *value) error {
	current := root
	for o.skip(true); o.rest != ""; o.skip(true) {
		var err error
		switch o.rest[0] {
		case '[':
			current, err = o.header(root)
		case '`':
			err = errors.New("not valid TOML: remove the Markdown fence (```)")
		default:
			err = o.pair(current)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// header reads [a.b] or [[a.b]] and returns the table that it opens.
func (o *outliner) header(root *value) (*value, error) {
	o.accept("[")
	many := o.accept("[")
	v, fresh, err := o.dottedKey(root)
	if err != nil {
		return nil, err
	}
	if !o.accept("]") || many && !o.accept("]") {
		return nil, errSyntax
	}
	if !many {
		if v.shape != table {
			return nil, givenTwice(v)
		}
		return v, nil
	}
	if !fresh && v.shape != list {
		return nil, givenTwice(v)
	}
	v.shape = list
	return o.add(v, "")
}

// pair reads key = value into the table parent.
func (o *outliner) pair(parent *value) error {
	v, fresh, err := o.dottedKey(parent)
	switch {
	case err != nil:
		return err
	case !o.accept("="):
		return errors.New(`not valid TOML: expected key = value, a [table] or a # comment`)
	case !fresh:
		return givenTwice(v)
	}
	o.skip(false)
	return o.value(v)
}

func givenTwice(v *value) error {
	return fmt.Errorf("%s is given twice, first on line %d; keep one", v.path(), v.line)
}

// dottedKey reads a.b.c and returns its value below v, and whether that is new.
func (o *outliner) dottedKey(v *value) (_ *value, fresh bool, _ error) {
	for {
		o.skip(false)
		key, err := o.key()
		if err != nil {
			return nil, false, err
		}
		if v.shape == list && len(v.items) > 0 {
			v = v.items[len(v.items)-1]
		}
		if v.shape != table {
			return nil, false, givenTwice(v)
		}
		next := v.fields[key]
		if fresh = next == nil; fresh {
			if next, err = o.add(v, key); err != nil {
				return nil, false, err
			}
		}
		v = next
		if o.skip(false); !o.accept(".") {
			return v, fresh, nil
		}
	}
}

// add puts an empty table below parent.
func (o *outliner) add(parent *value, key string) (*value, error) {
	if parent.reading.values++; parent.reading.values > maxValues {
		return nil, errors.New(tooManyValues)
	}
	// The exact count comes later. This spares decoding a file that is far past it.
	if parent.shape == list && foldKey(parent.key) == "addresses" {
		o.addresses++
	}
	if o.addresses > MaxAddresses || len(parent.items) >= MaxAddresses && foldKey(parent.key) == "vip" {
		return nil, errTooManyAddresses
	}
	if err := o.unknownKeys.entry(parent, key, o.line); err != nil {
		return nil, err
	}
	depth := 0
	for p := parent; p != nil; p = p.parent {
		depth++
	}
	if depth > maxDepth {
		return nil, fmt.Errorf("tables and lists are nested more than %d deep", maxDepth)
	}
	v := parent.child(key, nil)
	v.line, v.shape = o.line, table
	parent.items = append(parent.items, v)
	if parent.shape == table {
		if parent.fields == nil {
			parent.fields = map[string]*value{}
		}
		parent.fields[key] = v
	}
	return v, nil
}

func (o *outliner) value(v *value) error {
	switch {
	case o.accept("{"):
		return o.sequence(v, "}", func() error { return o.pair(v) })
	case o.accept("["):
		v.shape = list
		return o.sequence(v, "]", func() error {
			item, err := o.add(v, "")
			if err != nil {
				return err
			}
			return o.value(item)
		})
	}
	v.shape = scalar
	if err := o.unknownKeys.scalar(v); err != nil {
		return err
	}
	if o.atQuote() {
		_, err := o.quoted()
		return err
	}
	return o.unquoted(v)
}

// sequence reads the items of v, with their commas, up to the closing bracket.
func (o *outliner) sequence(v *value, closing string, item func() error) error {
	for o.skip(true); !o.accept(closing); o.skip(true) {
		if err := item(); err != nil {
			return err
		}
		line := o.line
		if o.skip(true); !o.accept(",") && !strings.HasPrefix(o.rest, closing) {
			o.line = line
			return fmt.Errorf("not valid TOML: %s lacks a comma or its closing %s", v.path(), closing)
		}
	}
	return nil
}

// unquoted reads a number or a boolean. Anything else is reported and replaced,
// so that the mistakes after it are found too.
func (o *outliner) unquoted(v *value) error {
	end := strings.IndexAny(o.rest, ",]}#\n")
	if end < 0 {
		end = len(o.rest)
	}
	word := trim(o.rest[:end])
	switch lower := strings.ToLower(word); {
	case word == "":
		return fmt.Errorf("not valid TOML: %s lacks a value", v.path())
	case lower == "true", lower == "false":
		word = lower
	case strings.ContainsAny(word, "“”„‘’"):
		v.errorf(`has typographic quotes; write plain ones (")`)
		word = "0"
	case !number.MatchString(word):
		v.errorf(`is not a number, true or false, so it needs quotes (") around it`)
		word = "0"
	}
	o.out.WriteString(word)
	o.rest = o.rest[end:]
	return nil
}

func (o *outliner) key() (string, error) {
	var key string
	if o.atQuote() {
		raw, err := o.quoted()
		if err != nil {
			return "", err
		}
		if key, err = strconv.Unquote(raw); err != nil || raw[0] == '\'' {
			key = raw[1 : len(raw)-1]
		}
	} else {
		key = o.take(len(o.rest) - len(strings.TrimLeftFunc(o.rest, bareKeyRune)))
		if key == "" {
			return "", errSyntax
		}
	}
	if len(key) > maxKey {
		return "", fmt.Errorf("a key is longer than %d bytes", maxKey)
	}
	return key, nil
}

func bareKeyRune(r rune) bool {
	return r == '_' || r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}

func (o *outliner) atQuote() bool { return o.rest != "" && (o.rest[0] == '"' || o.rest[0] == '\'') }

// quoted reads a string of any of the four kinds and returns it with its quotes.
func (o *outliner) quoted() (string, error) {
	quote := o.rest[:1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(o.rest, triple) {
		quote = triple
	}
	for i := len(quote); i < len(o.rest) && (len(quote) == 3 || o.rest[i] != '\n'); i++ {
		if o.rest[i] == '\\' && quote[0] == '"' {
			i++
		} else if strings.HasPrefix(o.rest[i:], quote) {
			end := i + len(quote)
			// A multi-line string may end in one or two quotes of its own.
			for len(quote) == 3 && end < min(i+5, len(o.rest)) && o.rest[end] == quote[0] {
				end++
			}
			return o.take(end), nil
		}
	}
	return "", fmt.Errorf("not valid TOML: text lacks its closing %s", quote)
}

// skip passes spaces and comments and, with lines, line ends too.
func (o *outliner) skip(lines bool) {
	for {
		o.rest = strings.TrimLeftFunc(o.rest, func(r rune) bool { return r != '\n' && Blank(r) })
		if strings.HasPrefix(o.rest, "#") {
			comment, _, _ := strings.Cut(o.rest, "\n")
			o.rest = o.rest[len(comment):]
		}
		if !lines || !o.accept("\n") {
			return
		}
	}
}

func (o *outliner) accept(s string) bool {
	return strings.HasPrefix(o.rest, s) && o.take(len(s)) != ""
}

// take copies the next n bytes and returns them.
func (o *outliner) take(n int) string {
	s := o.rest[:n]
	o.rest = o.rest[n:]
	o.line += strings.Count(s, "\n")
	o.out.WriteString(s)
	return s
}
