package lab

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"
)

const frrPrograms = "/usr/lib/frr/"

// FRR starts one of FRR's daemons. It needs real root, because FRR insists on being in its own group.
func (h *Host) FRR(name string, args ...string) *Process {
	h.lab.t.Helper()
	if _, err := os.Stat(frrPrograms + name); err != nil {
		h.lab.t.Fatalf("lab: frr is not installed; `make deps` installs what the tests need")
	}
	if pid := h.Path(name + ".pid"); name == "watchfrr" {
		args = append(args, "-p", pid)
	} else {
		args = append(args, "-i", pid, "-u", "root", "-g", "frrvty", "-f", "/dev/null", "-P", "0", "-z", h.Path("zserv"), "--vty_socket", h.Dir)
	}
	if name == "bfdd" {
		args = append(args, "--bfdctl", h.Path("bfdd.sock"))
	}
	return h.Start("unshare", append([]string{
		// FRR keeps its crash logs in /var/tmp, whatever it is told.
		"--mount", "sh", "-c", `mount -t tmpfs tmpfs /var/tmp && exec "$@"`, "sh",
		frrPrograms + name, "--log", "stdout",
	}, args...)...)
}

func (r *Routing) startFRR() {
	r.lab.t.Helper()
	r.WriteFile("vtysh.conf", "")
	r.WriteFile("frr.conf", r.config)
	for _, name := range []string{"zebra", "bfdd", "bgpd"} {
		r.daemons = append(r.daemons, r.FRR(name))
		Eventually(r.lab.t, name+" to start", func() error {
			_, err := r.askDaemon(name, "show version")
			return err
		})
	}
	r.Run("vtysh", "--vty_socket", r.Dir, "--config_dir", r.Dir, "-f", "frr.conf")
}

func (r *Routing) askFRR(command string) string {
	r.lab.t.Helper()
	answer, err := r.askDaemon("bgpd", command)
	r.lab.must(err, "ask bgpd")
	return answer
}

// askDaemon speaks vtysh's protocol, in which a zero byte ends the question and
// the answer. vtysh itself is too slow to poll with.
func (r *Routing) askDaemon(name, command string) (string, error) {
	conn, err := net.Dial("unix", r.Path(name+".vty"))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(Patience)); err != nil {
		return "", err
	}
	if _, err := fmt.Fprint(conn, command, "\x00"); err != nil {
		return "", err
	}
	answer, err := bufio.NewReader(conn).ReadString(0)
	return strings.TrimSuffix(answer, "\x00"), err
}

func (r *Routing) routesInFRR(to netip.Prefix) (routes []BGPRoute) {
	r.lab.t.Helper()
	family := "ipv6"
	if to.Addr().Is4() {
		family = "ipv4"
	}
	type text struct{ String string }
	var answer struct {
		Paths []struct {
			ASPath, Community, LargeCommunity text
			Metric, LocPrf                    uint32
			Nexthops                          []struct{ IP netip.Addr }
		}
	}
	raw := r.Ask(fmt.Sprintf("show bgp %s unicast %s json", family, to))
	r.lab.must(json.Unmarshal([]byte(raw), &answer), "read "+raw)
	for _, p := range answer.Paths {
		routes = append(routes, BGPRoute{
			NextHop: p.Nexthops[0].IP, Path: strings.TrimPrefix(p.ASPath.String, "Local"), MED: p.Metric, LocalPref: p.LocPrf,
			Communities: strings.TrimSpace(p.Community.String + " " + p.LargeCommunity.String),
		})
	}
	return routes
}
