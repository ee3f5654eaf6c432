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
	maxPatternsCost = 500_000 // in steps, for one configuration
)

var errPatternsCost = fmt.Errorf("the regular expressions come to over %d steps, which is the limit; "+
	`long ones, repeats, \p classes and wide ranges under (?i) count most`, maxPatternsCost)

var regexpKind = kind[*regexp.Regexp]{
	name: "regular expression",
	read: func(v *value) (*regexp.Regexp, bool) {
		if v.reading.patterns.cost > maxPatternsCost { // it has been said
			return nil, false
		}
		return verbatim("regular expression", v.reading.patterns.Compile).read(v)
	},
	show: verbatim("", regexp.Compile).show,
}

// Patterns are the regular expressions of one configuration, which share a limit.
type Patterns struct {
	compiled map[string]*regexp.Regexp
	cost     int
}

// Compile is regexp.Compile, except that it refuses what would pass the limit before doing the work.
func (p *Patterns) Compile(text string) (*regexp.Regexp, error) {
	if re := p.compiled[text]; re != nil {
		return re, nil
	}
	if len(text) > maxPattern {
		return nil, errors.New("is longer than 16 KiB, the limit for a regular expression")
	}
	if err := p.charge(text); err != nil {
		return nil, err
	}
	re, err := regexp.Compile(text)
	if p.compiled == nil {
		p.compiled = map[string]*regexp.Regexp{}
	}
	p.compiled[text] = re
	return re, err
}

// charge takes text through the stages of compiling, and stops before the first that the limit does not cover.
func (p *Patterns) charge(text string) error {
	if !p.afford(parseCost(text)) {
		return errPatternsCost
	}
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return err
	}
	if !p.afford(programCost(parsed)) {
		return errPatternsCost
	}
	prog, err := syntax.Compile(parsed.Simplify())
	if err == nil && !p.afford(onePassCost(prog)) {
		return errPatternsCost
	}
	return err
}

func (p *Patterns) afford(cost int) bool {
	p.cost += cost
	return p.cost <= maxPatternsCost
}
