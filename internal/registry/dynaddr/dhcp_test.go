package dynaddr

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/test/lab"
)

func TestMain(m *testing.M) {
	lab.Enter()
	m.Run()
}

func TestReadingAnACK(t *testing.T) {
	hour, mask := dhcpv4.WithLeaseTime(3600), dhcpv4.WithNetmask(net.CIDRMask(25, 32))
	ip := func(s string) dhcpv4.Modifier { return dhcpv4.WithYourIP(net.ParseIP(s)) }
	renew := func(d time.Duration) dhcpv4.Modifier { return dhcpv4.WithOption(dhcpv4.OptRenewTimeValue(d)) }
	for want, options := range map[string][]dhcpv4.Modifier{
		"[192.0.2.1/25] 1m0s":                {ip("192.0.2.1"), hour, mask, renew(time.Minute)},
		"[192.0.2.1/32] 30m0s":               {ip("192.0.2.1"), hour, renew(time.Hour)},
		"[192.0.2.150/24] 30m0s":             {ip("192.0.2.150"), hour},
		"[192.0.2.1/25] 596523h14m7.5s":      {ip("192.0.2.1"), mask, dhcpv4.WithLeaseTime(0xffffffff)},
		"the DHCP server gave no lease time": {ip("192.0.2.1")},

		"the DHCP server gave 0.0.0.0, which is not a usable address": {hour},
	} {
		ack, err := dhcpv4.New(options...)
		if err != nil {
			t.Fatal(err)
		}
		binding, err := bindingFrom(ack, netip.MustParsePrefix(leased), time.Now())
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(binding.Addresses, binding.Lease.Renew)
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestDHCPAgainstDnsmasq(t *testing.T) {
	lan := lab.New(t).Segment(lab.NetA)
	a, b := lan.Host("a", 1), lan.Host("b", 2)
	server := lan.Host("server", 53)
	server.Dnsmasq("--dhcp-range=192.0.2.150,192.0.2.190,1h", "--dhcp-authoritative", "--no-ping")
	ask := func(from *lab.Host, vip string, last record.Binding, live bool) (got answer) {
		client := newDHCPClient("default", &config.VIP{Name: vip, Interface: "eth0", DHCP: &config.DHCP{}})
		lab.Eventually(t, "an answer for "+vip, func() error {
			return from.Do(func() error {
				if got = client.ask(t.Context(), last, live); got.binding == nil {
					return got.err
				}
				return nil
			})
		})
		return got
	}

	web := *ask(a, "web", record.Binding{}, false).binding
	if len(web.Addresses) != 1 || web.Addresses[0].Masked() != lab.NetA.V4 || web.Lease.Duration != time.Hour || web.Lease.Server != server.IP4() {
		t.Fatalf("got %v, %+v", web.Addresses, web.Lease)
	}
	for name, got := range map[string]answer{"renewing": ask(b, "web", web, true), "starting afresh": ask(b, "web", record.Binding{}, false)} {
		if got.err != nil || got.binding.Addresses[0] != web.Addresses[0] {
			t.Errorf("%s on another node: %v, %v", name, got.binding.Addresses, got.err)
		}
	}
	if db := ask(a, "db", record.Binding{}, false); db.err != nil || db.binding.Addresses[0] == web.Addresses[0] {
		t.Errorf("another VIP on the same node: %v, %v", db.binding.Addresses, db.err)
	}
	if stolen := ask(a, "db", web, true); stolen.err == nil || len(stolen.binding.Addresses) != 0 {
		t.Errorf("renewing another VIP's address: %v, %v", stolen.binding.Addresses, stolen.err)
	}
}

func TestASecondServerCannotRefuseARenewal(t *testing.T) {
	lan := lab.New(t).Segment(lab.NetA)
	node := lan.Host("node", 1)
	ours := lan.Host("ours", 53).Dnsmasq("--dhcp-range=192.0.2.150,192.0.2.159,1h", "--dhcp-authoritative", "--no-ping")
	client := newDHCPClient("default", &config.VIP{Name: "web", Interface: "eth0", DHCP: &config.DHCP{}})
	ask := func(last record.Binding) (got answer) {
		node.Must(func() error { got = client.ask(t.Context(), last, true); return nil })
		return got
	}
	web := ask(record.Binding{})
	if web.err != nil {
		t.Fatal(web.err)
	}
	other := lan.Host("other", 54).Dnsmasq("--dhcp-range=192.0.2.170,192.0.2.179,1h", "--dhcp-authoritative", "--no-ping")

	node.Eth0().AddAddress(web.binding.Addresses[0])
	if got := ask(*web.binding); got.err != nil || strings.Contains(other.Output(), "DHCPREQUEST") {
		t.Errorf("a holder's renewal: %v, and the other server says %s", got.err, other.Output())
	}
	node.Eth0().RemoveAddress(web.binding.Addresses[0])
	ours.Kill()
	if got := ask(*web.binding); got.binding != nil {
		t.Errorf("by broadcast, with only the other server there: %v, %v", got.binding.Addresses, got.err)
	}
	other.WaitOutput("DHCPNAK")
}
