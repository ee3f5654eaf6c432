package config

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
)

// A few bytes such as x{1000} or \pL compile to many kilobytes, so both the text and its cost are bounded.
const (
	maxPattern      = 16 << 10
	maxPatternsCost = 500_000 // in steps of some 50 bytes, for one configuration
)

var errPatternsCost = fmt.Errorf("the regular expressions come to over %d steps with their repeats written out, which is the limit", maxPatternsCost)

var regexpKind = kind[*regexp.Regexp]{
	name: "regular expression",
	read: func(v *value) (*regexp.Regexp, bool) {
		if v.reading.patterns.cost > maxPatternsCost { // it has been said
			return nil, false
		}
		return verbatim("regular expression", v.reading.patterns.compile).read(v)
	},
	show: verbatim("", regexp.Compile).show,
}

// patterns are the regular expressions of one configuration.
type patterns struct {
	compiled map[string]*regexp.Regexp
	cost     int
}

func (p *patterns) compile(text string) (*regexp.Regexp, error) {
	if re := p.compiled[text]; re != nil {
		return re, nil
	}
	if len(text) > maxPattern {
		return nil, errors.New("is longer than 16 KiB, the limit for a regular expression")
	}
	parsed, err := syntax.Parse(text, syntax.Perl)
	if p.cost += 2 * len(text); err == nil { // parsing costs too
		p.cost += cost(parsed)
	}
	if p.cost > maxPatternsCost {
		return nil, errPatternsCost
	}
	if p.compiled == nil {
		p.compiled = map[string]*regexp.Regexp{}
	}
	p.compiled[text], err = regexp.Compile(text)
	return p.compiled[text], err
}

func cost(re *syntax.Regexp) int {
	total := 1 + len(re.Rune)
	if re.Op == syntax.OpCharClass {
		total = 1 + len(re.Rune)/8
	}
	for _, sub := range re.Sub {
		total += cost(sub)
	}
	if re.Op == syntax.OpRepeat {
		total *= max(1, re.Min, re.Max)
	}
	return total
}
