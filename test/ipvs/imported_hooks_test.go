//go:build ipvs

package ipvs

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/test/lab"
)

// Of each pair of servers, the first is up at the start and the second down. The sorry server never answers.
const notifyingConf = `
global_defs {
    router_id east
    notification_email {
        ops@example.org
    }
    notification_email_from lb@example.org
    smtp_helo_name lb.example.org
    smtp_server 192.0.2.11 2525
}
$SERVER= \
    real_server 192.0.2.11 ${PORT} { \
        notify_up "/bin/sh DIR/note up 192.0.2.11 ${PORT}" \
        notify_down "/bin/sh DIR/note down 192.0.2.11 ${PORT}" \
        TCP_CHECK { \
            connect_timeout 2 \
        } \
    }
virtual_server 192.0.2.100 80 {
    protocol TCP
    lb_kind NAT
    delay_loop 2
    sorry_server 192.0.2.11 8089
    ~LST(PORT, 8081, 8082) $SERVER
}
virtual_server 192.0.2.100 81 {
    protocol TCP
    lb_kind NAT
    delay_loop 2
    alpha
    ~LST(PORT, 8083, 8084) $SERVER
}
virtual_server 192.0.2.100 82 {
    protocol TCP
    lb_kind NAT
    delay_loop 2
    connect_timeout 2
    delay_before_retry 1
    real_server 192.0.2.11 8085 {
        HTTP_GET {
            url {
                path /page
                digest 7c4f29407893c334a6cb7a87bf045c0d
            }
        }
    }
}
`

// The two programs run side by side, on a director each, and must tell the same.
func TestImportedServerScriptsAndMailAreKeepaliveds(t *testing.T) {
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, EtcdKeys: `ttl = "10s"`})
	for _, n := range c.Nodes {
		n.WriteFile("note", `echo "$*" >>`+n.Path("calls"))
		n.WriteFile("keepalived.conf", strings.ReplaceAll(notifyingConf, "DIR", n.Dir))
	}
	theirs, ours := c.Nodes[0], c.Nodes[1]
	c.ImportKeepalived(ours)
	farm := c.LAN.Host("farm", 11)
	c.TakeMail(farm)
	first := newServer(farm, 8081, 8083)
	farm.WriteFile("page", "wrong")
	web := farm.Listen(":8085")
	go func() { _ = http.Serve(web, http.FileServer(http.Dir(farm.Dir))) }()

	var want []string
	script := func(state string, port int) { want = append(want, fmt.Sprint(state, " 192.0.2.11 ", port)) }
	mail := func(state string, port, virtual int, body string) {
		want = append(want, fmt.Sprintf("lb.example.org|<lb@example.org>|<ops@example.org>|lb@example.org|ops@example.org|"+
			"[east] Realserver [192.0.2.11]:tcp:%d of virtual server [192.0.2.100]:tcp:%d - %s|=> %s <=",
			port, virtual, strings.ToUpper(state), body))
	}
	both := func(state string, port, virtual int) {
		script(state, port)
		mail(state, port, virtual, map[string]string{"up": "TCP CHECK succeed on service", "down": "TCP CHECK failed on service"}[state])
	}
	told := func() {
		t.Helper()
		slices.Sort(want)
		for _, n := range c.Nodes {
			lab.Eventually(t, "the calls on "+n.Name, func() error {
				text, _ := os.ReadFile(n.Path("calls"))
				if got := slices.Sorted(strings.SplitSeq(strings.TrimSpace(string(text)), "\n")); !slices.Equal(got, want) {
					return fmt.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
				}
				return nil
			})
		}
	}
	theirs.StartKeepalived()
	ours.Up()
	both("down", 8082, 80)
	both("up", 8083, 81)
	script("down", 8084)
	mail("down", 8085, 82, "CHECK failed on service : HTTP request failed")
	told()

	farm.WriteFile("page", "right")
	mail("up", 8085, 82, "CHECK succeed on service")
	first.stop()
	newServer(farm, 8082, 8084)
	both("down", 8081, 80)
	both("up", 8082, 80)
	both("down", 8083, 81)
	both("up", 8084, 81)
	told()
}
