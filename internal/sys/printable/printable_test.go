package printable

import (
	"strings"
	"testing"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"a\r\nb\tc\n":            "a  b c",
		"\x1b]0;x\a\u009b\u202e": "?]0;x???",
		strings.Repeat("é", 201): strings.Repeat("é", 200) + "...",
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestTextAndEscape(t *testing.T) {
	const given = "é \x1b\n\u202e\xff"
	if got := Text(given); got != "é \ufffd\ufffd\ufffd\ufffd" {
		t.Errorf("Text gives %q", got)
	}
	if got := Escape(given); got != `é \x1b\n\u202e`+"\ufffd" {
		t.Errorf("Escape gives %q", got)
	}
}
