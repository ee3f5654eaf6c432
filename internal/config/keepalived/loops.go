package keepalived

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
)

var (
	loopStart = regexp.MustCompile(`^~(SEQx?|LST)\(([^)]*)\)`)
	listItem  = regexp.MustCompile(`\{[^}]*\}|[^,\s{][^,]*`)
)

// loop expands body once for each round of ~SEQ, ~SEQx or ~LST.
func (e *expander) loop(body line, sort, arguments string, depth int) error {
	arguments, _, err := e.substitute(line{body.place, arguments})
	if err != nil {
		return err
	}
	var rounds [][]string // the variables' names, then their values in each round
	if sort == "LST" {
		for _, item := range listItem.FindAllString(arguments, -1) {
			rounds = append(rounds, commaSeparated(strings.Trim(item, "{}")))
		}
	} else if rounds, err = sequence(commaSeparated(arguments), sort == "SEQx"); err != nil {
		return fmt.Errorf("%s: ~%s %w", body.place, sort, err)
	}
	if len(rounds) == 0 {
		return fmt.Errorf("%s: ~%s lacks its variable", body.place, sort)
	}
	for _, values := range rounds[1:] {
		bound := map[string]string{}
		for i, name := range rounds[0] {
			if err := e.work.spend(len(name)); err != nil {
				return fmt.Errorf("%s: %w", body.place, err)
			}
			if bound[name] = ""; i < len(values) {
				bound[name] = values[i]
			}
		}
		maps.Copy(e.defined, bound)
		if err := e.expand(body, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func commaSeparated(s string) []string {
	parts := strings.Split(s, ",")
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	return parts
}

// sequence returns the rounds of ~SEQ(variable, [start, [step,]] end).
func sequence(arguments []string, hex bool) ([][]string, error) {
	var n []int64
	for _, argument := range arguments[1:] {
		i, err := strconv.ParseInt(argument, 0, 32)
		if err != nil {
			return nil, fmt.Errorf("takes whole numbers, not %q", argument)
		}
		n = append(n, i)
	}
	if len(n) < 1 || len(n) > 3 {
		return nil, errors.New("takes a variable and one to three numbers")
	}
	start, step, end := n[0], int64(1), n[len(n)-1]
	if len(n) == 1 {
		start = min(max(end, -1), 1)
	}
	if len(n) == 3 {
		step = n[1]
	} else if end < start {
		step = -1
	}
	if step == 0 || (end-start)/step > maxLines {
		return nil, fmt.Errorf("would make more than %d lines", maxLines)
	}
	base := 10
	if hex {
		base = 16
	}
	rounds := [][]string{arguments[:1]}
	for i := start; step > 0 && i <= end || step < 0 && i >= end; i += step {
		rounds = append(rounds, []string{strconv.FormatInt(i, base)})
	}
	return rounds, nil
}
