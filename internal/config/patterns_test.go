package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestOrdinaryPatternsFit(t *testing.T) {
	for text, want := range map[string]int{
		`(?i)[a-z]+ ok N`:               5000,
		`(?i)\w+-\d+ N-`:                3000,
		`^HTTP/1\.[01] (200|204) N$`:    3000,
		`"status":\s*"(up|ok)".*N`:      3000,
		`(?i)[а-я]+ N`:                  1000,
		`\pL+ N`:                        1000,
		`^[a-z0-9-]{1,63}N$`:            500,
		`[B-\x{1e942}]N`:                5000,
		`(?i)[B-\x{1e942}] is the same`: 1000,
		strings.Repeat("x", maxPattern): 1,
	} {
		var p Patterns
		for i := range want {
			if _, err := p.Compile(strings.ReplaceAll(text, "N", strconv.Itoa(i))); err != nil {
				t.Fatalf("%.40s, number %d: %v", text, i, err)
			}
		}
	}
}

func TestCostlyPatternsDoNotFit(t *testing.T) {
	var optional string
	for i := range 480 {
		optional += string(rune(0xe000+2*i)) + "?"
	}
	for name, c := range map[string]struct {
		text string
		most int
	}{
		"a folded range":          {`(?i)N[B-\x{1e942}]`, 40},
		"negated, in a group":     {`N(?si:[^B-\x{00001e942}])`, 40},
		"with a literal end":      {"(?i)N[B-\U0001e942]", 40},
		"with an octal end":       {"(?i)N[" + strings.Repeat(`B-\777`, 100) + "]", 80},
		"classes that merge":      {"N[" + strings.Repeat(`\pL\PL`, 100) + "]", 10},
		"a long common beginning": {strings.Repeat(".", 900) + "N|" + strings.Repeat(".", 900), 70},
		"deep groups":             {strings.Repeat("(?:", 3000) + "N" + strings.Repeat(".)", 3000), 2},
		"repeats":                 {`x{1000}N`, 200},
		"large one-pass tables":   {`^(){300}\pLN$`, 0},
		"slow one-pass tables":    {"^" + optional + "N$", 0},
	} {
		var p Patterns
		if err := p.charge(c.text); maxPatternsCost/p.cost > c.most || errors.Is(err, errPatternsCost) != (c.most == 0) {
			t.Errorf("%s: %d would fit, want at most %d (%v)", name, maxPatternsCost/p.cost, c.most, err)
		}
	}
}

func TestPatternCostsDoNotOverflow(t *testing.T) {
	for depth := 3; depth < 20; depth++ {
		text := strings.Repeat("((", depth) + "x" + strings.Repeat("){0}){1000}", depth)
		if err := new(Patterns).charge(text); !errors.Is(err, errPatternsCost) {
			t.Errorf("%d deep: got %v", depth, err)
		}
	}
}

// Each would be a mistake of syntax, had it been parsed.
func TestCostlyPatternsAreRefusedOnceAndUnparsed(t *testing.T) {
	for _, part := range []string{`[B-\x{1e942}]`, strings.Repeat(`\pL`, 70)} {
		var file string
		for i := range 100 {
			file += fmt.Sprintf("check.c%d = { file = 'x', expect = '(?i)%[1]d%s(' }\n", i, strings.Repeat(part, 70))
		}
		_, err := Parse(testPath, []byte(file))
		expectOne(t, err, "check.c0.expect: the regular expressions come to over 500000 steps")
	}
}
