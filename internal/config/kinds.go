package config

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// verbatim is the kind of a scalar that parse reads from its exact text.
// Numbers and booleans count as their text, so 443 and "443" are the same.
func verbatim[V any](name string, parse func(string) (V, error)) kind[V] {
	return kind[V]{
		name: name,
		read: func(v *value) (typed V, _ bool) {
			if v.shape == list && len(v.items) == 1 && v.items[0].shape == scalar {
				v.shape, v.data, v.bad = scalar, v.items[0].data, v.items[0].bad
			}
			if v.shape != scalar || v.bad {
				v.errorf("takes one value (%s), not %s", strings.ReplaceAll(name, "`", ""), v.describe())
				return typed, false
			}
			text := fmt.Sprint(v.data)
			if f, ok := v.data.(float64); ok {
				text = strconv.FormatFloat(f, 'f', -1, 64)
			}
			typed, err := parse(text)
			if err != nil {
				v.errorf("%v", err)
			}
			return typed, err == nil
		},
		show: func(typed V) setting {
			if reflect.ValueOf(&typed).Elem().IsZero() {
				return setting{}
			}
			return setting{text: fmt.Sprint(typed)}
		},
	}
}

// word is verbatim for values in which spaces at the ends mean nothing.
func word[V any](name string, parse func(string) (V, error)) kind[V] {
	return verbatim(name, func(s string) (V, error) { return parse(trim(s)) })
}

// showing is k with another text for Diff and Digest.
func (k kind[V]) showing(text func(V) string) kind[V] {
	k.show = func(typed V) setting { return setting{text: text(typed)} }
	return k
}

// optional is k for a key whose zero value means that it is absent.
func optional[V comparable](k kind[V]) kind[V] {
	show := k.show
	k.show = func(typed V) setting {
		if typed == *new(V) {
			return setting{}
		}
		return show(typed)
	}
	return k
}

var (
	nameKind  = word("name", ParseName)
	namesKind = setOf("list of names", nameKind)
	bytesKind = verbatim("text", func(s string) (string, error) { return s, nil })
	lineKind  = word("text", oneLine)

	boolKind = word("true or false", func(s string) (bool, error) {
		if on, ok := truth(s); ok {
			return on, nil
		}
		return false, fmt.Errorf("%q is neither true nor false", s)
	}).showing(strconv.FormatBool)

	pathKind = then(lineKind.called("path"), func(v *value, path string) string {
		if strings.HasPrefix(path, "~/") {
			v.errorf(`"~" would depend on who runs vipd; write the whole path`)
		}
		return v.reading.absolute(path)
	})
)

func oneLine(s string) (string, error) {
	switch {
	case s == "":
		return "", errors.New("is empty; give a value or leave the key out")
	case strings.ContainsFunc(s, unicode.IsControl):
		return "", errors.New("cannot have a line break or another control character")
	}
	return s, nil
}

func truth(data any) (on, ok bool) {
	switch foldName(fmt.Sprint(data)) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

func (r *reading) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(r.dir, path)
}

type whole interface {
	~int | ~uint8 | ~uint16 | ~uint32
}

func integer[V whole](least, most V) kind[V] {
	return word(fmt.Sprintf("%d to %d", least, most), func(s string) (V, error) {
		return parseInteger(s, least, most)
	}).showing(func(n V) string { return fmt.Sprint(n) })
}

func parseInteger[V whole](s string, least, most V) (V, error) {
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil || n < int64(least) || n > int64(most) {
		return 0, fmt.Errorf("%q is not a whole number from %d to %d", s, least, most)
	}
	return V(n), nil
}

// oneOf is the kind of a word from a fixed set.
func oneOf[V ~string](choices ...V) kind[V] {
	var plain, quoted []string
	for _, c := range choices {
		plain, quoted = append(plain, string(c)), append(quoted, strconv.Quote(string(c)))
	}
	return word("`"+strings.Join(quoted, "`, `")+"`", func(s string) (V, error) {
		s = strings.ReplaceAll(strings.ToLower(s), "_", "-")
		if slices.Contains(plain, s) {
			return V(s), nil
		}
		if near := nearest(s, slices.Values(plain)); near != "" {
			return "", fmt.Errorf("%q is not one of %s; did you mean %q?", s, alternatives(quoted), near)
		}
		return "", fmt.Errorf("%q is not one of %s", s, alternatives(quoted))
	})
}

