package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/test/lab"
)

const (
	bgpPort, bfdPort = 179, 3784
	patientBFD       = `bfd = { interval = "300ms", multiplier = 5 }`
)

func waitBFD(n *lab.Node) {
	waitPeer(n, "tor", "with BFD", func(p api.BGPPeer) bool { return p.Established && p.BFD == "up" })
}

// upWithBFD starts a node, and waits until its BFD session is steady. That avoids two of FRR 8's faults: it
// closes its first BGP session if BFD was up before, and takes the last packet's Final flag for the C bit.
func upWithBFD(l *lab.Lab, n *lab.Node, tor *lab.Routing) {
	heal := l.CutPort(bfdPort, n.Host)
	n.Up()
	tor.WaitVia(routed4, n.Host)
	heal()
	waitBFD(n)
	const upWithNoFlags = "udp[9] = 0xc0"
	tor.Run("tcpdump", "-nc", "2", "--immediate-mode", "-Z", "root", "-i", "eth0", fmt.Sprintf("udp dst port %d and src %s and %s", bfdPort, n.IP4(), upWithNoFlags))
}

// gracefulPair returns a router, told or not to heed graceful restart before BFD, and a node that asks for both.
func gracefulPair(t *testing.T, suite lab.Suite, told bool) (*lab.Lab, *lab.Node, *lab.Routing) {
	t.Helper()
	l := lab.New(t)
	lan := l.Segment(lab.NetA)
	router := suite.Documented(t, "router")
	if told && suite == lab.BIRD {
		router = strings.Replace(router, "bfd on;", "bfd graceful;", 1)
	} else if told {
		router += "router bgp 65000\n neighbor vipd bfd check-control-plane-failure\nexit\n"
	}
	tor := l.Router("tor", 254, lan).Routing(suite, router)
	return l, lan.Host("lb1", 1).Node(strings.Replace(torSession, "[bgp]", "[bgp]\ngraceful_restart = \"300s\"", 1) + patientBFD + anycastVIP), tor
}

func TestBFDCancelsGracefulRestartUnlessTheRouterIsTold(t *testing.T) {
	withEachRouter(t, func(t *testing.T, suite lab.Suite) {
		for _, told := range []bool{false, true} {
			l, n, tor := gracefulPair(t, suite, told)
			upWithBFD(l, n, tor)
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

func TestBGPOutlastsTheBFDSessionThatFRRReplaces(t *testing.T) {
	t.Parallel()
	l, n, _ := gracefulPair(t, lab.FRR, true)
	heal := l.CutPort(bgpPort, n.Host)
	n.Up()
	n.Daemon.WaitOutput("BFD up")
	heal()
	n.Daemon.WaitOutput("the router turned it off")
	waitBFD(n)
	if log := n.Daemon.Output(); strings.Contains(log, "BFD lost the router") {
		t.Error("vipd closed the BGP session")
	}
}

// It is not parallel, since every lab's doctor would see the watchdog.
func TestDoctorKnowsThatBFDStopsFRR(t *testing.T) {
	l := lab.New(t)
	lan := l.Segment(lab.NetA)
	l.Router("tor", 254, lan).Routing(lab.BIRD, lab.BIRD.Documented(t, "router"))
	n := lan.Host("lb1", 1).Node(torSession + "bfd = true" + anycastVIP)
	n.Up()
	waitBFD(n)
	n.FRR("watchfrr", "--dry", "--statedir", n.Dir, "bfdd").WaitOutput("starting")
	waitFinding(t, n, string(diag.BFDPortWanted), "3784")
	if bfdd := n.FRR("bfdd"); bfdd.Wait() == 0 || !strings.Contains(bfdd.Output(), "Address already in use") {
		t.Errorf("bfdd ended with:\n%s", bfdd.Output())
	}
}
