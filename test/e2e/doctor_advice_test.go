package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

func TestDoctorFindsACheckAimedAtItsVIP(t *testing.T) {
	t.Parallel()
	c := calmCluster(t, 1, dualStackWeb+`require = ["port"]
want = ["page", "other"]
[check.port]
tcp = "192.0.2.100:80"
[check.page]
http = "http://[2001:db8::100]:8080/"
[check.other]
tcp = "192.0.2.101:80"
`)
	c.Up()
	n := c.Nodes[0]
	waitFinding(t, n, "check-through-vip", "check port guards web")
	waitFinding(t, n, "check-through-vip", "check page guards web")
	n.MustCtl("vip", "add", "shop", "--address", "192.0.2.101", "--want", "other")
	waitFinding(t, n, "check-through-vip", "check other guards shop")
	for _, f := range ctlJSON[api.Diagnosis](t, n, "doctor").Findings {
		if f.Code == "check-through-vip" && f.VIP == "web" && strings.Contains(f.Message, "check other") {
			t.Errorf("web may depend on another VIP: %+v", f)
		}
	}
}

func TestDoctorsAdvice(t *testing.T) {
	t.Parallel()
	file := func(keys string) string {
		return "[check.up]\nlink = \"eth0\"\n" +
			"[vip.db]\naddresses = [\"192.0.2.101\"]\nrequire = [\"up\"]\n" + keys +
			"[vip.web]\naddresses = [\"192.0.2.100\"]\n" + keys
	}
	c := calmCluster(t, 2, file(""))
	c.Up()
	n := c.Nodes[1]
	waitAdvice := func(want ...string) {
		t.Helper()
		lab.Eventually(t, fmt.Sprint("the advice ", want), func() error {
			var got []string
			for _, a := range ctlJSON[api.Diagnosis](t, n, "doctor").Advice {
				got = append(got, string(a.Code))
			}
			if !slices.Equal(got, want) {
				return fmt.Errorf("got %v", got)
			}
			return nil
		})
	}
	configure := func(keys string) {
		for _, n := range c.Nodes {
			n.Configure(c.TOML(calmTimers + file(keys)))
			n.MustCtl("reload")
		}
	}
	for _, vip := range []string{"db", "web"} {
		c.Settle(vip)
		n.MustCtl("move", vip, "lb1")
	}
	waitAdvice("vips-piled", "no-check")
	waitNoFindings(t, n)
	for _, text := range []string{"lb1 holds 2 VIPs while lb2 holds 0", "no check guards web,"} {
		if err := ctlShows(n, "doctor", text); err != nil {
			t.Error(err)
		}
	}

	t.Log("prefer explains the pile")
	configure("prefer = [\"lb1\"]\n")
	waitAdvice("no-check")
	configure("")
	waitAdvice("vips-piled", "no-check")

	t.Log("the advice is taken")
	expectCtl(t, n, 0, "rebalance", "moved from lb1 to lb2")
	waitAdvice("no-check")
}
