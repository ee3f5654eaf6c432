// Package sim shows that the simulation in internal/elect can fail.
package sim

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var searchLimit = flag.Uint64("search", 20000, "within how many schedules a broken rule must be caught")

// edit replaces text in one file of package elect.
type edit struct{ file, old, broken string }

// breakages each leave out one thing that keeps the protocol safe. The numbers are those of docs/holding.md.
var breakages = []struct {
	name  string
	edits []edit
}{
	{"1: one witness is enough for a fast takeover", []edit{
		{"notice.go", "len(m.withdrawals(s)) == len(s.Witnesses)", "len(m.withdrawals(s)) > 0"},
	}},
	{"1: a slow takeover needs no witness", []edit{
		{"takeover.go", "return slow, ownName && live == 0", "return slow, true"},
	}},
	{"1: a slow takeover does not wait", []edit{
		{"takeover.go", "wait: max(s.TTL, s.Wait)", "wait: 0"},
	}},
	{"2: a takeover does not compare the withdrawals", []edit{
		{"takeover.go", "range o.relied { // rule 2", "range o.relied[:0] {"},
		{"takeover.go", "compares = append(compares, untouched(record.MemberPrefix+m.id.Node, self.Stored)...)", ""},
	}},
	{"3: the member record is written blindly", []edit{
		{"member.go", "m.write(key, seen,", "m.write(key, seen[:0],"},
	}},
	{"4: resuming sets no floor", []edit{
		{"witness.go", "false, false, false, own.Revision", "false, false, false, g.floor"},
	}},
	{"5: a witness acknowledges beats meant for an earlier life", []edit{
		{"witness.go", "if p.To != m.life {", "if p.Kind != Beat && p.To != m.life {"},
		{"witness.go", "Ack, m.life, p.From", "Ack, p.To, p.From"},
	}},
	{"6: a waiting seat is handed over", []edit{
		{"holder.go", "if s.Waiting && !m.reached(", "if s.Waiting && v.unfit == nil && m.view.Requests[v.name] == nil && !m.reached("},
	}},
	{"7: proposed witnesses need no quorum", []edit{
		{"quorum.go", "range v.proposed {", "range v.proposed[:0] {"},
	}},
	{"8: a time-out settles a write", []edit{
		{"holder.go", "	s := v.seat\n", "	s := v.seat\n	if !m.busy(record.SeatPrefix + v.name) {\n v.unsettled, v.giving, v.proposed = false, false, nil\n}\n"},
	}},
	{"9: a carried hold outlasts its seat's revision", []edit{
		{"quorum.go", `v.successor, v.carried = 0, 0, "", 0`, `v.successor = 0, 0, ""`},
	}},
	{"a claim passes while its VIP is held", []edit{
		{"claims.go", "if !s.Vacant() {", "if false {"},
	}},
	{"a link-local claim is shared whatever the number of links", []edit{
		{"claims.go", "c.LinksOf(name) <= beside[name]", "beside[name] > 0"},
	}},
	{"10: the referee's answer reopens a closed fence", []edit{
		{"rounds.go", "a.Referee && m.now < v.until:", "a.Referee:"},
		{"quorum.go", "v.link.until, v.link.taken = 0, 0", ""},
		{"rounds.go", "		if v.open {\n", "		if v.open || l.until != 0 {\n"},
	}},
	{"11: a bid is not opposed by another", []edit{
		{"rounds.go", "opposed = opposed || voice.prevails(l.said)", "opposed = opposed || voice.Stance == Claiming && voice.prevails(l.said)"},
	}},
	{"11: a bidder need not reach the referee", []edit{
		{"rounds.go", "quiet := a.Referee && !claimed", "quiet := !claimed"},
	}},
	{"12: a node that takes by the link goes on promising", []edit{
		{"witness.go", " || m.withholds()", ""},
		{"rounds.go", " && m.now >= m.owedUntil()", ""},
	}},
	{"13: etcd grants a seat behind the referee's back", []edit{
		{"referee.go", "quiet || m.holdsByLink(v)", "quiet || true"},
	}},
	{"13: a refereed seat has an ordinary quorum", []edit{
		{"quorum.go", `if s.Referee != "" {`, "if false {"},
	}},
	{lateOpening, []edit{
		{"referee.go", " || v.link.hasRival()", ""},
	}},
	{shortListening, []edit{
		{"referee.go", "ended <= roundsPerFailover", "ended <= 2"},
	}},
	{doubtfulHandover, []edit{
		{"handover.go", "vouches := !v.open", "vouches := false"},
	}},
	{earlyCover, []edit{
		{"referee.go", "	case l.taken == 0:\n", "	case l.taken == 0:\n	case m.seated(v):\n l.taken, v.accepted = 0, true\n"},
	}},
	{"15: a witness that gave notice resumes without a write", []edit{
		{"notice.go", "			m.bar(life)\n			m.self.unsettled = true\n", "g.barredAt = m.now\n"},
		{"notice.go", "!g.barred && ", "!g.barred && !m.noticed(own, life) && "},
	}},
	{"15: a notice counts for a later revision", []edit{
		{"notice.go", "n.revision == witness.Revision && ", ""},
		{"notice.go", "return member.Revision > n.revision", "return false"},
	}},
	{stalePromise, []edit{
		{"pause.go", "return p.usual", "return p.length"},
	}},
	{longCarry, []edit{
		{"pause.go", "		v.carried = 0\n", ""},
	}},
	{"a lingering node goes on answering", []edit{
		{"linger.go", "Lingering: true, ", ""},
	}},
	{"nobody keeps quiet after a restore", []edit{
		{"machine.go", "m.quiet = max(m.quiet, m.now.Add(longest))", ""},
	}},
}

