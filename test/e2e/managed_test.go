package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/test/lab"
)

func TestASecondRunChangesNothing(t *testing.T) {
	t.Parallel()
	const service = "[service.web]\nvip = \"web\"\nport = 80\nbalancer = \"none\"\ncheck = false\n"
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, Config: plainVIP + service})
	c.Up()
	n := c.Settle("web")
	other := c.Others(n)[0].Name
	waitEligible(n, "web", other)
	run := func(line string) (result struct {
		Changed *bool
		Error   api.Failure
	},
	) {
		t.Helper()
		if r := n.Ctl(append(strings.Fields(line), "--json")...); json.Unmarshal([]byte(r.Stdout), &result) != nil {
			t.Fatalf("%s: %v", line, r)
		}
		return result
	}
	n.Configure(c.TOML(`log_level = "debug"` + "\n" + plainVIP + service))
	for _, line := range []string{
		"reload", "move web " + other, "drain", "resume",
		"server add web 192.0.2.11", "server add web 192.0.2.11 --weight 2", "server drain web 192.0.2.11", "server resume web 192.0.2.11",
		"server remove web 192.0.2.11 --if-exists", "vip add shop --address 192.0.2.101 --if-missing", "vip remove shop --if-exists",
	} {
		for _, want := range []bool{true, false} {
			if got := run(line); got.Changed == nil || *got.Changed != want {
				t.Fatalf("%s: want changed %t, got %+v", line, want, got)
			}
		}
	}
	run("vip add shop --address 192.0.2.101")
	for line, want := range map[string]api.FailureCode{
		"vip add shop --address 192.0.2.102 --if-missing": api.Failed, "vip remove web --if-exists": api.Failed,
		"move": api.WrongUsage, "status --socket " + n.Path("none"): api.Unreachable,
	} {
		if got := run(line).Error; got.Code != want || got.Message == "" {
			t.Errorf("%s: got %+v, want %s", line, got, want)
		}
	}

	n.Configure(c.TOML(`http = "127.0.0.1:9476"` + "\n" + plainVIP + service))
	run("reload")
	n.WaitWarning(diag.RestartPending)
	if run("restart"); strings.Contains(n.Ctl("status", "--json").Stdout, string(diag.RestartPending)) {
		t.Error("a restart is still pending")
	}
}
