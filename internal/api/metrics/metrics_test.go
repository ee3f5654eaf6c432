package metrics_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/api/apitest"
	"github.com/vipd-project/vipd/internal/api/metrics"
	"github.com/vipd-project/vipd/internal/diag"
)

const monitoring = "../../../packaging/monitoring/"

func scrape(status *api.Status) string {
	res := httptest.NewRecorder()
	metrics.NewExporter().Serve(res, &http.Request{}, status)
	return res.Body.String()
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestValues(t *testing.T) {
	got := scrape(apitest.Status())
	for _, want := range []string{
		`vipd_vip_held{vip="db"} 1`, `vipd_vip_held{vip="web"} 0`, `vipd_anycast_announced{vip="dns"} 1`,
		`vipd_vip_served{vip="web"} 1`, `vipd_vip_served{vip="dns"} 1`,
		`vipd_vip_quorum_left_seconds{vip="db"} 0.45`, `vipd_vip_term{vip="web"} 7`,
		`vipd_moves_total{reason="holder-silent"} 2`, `vipd_peer_packets_rejected_total{reason="bad-mac"} 5`,
		`vipd_etcd_latency_seconds 0.002`, `vipd_beat_latency_seconds{peer="lb1"} 0.0003`,
		`vipd_check_passing{check="haproxy"} 1`, `vipd_bgp_established{peer="tor2"} 0`, `vipd_node_alive{node="lb4"} 0`,
		`vipd_server_active_connections{server="198.51.100.11:8443",service="https"} 1204`,
		`vipd_server_bytes_total{direction="in",server="198.51.100.11:8443",service="https"} 999999`,
		`vipd_server_down_info{reason="refused",server="198.51.100.12:8443",service="https"} 1`,
		`vipd_warnings{code="check-failing"} 1`,
	} {
		if !strings.Contains(got, want+"\n") {
			t.Errorf("no %s", want)
		}
	}
	for _, unwanted := range []string{`vipd_vip_held{vip="dns"}`, `vipd_vip_quorum_left_seconds{vip="web"}`} {
		if strings.Contains(got, unwanted) {
			t.Errorf("%s should not be there", unwanted)
		}
	}
	promtool(t, got, "check", "metrics")
}

func TestAReplicaIsToldFromAnUnfitNode(t *testing.T) {
	status := apitest.Status()
	v := &status.VIPs[0]
	for code, want := range map[diag.Code]int{diag.OtherRole: 1, diag.CheckFailing: 0} {
		v.Candidates = []api.Candidate{{Node: "another", Reason: diag.Reason{Code: diag.OtherRole}}, {Node: status.Node, Reason: diag.Reason{Code: code}}}
		if line := fmt.Sprintf("vipd_vip_other_role{vip=%q} %d\n", v.Name, want); !strings.Contains(scrape(status), line) {
			t.Errorf("%s: no %s", code, line)
		}
	}
}

func TestOddTextCostsNoScrape(t *testing.T) {
	status := apitest.Status()
	status.Nodes[0].Name = "a\xff\"} 1\nvipd_forged 1"
	status.Services[0].Servers = slices.Repeat(status.Services[0].Servers, 2)
	got := scrape(status)
	if !strings.Contains(got, `vipd_vip_held{vip="db"} 1`) || strings.Contains(got, "\nvipd_forged") {
		t.Error(got)
	}
	promtool(t, got, "check", "metrics")
}

func TestAlerts(t *testing.T) {
	promtool(t, "", "check", "rules", monitoring+"alerts.yml")
	promtool(t, "", "test", "rules", monitoring+"alerts_test.yml")
	alerts := strings.Split(read(t, monitoring+"alerts.yml"), "- alert:")[1:]
	if len(alerts) == 0 {
		t.Fatal("no alerts")
	}
	series := seriesLabels()
	for _, alert := range alerts {
		holdAgainst(t, series, alert)
		if name := strings.Fields(alert)[0]; !strings.Contains(read(t, "../../../docs/monitoring.md"), "| `"+name+"` |") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

func TestDashboard(t *testing.T) {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	if err := json.Unmarshal([]byte(read(t, monitoring+"dashboard.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("no panels: %v", err)
	}
	series := seriesLabels()
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			holdAgainst(t, series, variable.Query)
		}
	}
	// promtool parses queries only as rules.
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			holdAgainst(t, series, target.Expr+" "+target.LegendFormat)
			rules += fmt.Sprintf("  - {record: q%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	path := filepath.Join(t.TempDir(), "queries.yml")
	if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "", "check", "rules", path)
}

var (
	metricName = regexp.MustCompile(`\b(?:job:)?(?:vipd|process|go)_[\w:]+|\bup(?:\{| ==)`)
	labelPair  = regexp.MustCompile(`[{,](\w+)(?:=|!=|=~)"`)
	labelUse   = regexp.MustCompile(labelPair.String() + `|by \(([\w, ]+)\)|\$labels\.(\w+)|\{\{(\w+)\}\}`)
)

// seriesLabels returns the labels of each metric in a real scrape, with those
// that Prometheus adds.
func seriesLabels() map[string][]string {
	series := map[string][]string{"up{": {"job", "instance"}, "up ==": {"job", "instance"}, "job:vipd_up:sum": {"job"}}
	for line := range strings.Lines(scrape(apitest.Status())) {
		if name := metricName.FindString(line); !strings.HasPrefix(line, "#") {
			series[name] = []string{"job", "instance"}
			for _, match := range labelPair.FindAllStringSubmatch(line, -1) {
				series[name] = append(series[name], match[1])
			}
		}
	}
	return series
}

// holdAgainst checks that each metric in text exists, and that one of them has each label that text uses.
func holdAgainst(t *testing.T, series map[string][]string, text string) {
	t.Helper()
	names := metricName.FindAllString(text, -1)
	if len(names) == 0 {
		t.Errorf("no metric in %s", text)
	}
	var labels []string
	for _, name := range names {
		if series[name] == nil {
			t.Errorf("there is no metric %s", name)
		}
		labels = append(labels, series[name]...)
	}
	for _, match := range labelUse.FindAllStringSubmatch(text, -1) {
		for label := range strings.SplitSeq(strings.Join(match[1:], ""), ", ") {
			if !slices.Contains(labels, label) {
				t.Errorf("no metric has the label %s, in %s", label, text)
			}
		}
	}
}

func TestManualListsExactlyTheMetrics(t *testing.T) {
	names := func(text string) []string {
		found := regexp.MustCompile(`\bvipd_\w+`).FindAllString(text, -1)
		slices.Sort(found)
		return slices.Compact(found)
	}
	if diff := cmp.Diff(names(scrape(apitest.Status())), names(read(t, "../../../docs/operating.md"))); diff != "" {
		t.Errorf("-scraped +documented:\n%s", diff)
	}
}
