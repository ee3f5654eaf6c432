package notify

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/config"
)

// verdicts has a server for each letter, on ports from 1: Up, Down, ? for unchecked, and - for none.
func verdicts(states string) []Verdicts {
	v := Verdicts{Service: &config.Service{Name: "web"}}
	for i, state := range states {
		if state != '-' {
			v.Servers = append(v.Servers, Verdict{netip.AddrPortFrom(netip.IPv6Loopback(), uint16(i+1)), state != '?', state == 'U'})
		}
	}
	return []Verdicts{v}
}

func TestWhichServerHooksAreDue(t *testing.T) {
	// Between the states, > starts what is due and . ends what is running.
	for story, want := range map[string]string{
		"?? > UD > . UD >":          "1 up started, 2 down started",
		"U > . D > . U >":           "1 up started, 1 down check-failing, 1 up check-passing",
		"U > . ? > U >":             "1 up started",
		"U > D >":                   "1 up started",
		"U > D U D . >":             "1 up started, 1 down check-failing",
		"U > D U . >":               "1 up started",
		"U D >":                     "1 down check-failing",
		"UD > . -- > . -- >":        "1 up started, 2 down started, 1 down removed",
		"U - >":                     "",
		"D > - U >":                 "1 down started",
		"U > . none > U >":          "1 up started, 1 up started",
		"UUU >":                     "1 up started, 2 up started",
		"UUU > DDU . > . > . DDU >": "1 up started, 2 up started, 3 up started, 1 down check-failing, 2 down check-failing",
	} {
		var (
			news    serverNews
			running []serverEvent
			got     []string
		)
		for step := range strings.FieldsSeq(story) {
			switch step {
			case ">":
				for _, e := range news.take(2) {
					running = append(running, e)
					got = append(got, fmt.Sprintf("%d %s %s", e.server.Port(), strings.TrimPrefix(string(e.hook), "on_server_"), e.reason))
				}
			case ".":
				for _, e := range running {
					news.done(e)
				}
				running = nil
			case "none":
				news.update(nil)
			default:
				news.update(verdicts(step))
			}
		}
		if got := strings.Join(got, ", "); got != want {
			t.Errorf("%s: got %q, want %q", story, got, want)
		}
	}
}

func TestAFlappingFarmBuildsNoBacklog(t *testing.T) {
	const size = 5000
	var news serverNews
	for _, state := range strings.Repeat("UD-", 5) + "U" {
		news.update(verdicts(strings.Repeat(string(state), size)))
		news.take(maxServerRuns) // they hang
	}
	if len(news.running) != maxServerRuns || len(news.waiting) > size || len(news.servers) > size {
		t.Errorf("%d run, %d wait and %d are known", len(news.running), len(news.waiting), len(news.servers))
	}
}
