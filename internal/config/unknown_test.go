package config

import (
	"fmt"
	"strings"
	"testing"
)

func manyLines(format string) []byte {
	var text strings.Builder
	for i := range maxUnknownKeys + 1 {
		fmt.Fprintf(&text, format+"\n", i)
	}
	return []byte(text.String())
}

func TestJunkIsRefusedBeforeItIsDecoded(t *testing.T) {
	for _, format := range []string{"k%d = 1", "[k%d]", "vip.web.k%d = 1", "check.k%d = 1", "k%d = { port = 1 }"} {
		_, err := Parse(testPath, manyLines(format))
		expectOne(t, err, `:10000: stopped at 10,000 unknown keys, the first being "k0" on line 1`)
	}
}

func TestNamesAreNotUnknownKeys(t *testing.T) {
	if _, err := Parse(testPath, manyLines(`Check.c%d.File = "/ok"`)); err != nil {
		t.Error(err)
	}
}
