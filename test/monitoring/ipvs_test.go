//go:build ipvs

package monitoring

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

// The timers are long because the kernel may be emulated.
const balancerFile = `http = ":9476"
[etcd]
ttl = "10s"

[vip.web]
addresses = ["192.0.2.100"]

[service.calls]
vip = "web"
port = 8007
forward = "fullnat"
check = false
servers = ["192.0.2.41"]
`

func TestDashboardWithIPVS(t *testing.T) {
	lan := lab.New(t).Segment(lab.NetA)
	client := lan.Host("client", 250)
	lan.Host("server", 41).AnswerCalls()
	lan.Host("lb1", 1).Node(balancerFile).Up()
	p := startPrometheus(t, lan.Host("prometheus", 90), 5*time.Second)
	p.waitSeries("vipd_service_active == 1 and on () vipd_vip_served == 1")
	call, err := client.Call(netip.MustParseAddr("192.0.2.100"))
	if err != nil {
		t.Fatal(err)
	}
	defer call.Close()
	queries := slices.DeleteFunc(dashboardQueries(t, "edge"), func(query string) bool { return !needsIPVS.MatchString(query) })
	if len(queries) == 0 {
		t.Fatal("the dashboard has no query about traffic")
	}
	for _, query := range queries {
		p.waitSeries(query + " > 0")
	}
}
