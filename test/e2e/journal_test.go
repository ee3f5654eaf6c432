package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/test/lab"
)

// A file stands in for the journal's stream, which vipd knows only by device and inode.
func TestLinesInTheJournalHavePriorities(t *testing.T) {
	t.Parallel()
	const web = `
log_level = "debug"
[vip.web]
addresses = ["192.0.2.100"]
on_acquire = ["sh", "-c", "echo stream=$JOURNAL_STREAM.; exit 1"]
`
	for name, c := range map[string]struct {
		config, stream string
		every          string // what each line starts with
		some           []string
	}{
		"text": {web, "log", `<7>time=\S+ level=DEBUG|<6>time=\S+ level=INFO|<4>time=\S+ level=WARN|<3>time=\S+ level=ERROR`,
			[]string{"<6>", "<4>", "stream=."}},
		"json": {`log_format = "json"` + web, "log", `<7>{.*"level":"DEBUG"|<6>{.*"level":"INFO"|<4>{.*"level":"WARN"|<3>{.*"level":"ERROR"`,
			[]string{"<6>", "<4>", "stream=."}},
		"redirected":           {web, "vipd.toml", "time=", []string{"level=WARN"}},
		"bad file":             {"colour = 1\nflavour = 2", "log", "<3>/", []string{"colour", "flavour"}},
		"bad file, redirected": {"colour = 1", "vipd.toml", "/", []string{"colour"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := lab.New(t).Segment(lab.NetA).Host("lb1", 1).Node(c.config)
			path := n.WriteFile("log", "")
			n.StartCmd(exec.Command("sh", "-c", `JOURNAL_STREAM=$(stat -c %d:%i "$1") exec "$2" run --config "$3" 2>>log`,
				"sh", c.stream, lab.Binary(t, "vipd"), n.ConfigPath()))
			var log []byte
			lab.Eventually(t, "the lines", func() (err error) {
				log, err = os.ReadFile(path)
				for _, want := range c.some {
					if !strings.Contains(string(log), want) || !strings.HasSuffix(string(log), "\n") {
						return fmt.Errorf("no %q in:\n%s", want, log)
					}
				}
				return err
			})
			start := regexp.MustCompile("^(" + c.every + ")")
			for line := range strings.Lines(string(log)) {
				if !start.MatchString(line) {
					t.Errorf("a line starts wrongly: %s", line)
				}
			}
		})
	}
}
