package docs

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/diag"
)

var (
	firstCell = regexp.MustCompile("(?m)^\\| (`[^|]+)\\|")
	quoted    = regexp.MustCompile("`([a-z0-9-]+)`")
)

func TestTheManualListsExactlyTheWarningCodes(t *testing.T) {
	_, tables, _ := strings.Cut(prose(t, root+"/docs/operating.md"), "## Warning codes")
	tables, _, _ = strings.Cut(tables, "## The log")
	listed := map[diag.Code]bool{}
	for _, cell := range firstCell.FindAllStringSubmatch(tables, -1) {
		for _, m := range quoted.FindAllStringSubmatch(cell[1], -1) {
			code := diag.Code(m[1])
			if listed[code] = true; !slices.Contains(diag.Codes(), code) {
				t.Errorf("docs/operating.md lists %s, which is not in package diag", code)
			}
		}
	}
	for _, code := range diag.Codes() {
		if !listed[code] {
			t.Errorf("docs/operating.md lacks %s", code)
		}
	}
}
