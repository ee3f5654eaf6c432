package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/test/lab"
)

// The commands of docs/when-things-go-wrong.md are run as they are written. For a new
// section, have a test call openRemedy with its heading, bring about the trouble, and
// call next for each block of commands.

const remediesPage = "../../docs/when-things-go-wrong.md"

var remedyCommand = regexp.MustCompile(`^    (\w+)# (.+)$`)

// remedies returns each section's blocks of commands, by heading.
func remedies(t *testing.T) map[string][]string {
	t.Helper()
	page, err := os.ReadFile(remediesPage)
	if err != nil {
		t.Fatal(err)
	}
	sections := map[string][]string{}
	var heading string
	for paragraph := range strings.SplitSeq(strings.TrimRight(string(page), "\n"), "\n\n") {
		if strings.HasPrefix(paragraph, "##") {
			heading = strings.TrimLeft(paragraph, "# ")
		} else if strings.HasPrefix(paragraph, "    ") {
			sections[heading] = append(sections[heading], paragraph)
		}
	}
	return sections
}

// A remedy is the blocks of one section that have yet to run.
type remedy struct {
	t       *testing.T
	cluster *lab.Cluster
	blocks  []string
}

// openRemedy fails the test unless it runs every block of the section.
func openRemedy(t *testing.T, c *lab.Cluster, heading string) *remedy {
	t.Helper()
	t.Log(heading)
	r := &remedy{t, c, remedies(t)[heading]}
	t.Cleanup(func() {
		if len(r.blocks) > 0 && !t.Failed() {
			t.Errorf("%q has commands that were not run:\n%s", heading, r.blocks[0])
		}
	})
	return r
}

// next runs a block, each line on the node that its prompt names. Only the standard directories are replaced.
func (r *remedy) next() {
	r.t.Helper()
	if len(r.blocks) == 0 {
		r.t.Fatal("the section has no more commands")
	}
	for line := range strings.SplitSeq(r.blocks[0], "\n") {
		m := remedyCommand.FindStringSubmatch(line)
		if m == nil {
			r.t.Fatalf("%q has no prompt", line)
		}
		ran := false
		for _, n := range r.cluster.Nodes {
			if m[1] == n.Name || m[1] == "each" && n.Running() {
				cmd := exec.Command("sh", "-ec", strings.NewReplacer("/etc/vipd", n.Dir, "/var/lib/vipd", n.Path("state")).Replace(m[2]))
				cmd.Dir = n.Dir
				cmd.Env = append(os.Environ(), "VIPD_SOCKET="+n.Socket(), "PATH="+filepath.Dir(lab.Binary(r.t, "vipctl"))+":"+os.Getenv("PATH"))
				if err := n.TryCmd(cmd).Err(); err != nil {
					r.t.Fatalf("%s# %s: %v", n, m[2], err)
				}
				ran = true
			}
		}
		if !ran {
			r.t.Fatalf("%q is for no node of the cluster", line)
		}
	}
	r.blocks = r.blocks[1:]
}

func TestEveryRemedyHasATest(t *testing.T) {
	files, _ := filepath.Glob("*_test.go")
	var source []byte
	for _, path := range files {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		source = append(source, text...)
	}
	for heading := range remedies(t) {
		if !regexp.MustCompile(`openRemedy\(.*` + regexp.QuoteMeta(fmt.Sprintf("%q", heading))).Match(source) {
			t.Errorf("no test runs the commands of %q", heading)
		}
	}
}
