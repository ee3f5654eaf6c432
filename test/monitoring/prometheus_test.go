package monitoring

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

func packaged(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("../../packaging/monitoring/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// dashboardQueries returns the panels' queries, with the variables that Grafana would fill in.
func dashboardQueries(t *testing.T, job string) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal(packaged(t, "dashboard.json"), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("no panels: %v", err)
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$job", job, "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	return queries
}

type prometheus struct {
	*lab.Host
	t *testing.T
}

// startPrometheus shortens the rules' waits. alerts_test.yml tests the real ones.
func startPrometheus(t *testing.T, h *lab.Host, interval time.Duration) prometheus {
	h.WriteFile("alerts.yml", regexp.MustCompile(`for: \d+m`).ReplaceAllString(string(packaged(t, "alerts.yml")), "for: 1s"))
	config := fmt.Sprintf("global: {scrape_interval: %v, evaluation_interval: %[1]v}\n", interval) +
		lab.Documented(t, "monitoring.md", "Scraping", "yaml")
	h.Start("prometheus", "--config.file", h.WriteFile("prometheus.yml", config), "--storage.tsdb.path", h.Path("data"),
		"--web.listen-address", "127.0.0.1:9090")
	return prometheus{h, t}
}

// query returns the labels of each series in the result.
func (p prometheus) query(expr string) (series []map[string]string, err error) {
	res, err := p.HTTPClient().Get("http://127.0.0.1:9090/api/v1/query?query=" + url.QueryEscape(expr))
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Metric map[string]string }
		}
	}
	if err := json.NewDecoder(res.Body).Decode(&answer); err != nil {
		return nil, err
	}
	if answer.Error != "" {
		p.t.Fatalf("%s: %s", expr, answer.Error)
	}
	for _, result := range answer.Data.Result {
		series = append(series, result.Metric)
	}
	return series, nil
}

func (p prometheus) waitSeries(expr string) {
	p.t.Helper()
	lab.Eventually(p.t, "data for "+expr, func() error {
		series, err := p.query(expr)
		if err == nil && len(series) == 0 {
			return errors.New("there is none")
		}
		return err
	})
}

// waitAlerts waits until exactly these fire, in sorted order, and no other is pending.
func (p prometheus) waitAlerts(want ...string) {
	p.t.Helper()
	lab.Eventually(p.t, fmt.Sprintf("the alerts %q", want), func() error {
		series, err := p.query("ALERTS")
		var got []string
		for _, s := range series {
			alert := strings.TrimSpace(strings.Join([]string{s["severity"], s["alertname"], s["job"], s["vip"]}, " "))
			if s["alertstate"] != "firing" {
				alert += " (pending)"
			}
			got = append(got, alert)
		}
		slices.Sort(got)
		if got = slices.Compact(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("there are %q", got)
		}
		return err
	})
}
