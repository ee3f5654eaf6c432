package config

import (
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"unicode/utf8"
)

// These price each stage of compiling a regular expression from what the stage before has made, so that
// none runs unpaid. They err upwards. A step is some 50 bytes, or a microsecond or two.

const (
	unicodeClassCost = 250     // a table of up to 1,300 ranges is copied and sorted
	lastWithCase     = 0x1e943 // the parser folds nothing above it
)

var (
	foldFlag   = regexp.MustCompile(`\(\?[msU]*i`)
	numberRune = regexp.MustCompile(`^\\(?:x\{([[:xdigit:]]+)\}|[x0-7])`)
)

// parseCost goes by the text alone. What only looks like a class or a range is charged as one, which needs no second parser.
func parseCost(text string) int {
	n := len(text)
	total := 2*n + n*n/1024 // nested groups, and alternatives that begin alike, are gone over again at each level
	total += unicodeClassCost * (strings.Count(text, `\p`) + strings.Count(text, `\P`))
	if foldFlag.MatchString(text) {
		for _, end := range strings.Split(text, "-")[1:] {
			total += max(0, min(rangeEnd(end), lastWithCase)-'A') / 8 // a range is folded rune by rune
		}
	}
	return total
}

// rangeEnd returns about the highest rune that the start of text can stand for.
func rangeEnd(text string) int {
	switch m := numberRune.FindStringSubmatch(text); {
	case text == "":
		return 0
	case m == nil:
		r, _ := utf8.DecodeRuneInString(text)
		return int(r)
	case m[1] == "":
		return 0o777
	default:
		r, _ := strconv.ParseInt(m[1], 16, 32) // too large a one gives the largest
		return int(r)
	}
}

// programCost is the size of the program, in which repeats are written out.
func programCost(re *syntax.Regexp) int {
	total := 1 + len(re.Rune)
	if re.Op == syntax.OpCharClass {
		total = 1 + len(re.Rune)/8
	}
	for _, sub := range re.Sub {
		total += programCost(sub)
	}
	if re.Op == syntax.OpRepeat {
		total *= max(1, re.Min, re.Max)
	}
	return min(total, maxPatternsCost+1) // repeats nest without bound around {0}, and would overflow
}

// onePassCost is for the tables that regexp makes for a short program that begins with ^. Each instruction that reads
// nothing gets a list of the ranges that may come next, and gets it anew for each way to reach it.
func onePassCost(prog *syntax.Prog) int {
	if len(prog.Inst) >= 1000 || prog.StartCond()&syntax.EmptyBeginText == 0 {
		return 0
	}
	lists, ranges := 0, 0
	widest := map[rune]int{} // by first rune, since the classes in one list do not overlap
	for _, inst := range prog.Inst {
		if len(inst.Rune) == 0 {
			lists++
		} else {
			widest[inst.Rune[0]] = max(widest[inst.Rune[0]], (len(inst.Rune)+1)/2)
		}
	}
	for _, n := range widest {
		ranges += n
	}
	return ranges * lists * (lists + 64) / 256
}
