//go:build ipvs

package ipvs

import (
	"maps"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/sys/testkit"
	"github.com/vipd-project/vipd/test/lab"
)

// everyKind is a table with every kind of service, and how ipvsadm prints it.
func everyKind() (Table, []string) {
	t := Table{Services: map[Key]Service{}}
	add := func(key Key, c config.Service, server string, s Server) {
		c.Name = key.String()
		t.Services[key] = Service{Config: &c, Servers: map[netip.AddrPort]Server{netip.MustParseAddrPort(server): s}}
	}
	add(web, config.Service{Scheduler: "wrr", Forward: config.FullNAT, Persistence: time.Minute},
		"198.51.100.1:8080", Server{Weight: 3, MaxConnections: 100})
	add(Key{Protocol: config.UDP, Address: netip.MustParseAddrPort("[2001:db8::100]:53")},
		config.Service{Scheduler: "mh", SchedulerFlags: []string{"mh-port"}, Forward: config.NAT},
		"[2001:db8:b::1]:53", Server{Weight: 0})
	add(Key{Protocol: config.SCTP, Address: web.Address},
		config.Service{Scheduler: "rr", Forward: config.Tunnel, TunnelType: config.TunnelGUE, TunnelPort: 6080},
		"198.51.100.1:80", Server{Weight: 1})
	add(MarkKey(7, netip.IPv4Unspecified()), config.Service{Scheduler: "rr", Forward: config.Direct},
		"198.51.100.1:0", Server{Weight: 1})
	add(MarkKey(7, netip.IPv6Unspecified()), config.Service{Scheduler: "rr", Forward: config.Tunnel, TunnelType: config.TunnelGRE},
		"[2001:db8:b::1]:0", Server{Weight: 1})
	return t, []string{
		"-A -t 192.0.2.100:80 -s wrr -p 60",
		"-a -t 192.0.2.100:80 -r 198.51.100.1:8080 -m -w 3",
		"-A -u [2001:db8::100]:53 -s mh -b mh-fallback,mh-port",
		"-r [2001:db8:b::1]:53 -m -w 0",
		"--sctp-service 192.0.2.100:80 -r 198.51.100.1:80 -i -w 1 --tun-type gue --tun-port 6080",
		"-a -f 7 -r 198.51.100.1:0 -g -w 1",
		"-r [2001:db8:b::1]:0 -i -w 1 --tun-type gre",
	}
}

// One test, because each costs seconds under emulation.
func TestKernel(t *testing.T) {
	if !lab.Inside(t) {
		return
	}
	l := lab.New(t)
	host := l.Self()
	l.Segment(lab.NetA).Attach(host, 1)
	saved := func() string { return host.Run("ipvsadm", "-Sn") }
	pass := func(r *reconciler, want Table) { t.Helper(); testkit.Must(t, r.pass(want, true, time.Now()).err()) }
	host.Run("ipvsadm", "-A", "-t", "192.0.2.100:81", "-s", "rr")
	host.Run("ipvsadm", "-a", "-t", "192.0.2.100:81", "-r", "198.51.100.9", "-m")
	foreign := saved()
	want, lines := everyKind()
	want.Sync = Sync{Sync: config.Sync{Interface: "eth0", ID: 9}, Backup: true}
	want.Timeouts = config.Timeouts{TCP: config.MaxIdleTimeout, UDP: 15 * time.Second}
	expectTimeouts := func(seconds string) { t.Helper(); expectText(t, host.Run("ipvsadm", "-L", "--timeout"), seconds) }

	t.Log("every kind of service")
	first := newReconciler(quiet)
	pass(first, want)
	expectText(t, saved(), lines...)
	expectText(t, host.Run("ipvsadm", "-Ln", "--thresholds"), " 100 ")
	expectText(t, host.Run("ipvsadm", "-L", "--daemon"), "backup sync daemon (mcast=eth0, syncid=9")
	expectTimeouts("2073600 120 15")

	t.Log("after a crash, the table reads back as wanted and needs no write")
	r := newReconciler(quiet)
	testkit.Must(t, r.load(want, true))
	for key, s := range want.Services {
		e := r.services.have[key]
		if writes, _ := plan(s, e.servers); len(writes) > 0 || e.settings != s.settings(key, want.Sync) {
			t.Errorf("%s reads back as %+v with %+v", key, e.settings, e.servers)
		}
	}

	t.Log("drift")
	pass(r, want)
	host.Run("ipvsadm", "-D", "-f", "7")
	host.Run("ipvsadm", "-E", "-t", "192.0.2.100:80", "-s", "rr")
	host.Run("ipvsadm", "-a", "-t", "192.0.2.100:80", "-r", "198.51.100.66", "-m")
	host.Run("ipvsadm", "--stop-daemon", "backup")
	host.Run("ipvsadm", "--set", "0", "77", "77")
	testkit.Must(t, r.sysctls.write(trackConnections.path, "0"))
	want.Sync.Master = true
	pass(r, want)
	mended := saved()
	expectText(t, mended, lines...)
	expectText(t, host.Run("ipvsadm", "-L", "--daemon"), "master sync daemon", "backup sync daemon")
	if on, _ := r.sysctls.read(trackConnections.path); on != "1" || strings.Contains(mended, "198.51.100.66") {
		t.Errorf("conntrack is %s, and the table:\n%s", on, mended)
	}
	expectTimeouts("2073600 77 15")

	t.Log("a timeout that is no longer wanted is put back")
	want.Timeouts.UDP = 0
	pass(first, want)
	expectTimeouts("2073600 77 300")

	t.Log("a missing scheduler fails its own service only, on a passive standby too")
	broken := natService(1)
	broken.Config.Scheduler, broken.Passive = "nosuch", true
	more := Table{Services: maps.Clone(want.Services), Sync: want.Sync}
	more.Services[tcp("192.0.2.101:80")] = broken
	if failed := r.pass(more, false, time.Now()).failed; len(failed) != 1 || failed["web"] == nil {
		t.Errorf("failed: %v", failed)
	}
	testkit.Must(t, r.services.kernel.checkScheduler("sed"))
	if err := r.services.kernel.checkScheduler("nosuch"); err == nil || !strings.Contains(err.Error(), "ip_vs_nosuch") {
		t.Errorf("a missing scheduler: %v", err)
	}

	t.Log("cleaning up, with nothing remembered, leaves only the other program's")
	testkit.Must(t, Cleanup(quiet, false))
	if left := saved() + host.Run("ipvsadm", "-L", "--daemon") + host.Run("nft", "list", "ruleset"); left != foreign {
		t.Errorf("left:\n%s", left)
	}
	host.Run("ipvsadm", "--start-daemon", "master", "--mcast-interface", "eth0")
	want.Sync = Sync{}
	pass(newReconciler(quiet), want)
	testkit.Must(t, Cleanup(quiet, false))
	expectText(t, host.Run("ipvsadm", "-L", "--daemon"), "master sync daemon")
}
