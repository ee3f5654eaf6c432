package e2e

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/test/lab"
)

func TestBFDCancelsGracefulRestartUnlessTheRouterIsTold(t *testing.T) {
	withEachRouter(t, func(t *testing.T, suite lab.Suite) {
		for _, told := range []bool{false, true} {
			l := lab.New(t)
			lan := l.Segment(lab.NetA)
			router := suite.Documented(t, "router")
			if told && suite == lab.BIRD {
				router = strings.Replace(router, "bfd on;", "bfd graceful;", 1)
			} else if told {
				router += "router bgp 65000\n neighbor vipd bfd check-control-plane-failure\nexit\n"
			}
			tor := l.Router("tor", 254, lan).Routing(suite, router)
			n := lan.Host("lb1", 1).Node(strings.Replace(torSession, "[bgp]", "[bgp]\ngraceful_restart = \"300s\"", 1) +
				`bfd = { interval = "300ms", multiplier = 5 }` + anycastVIP)
			n.Up()
			waitBFD(n)
			tor.WaitVia(routed4, n.Host)
			lab.Eventually(t, "the router's BFD", func() error {
				sessions := tor.Ask(map[lab.Suite]string{lab.BIRD: "show bfd sessions", lab.FRR: "show bgp neighbors 192.0.2.1"}[suite])
				if !strings.Contains(sessions, " Up") {
					return errors.New(sessions)
				}
				return nil
			})
			// FRR heeds BFD only while the connection is open.
			n.Daemon.Signal(map[lab.Suite]syscall.Signal{lab.BIRD: syscall.SIGKILL, lab.FRR: syscall.SIGSTOP}[suite])
			if told {
				lab.Consistently(t, "the route", 4*time.Second, func() error { return tor.Via(routed4, n.Host) })
			} else {
				tor.WaitVia(routed4)
			}
		}
	})
}

// It is not parallel, since every lab's doctor would see the watchdog.
func TestDoctorKnowsThatBFDStopsFRR(t *testing.T) {
	l := lab.New(t)
	lan := l.Segment(lab.NetA)
	l.Router("tor", 254, lan).Routing(lab.BIRD, lab.BIRD.Documented(t, "router"))
	n := lan.Host("lb1", 1).Node(torSession + "bfd = true" + anycastVIP)
	n.Up()
	waitBFD(n)
	n.FRR("watchfrr", "--dry", "--statedir", n.Dir, "bfdd")
	waitFinding(t, n, string(diag.BFDPortWanted), "3784")
	if bfdd := n.FRR("bfdd"); bfdd.Wait() == 0 || !strings.Contains(bfdd.Output(), "Address already in use") {
		t.Errorf("bfdd ended with:\n%s", bfdd.Output())
	}
}