// either is the kind of a choice between two words, of which on is true.
func either(off, on string) kind[bool] {
	return convert(oneOf(off, on), func(s string) bool { return s == on }, func(b bool) string {
		if b {
			return on
		}
		return off
	})
}

func not(b bool) bool { return !b }

const day = 24 * time.Hour

var (
	durationPart  = regexp.MustCompile(`^(\d+(?:\.\d*)?|\.\d+)[\s\pZ]*([a-zµ]*)[\s\pZ]*`)
	durationUnits = map[string]time.Duration{
		"us": time.Microsecond, "µs": time.Microsecond,
		"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day,
	}
)

func duration(least, most time.Duration) kind[time.Duration] {
	limits := FormatDuration(least) + " to " + FormatDuration(most)
	return word("duration, "+limits, func(s string) (time.Duration, error) {
		d, err := parseDuration(s)
		if err == nil && (d < least || d > most) {
			err = fmt.Errorf("%q is out of range; use %s", s, limits)
		}
		return d, err
	}).showing(FormatDuration)
}

// seconds is duration for what a protocol or the kernel counts in seconds.
func seconds(least, most time.Duration) kind[time.Duration] {
	k := duration(least, most)
	return then(k.called(k.name+", in whole seconds"), func(v *value, d time.Duration) time.Duration {
		if d%time.Second != 0 {
			v.errorf("%s is not a whole number of seconds", d)
		}
		return d
	})
}

// parseDuration reads what time.ParseDuration does, and also "2 min" and "1d".
func parseDuration(s string) (time.Duration, error) {
	invalid := fmt.Errorf(`%q is not a duration; write it like "500ms", "1.5s" or "2m"`, s)
	if s == "" || len(s) > maxName {
		return 0, invalid
	}
	var total float64
	for rest := strings.ToLower(s); rest != "" && rest != "0"; {
		m := durationPart.FindStringSubmatch(rest)
		if m == nil {
			return 0, invalid
		}
		if m[0] == s && m[2] == "" {
			return 0, fmt.Errorf(`%s needs a unit, as in "%[1]ss" or "%[1]sms"`, s)
		}
		unit, ok := durationUnits[m[2]]
		if !ok {
			unit, ok = durationUnits[strings.TrimSuffix(m[2], "s")]
		}
		n, err := strconv.ParseFloat(m[1], 64)
		if !ok || err != nil {
			return 0, invalid
		}
		total, rest = total+n*float64(unit), rest[len(m[0]):]
	}
	return time.Duration(math.Round(min(total, 1<<62))), nil
}

// FormatDuration writes d as a person would in the file: "5m", not "5m0s".
func FormatDuration(d time.Duration) string {
	for _, unit := range []string{"d", "h", "m"} {
		if size := durationUnits[unit]; d > 0 && d%size == 0 {
			return fmt.Sprintf("%d%s", d/size, unit)
		}
	}
	return d.String()
}

var commandKind = convert(
	then(listOf("command", bytesKind, false), checkCommand),
	func(args []string) Command { return args },
	func(c Command) []string { return c },
)

func checkCommand(v *value, args []string) []string {
	if v.tainted {
		return args
	}
	if len(args) == 0 || trim(args[0]) == "" {
		v.errorf("names no program; give one or leave the key out")
		return nil
	}
	program := trim(args[0])
	// In a real list, a path with a space in it is unambiguous.
	wasList := v.data == nil
	switch {
	case strings.Contains(strings.Join(args, ""), "\x00"):
		v.errorf("cannot have a NUL character")
	case strings.ContainsFunc(program, unicode.IsSpace) && (!wasList || !strings.Contains(strings.Fields(program)[0], "/")):
		v.errorf(`is run without a shell, so a space does not separate arguments; write a list such as ["systemctl", "reload", "haproxy"]`)
	case strings.Contains(program, "/"):
		program = v.reading.absolute(program)
	}
	args[0] = program
	return args
}