var refereeRule = regexp.MustCompile(`^1[0-4]:`)

const (
	lateOpening      = "13: a seat opens while another node claims"
	shortListening   = "13: a new process listens for less than a claim lasts"
	doubtfulHandover = "13: a node in doubt hands the seat on"
	earlyCover       = "14: a seat covers a hold as soon as it names the node"
	stalePromise     = "16: a long promise counts although it is not renewed"
	longCarry        = "16: a new program keeps the carried hold"
)

// stories stand in for the schedules where those seldom meet a rule.
var stories = map[string]string{
	lateOpening:      "TestALateTakeoverWaitsForTheClaimsToEnd",
	shortListening:   "TestALateTakeoverOutwaitsAHolderThatStalls",
	doubtfulHandover: "TestALateTakeoverThatIsGivenUpWaitsForTheClaimsToEnd",
	earlyCover:       "TestATakeoverThatLandsLateMakesNoSecondHolder",
	stalePromise:     "TestAHolderThatIsUnpluggedAroundARestartLetsGoBeforeTheOtherBoots",
	longCarry:        "TestAHolderThatIsUnpluggedAroundARestartLetsGoBeforeTheOtherBoots",
}

var caught = regexp.MustCompile(`seed \d+: two holders.*`)

// Each breakage is laid over the source for one build, so none is in the code that ships.
func TestBreakagesAreCaught(t *testing.T) {
	source, err := filepath.Abs("../../internal/elect")
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range breakages {
		t.Run(b.name, func(t *testing.T) {
			dir, overlay := t.TempDir(), map[string]string{}
			for _, e := range b.edits {
				original, replacement := filepath.Join(source, e.file), filepath.Join(dir, e.file)
				from := original
				if overlay[original] != "" {
					from = replacement
				}
				text, err := os.ReadFile(from)
				if err != nil || strings.Count(string(text), e.old) != 1 {
					t.Fatalf("%s must have %q exactly once (%v)", e.file, e.old, err)
				}
				write(t, replacement, []byte(strings.Replace(string(text), e.old, e.broken, 1)))
				overlay[original] = replacement
			}
			list, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
			if err != nil {
				t.Fatal(err)
			}
			write(t, filepath.Join(dir, "overlay.json"), list)
			out, _ := exec.Command("go", "test", "-vet=off", "-overlay", filepath.Join(dir, "overlay.json"), source,
				"-run", "^"+cmp.Or(stories[b.name], "TestSimulation")+"$", "-safety", "-schedules", fmt.Sprint(*searchLimit),
				fmt.Sprint("-referee=", refereeRule.MatchString(b.name))).CombinedOutput()
			if !caught.Match(out) {
				t.Fatalf("not caught:\n%.2000s", out)
			}
			t.Logf("%s", caught.Find(out))
		})
	}
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}
