// Package monitoring tests the packaged alert rules and dashboard, with a real
// Prometheus that scrapes real nodes.
package monitoring

import (
	"regexp"
	"testing"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

func TestMain(m *testing.M) {
	lab.Enter()
	m.Run()
}

// needsIPVS picks out the queries that are left to TestDashboardWithIPVS.
var needsIPVS = regexp.MustCompile(`vipd_server_(active_connections|bytes_total)`)

const common = "http = \":9476\"\nfailover = \"3s\"\n"

// edgeFile has one of everything that the dashboard shows.
const edgeFile = common + `
[check.ready]
file = "ready"
interval = "100ms"
rise = 1
fall = 1

[vip.web]
addresses = ["192.0.2.100"]
require = ["ready"]

[bgp]
asn = 65001
hold_time = "180s"
[bgp.peer.tor]
address = "192.0.2.254"

[vip.dns]
addresses = ["203.0.113.53"]
announce = ["bgp"]
anycast = true

[service.site]
vip = "web"
port = 80
balancer = "none"
check = false
servers = ["192.0.2.41"]
`

// databasesFile names its VIP as the other cluster does.
const databasesFile = common + `cluster = "databases"
[vip.web]
addresses = ["192.0.2.101"]
`

// One Prometheus scrapes two clusters, as docs/monitoring.md says.
func TestAlertsAndDashboard(t *testing.T) {
	edge := lab.NewCluster(t, lab.ClusterOptions{Config: edgeFile, EtcdKeys: `ttl = "4s"`})
	edge.Routed(lab.BIRD)
	databases := &lab.Cluster{Lab: edge.Lab}
	for i, name := range []string{"db1", "db2"} {
		databases.Nodes = append(databases.Nodes, edge.LAN.Host(name, 11+i).Node(edge.TOML(databasesFile)))
	}
	for _, n := range edge.Nodes {
		n.WriteFile("ready", "")
	}
	w := edge.Client.Watch(lab.NetA.IP4(100))
	edge.Up()
	databases.Up()
	p := startPrometheus(t, edge.LAN.Host("prometheus", 90), time.Second)
	holder := edge.Settle("web")
	w.WaitFor(holder.Name)
	databases.Settle("web")

	t.Log("healthy clusters fire nothing")
	p.waitSeries(`count(up == 1) == 5 and count(vipd_vip_held == 1) == 2`)
	p.waitAlerts()

	t.Log("a holder that cannot be scraped is only a warning")
	heal := edge.CutPort(9476, holder.Host, p.Host)
	p.waitAlerts("warning VipdDown edge")
	heal()
	p.waitAlerts()

	t.Log("an unserved VIP is critical, although the other cluster serves one of that name")
	for _, n := range edge.Nodes {
		n.Run("rm", "ready")
	}
	w.WaitSilence()
	p.waitAlerts("critical VipdNotServed edge web", "warning VipdWarning edge")
	holder.WriteFile("ready", "")
	w.WaitFor(holder.Name)
	p.waitAlerts("warning VipdNoStandby edge web")

	t.Log("with failing checks to warn of, every query of the dashboard has data")
	for _, query := range dashboardQueries(t, "edge") {
		if !needsIPVS.MatchString(query) {
			p.waitSeries(query)
		}
	}

	t.Log("a dead cluster is critical, beside a live one and with none")
	for _, n := range edge.Nodes {
		n.Daemon.Kill()
	}
	p.waitAlerts("critical VipdClusterDown edge", "warning VipdDown edge")
	lab.PowerOff(lab.HostsOf(databases.Nodes...)...)
	p.waitAlerts("critical VipdClusterDown databases", "critical VipdClusterDown edge", "warning VipdDown databases", "warning VipdDown edge")
}
