//go:build !ipvs

package ipvs

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/sys/testkit"
	"github.com/vipd-project/vipd/test/lab"
)

// These tests need no IPVS, and are left out of the slow run under emulation.

func TestMasqueradeRulesComeBackAndGo(t *testing.T) {
	if !lab.Inside(t) {
		return
	}
	host := lab.New(t).Self()
	keys := map[Key]bool{tcp("[2001:db8::100]:443"): true, MarkKey(7, netip.IPv6Unspecified()): true, web: true}
	for port := range uint16(100) {
		keys[Key{Protocol: config.UDP, Address: netip.AddrPortFrom(netip.MustParseAddr("2001:db8::101"), port+1)}] = true
	}
	m := masquerade{log: quiet, v6: true}
	defer m.close()
	testkit.Must(t, m.apply(keys, false))
	written := host.Run("nft", "-a", "list", "ruleset")
	expectText(t, written, "daddr 2001:db8::100 meta l4proto tcp ct original proto-dst 443 ct status", "daddr != 2001:db8::100 masquerade", "mark 0x00000007 ip6 daddr @sent_to masquerade")
	if n := strings.Count(written, "!= 2001:db8::101"); n != 100 || strings.Contains(written, "192.0.2.100") {
		t.Errorf("%d of 100 ports, or the other family, in:\n%.500s", n, written)
	}

	testkit.Must(t, m.apply(keys, true))
	if first, _, _ := strings.Cut(written, "\n"); !strings.HasPrefix(host.Run("nft", "-a", "list", "ruleset"), first) {
		t.Error("an intact table was made anew")
	}
	for _, damage := range []string{"flush ruleset", "flush chain ip6 vipd_ipvs fullnat"} {
		host.Run("nft", damage)
		testkit.Must(t, m.apply(keys, true))
		expectText(t, host.Run("nft", "list", "ruleset"), "0x00000007", "2001:db8::100")
	}

	host.Run("nft", "--check", "-f", host.WriteFile("saved", host.Run("nft", "list", "ruleset")))

	next := masquerade{log: quiet, v6: true}
	defer next.close()
	testkit.Must(t, next.apply(nil, true))
	if left := host.Run("nft", "list", "ruleset"); left != "" {
		t.Errorf("left: %.500s", left)
	}
}

// client ── NetA ── this host ── NetB ── a host that has the VIP
func TestMasqueradeRulesDoNothingWithoutTheirService(t *testing.T) {
	if !lab.Inside(t) {
		return
	}
	l := lab.New(t)
	outer, inner := l.Segment(lab.NetA), l.Segment(lab.NetB)
	host, client, holder := l.Self(), outer.Host("client", 50), inner.Host("holder", 100)
	outer.Attach(host, 1)
	inner.Attach(host, 1)
	host.Sysctl("net.ipv4.ip_forward", "1")
	client.Run("ip", "route", "add", "default", "via", lab.NetA.IP4(1).String())
	holder.Run("ip", "route", "add", "default", "via", lab.NetB.IP4(1).String())
	host.Run("nft", "table ip marks { chain in { type filter hook prerouting priority mangle; tcp dport 81 mark set 7; }; }")
	m := masquerade{log: quiet}
	defer m.close()
	testkit.Must(t, m.apply(map[Key]bool{tcp(holder.IP4().String() + ":80"): true, MarkKey(7, netip.IPv4Unspecified()): true}, false))
	host.Run("nft", "-f", host.WriteFile("saved", "flush ruleset\n"+host.Run("nft", "list", "ruleset")))
	for _, port := range []string{":80", ":81"} {
		listener := holder.Listen(port)
		out, err := client.Dial(t.Context(), "tcp", holder.IP4().String()+port)
		testkit.Must(t, err)
		in, err := listener.Accept()
		testkit.Must(t, err)
		if in.RemoteAddr().String() != out.LocalAddr().String() {
			t.Errorf("%s is seen on %s as %s", out.LocalAddr(), port, in.RemoteAddr())
		}
		_, _ = in.Close(), out.Close()
	}
}

func TestALocalAddressServesButIsNotAdvertised(t *testing.T) {
	if !lab.Inside(t) {
		return
	}
	l := lab.New(t)
	lan := l.Segment(lab.NetA)
	host, client := l.Self(), lan.Host("client", 50)
	link := lan.Attach(host, 1)
	host.Run("ip", "route", "add", "local", "192.0.2.99", "dev", "lo", "table", "local") // another program's
	vips := []netip.Addr{lab.NetA.IP4(100), lab.NetA.IP6(100)}
	r := newReconciler(quiet)
	testkit.Must(t, r.pass(Table{Local: vips}, true, time.Now()).err())

	for _, vip := range vips {
		watch := client.Watch(vip)
		if holder := watch.Holder(); holder != "" {
			t.Errorf("%s was found at %s", vip, holder)
		}
		client.Run("ip", "neigh", "replace", vip.String(), "lladdr", link.MAC.String(), "dev", "eth0")
		watch.WaitFor(host.Name)
	}

	testkit.Must(t, r.cleanup(true))
	routes := host.Run("ip", "route", "show", "table", "all")
	if strings.Contains(routes, "proto 247") || !strings.Contains(routes, "192.0.2.99") {
		t.Errorf("routes after cleaning up:\n%s", routes)
	}
	if value, _ := r.sysctls.read(answerOwnARPOnly.path); value != "0" {
		t.Errorf("arp_ignore stayed at %s", value)
	}
}

func TestForwardingSparesRouterAdvertisementsAndStaysOn(t *testing.T) {
	if !lab.Inside(t) {
		return
	}
	l := lab.New(t)
	l.Segment(lab.NetA).Attach(l.Self(), 1)
	s := newReconciler(quiet).sysctls
	testkit.Must(t, s.write("ipv6/conf/eth0/accept_ra", "1"))
	testkit.Must(t, s.ensure([]sysctl{forward6}))
	testkit.Must(t, s.restore())
	for path, want := range map[string]string{"ipv6/conf/eth0/accept_ra": "2", forward6.path: "1"} {
		if got, err := s.read(path); got != want {
			t.Errorf("%s is %s (%v), want %s", path, got, err, want)
		}
	}
}

func TestAnEmptyTableLeavesNothingOpen(t *testing.T) {
	if !lab.Inside(t) {
		return
	}
	files := func() int {
		list, err := os.ReadDir("/proc/self/fd")
		testkit.Must(t, err)
		return len(list)
	}
	before := files()
	b := New(quiet, func() {})
	done := make(chan error)
	go func() { done <- b.Run(t.Context()) }()
	t.Cleanup(func() { testkit.Must(t, <-done) })
	serial := b.Set(Table{})
	lab.Eventually(t, "the table is applied and every socket closed", func() error {
		if st := b.Status(); st.Applied != serial || len(st.Problems) > 0 || files() != before {
			return fmt.Errorf("status %+v, %d files after %d", st, files(), before)
		}
		return nil
	})
}
