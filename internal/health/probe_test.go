package health

import (
	"context"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

// brief is the time limit of probes that are meant to run out of time.
const brief = 50 * time.Millisecond

// expect probes once. An empty want means that it passes.
func expect(t *testing.T, check config.Check, server netip.AddrPort, want string) {
	t.Helper()
	if check.Timeout == 0 {
		check.Timeout = time.Minute
	}
	got := reason(newProbe(Spec{Check: &check, Server: server}, &rootCache{}).within(t.Context(), check.Timeout))
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func addrOf(a net.Addr) netip.AddrPort { return netip.MustParseAddrPort(a.String()) }

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// refusingTCP returns a port that is ours, but has no listener.
func refusingTCP(t *testing.T) netip.AddrPort {
	conn, err := net.Dial("tcp", listen(t).Addr().String())
	testkit.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return addrOf(conn.LocalAddr())
}

// serveUDP sends what answer returns for each datagram.
func serveUDP(t *testing.T, answer func([]byte) [][]byte) netip.AddrPort {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for buf := make([]byte, 512); ; {
			n, from, err := conn.ReadFrom(buf)
			if err != nil {
				return
			}
			for _, reply := range answer(buf[:n]) {
				_, _ = conn.WriteTo(reply, from)
			}
		}
	}()
	return addrOf(conn.LocalAddr())
}

func TestTargets(t *testing.T) {
	for _, c := range []struct {
		url, server, want string
		at                config.HostPort
	}{
		{server: "192.0.2.1:80", want: "192.0.2.1:80"},
		{at: config.HostPort{Port: 81}, server: "[2001:db8::1]:80", want: "[2001:db8::1]:81"},
		{at: config.HostPort{Host: "db.example"}, server: "192.0.2.1:80", want: "db.example:80"},
		{url: "https://:8443/x", server: "[2001:db8::1]:80", want: "[2001:db8::1]:8443"},
		{url: "https:///x", server: "192.0.2.1:8443", want: "192.0.2.1:8443"},
		{url: "http:///x", server: "192.0.2.1:0", want: "192.0.2.1:80"},
		{url: "https://web.example/x", server: "192.0.2.1:8443", want: "web.example:443"},
		{url: "http://[2001:db8::2]/", want: "[2001:db8::2]:80"},
	} {
		check := &config.Check{Target: c.at}
		if c.url != "" {
			check.URL, _ = url.Parse(c.url)
		}
		server, _ := netip.ParseAddrPort(c.server)
		if got := (Spec{Check: check, Server: server}).target(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestUDP(t *testing.T) {
	echo := serveUDP(t, func(b []byte) [][]byte { return [][]byte{[]byte("noise"), b} })
	silent := serveUDP(t, func([]byte) [][]byte { return nil })
	// A socket connected elsewhere holds its port, and refuses everybody else.
	closed, err := net.Dial("udp", silent.String())
	testkit.Must(t, err)
	defer closed.Close()

	check := config.Check{Kind: config.CheckUDP, Send: "ping"}
	expect(t, check, addrOf(closed.LocalAddr()), "connection refused")
	check.Expect = regexp.MustCompile("^ping$")
	expect(t, check, echo, "")
	check.Timeout = brief
	expect(t, check, silent, "no answer in 50ms")
	check.Send = "other"
	expect(t, check, echo, "answer")
	check.Expect, check.Timeout = nil, time.Second
	expect(t, check, silent, "")
}

func TestDNS(t *testing.T) {
	server := serveUDP(t, func(b []byte) [][]byte {
		var m dnsmessage.Message
		if m.Unpack(b) != nil {
			return nil
		}
		m.Response, m.ID = true, m.ID+1
		stray, _ := m.Pack()
		if m.ID--; m.Questions[0].Name.String() != "example.org." {
			m.RCode = dnsmessage.RCodeNameError
		}
		answer, _ := m.Pack()
		return [][]byte{{1}, stray, answer}
	})
	for query, want := range map[string]string{"example.org": "", "example.org.": "", "gone.example": "NXDOMAIN", "a..b": `query "a..b"`} {
		expect(t, config.Check{Kind: config.CheckDNS, Query: query}, server, want)
	}
}

func TestGRPC(t *testing.T) {
	l, server, states := listen(t), grpc.NewServer(), grpchealth.NewServer()
	states.SetServingStatus("ill", healthpb.HealthCheckResponse_NOT_SERVING)
	healthpb.RegisterHealthServer(server, states)
	go func() { _ = server.Serve(l) }()
	defer server.Stop()
	for service, want := range map[string]string{"": "", "ill": "status NOT_SERVING", "other": `does not know the service "other"`} {
		expect(t, config.Check{Kind: config.CheckGRPC, Service: service}, addrOf(l.Addr()), want)
	}
	expect(t, config.Check{Kind: config.CheckGRPC, TLS: true}, addrOf(l.Addr()), "the server does not speak TLS")
	bare, without := listen(t), grpc.NewServer()
	go func() { _ = without.Serve(bare) }()
	defer without.Stop()
	expect(t, config.Check{Kind: config.CheckGRPC}, addrOf(bare.Addr()), "the server has no grpc.health.v1")
	expect(t, config.Check{Kind: config.CheckGRPC}, refusingTCP(t), "connection refused")
	expect(t, config.Check{Kind: config.CheckGRPC, Timeout: brief}, addrOf(listen(t).Addr()), "no answer in 50ms")
}

func TestGRPCOverTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // of a certificate for example.com
	defer donor.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	testkit.Must(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600))
	l, server := listen(t), grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&donor.TLS.Certificates[0])))
	healthpb.RegisterHealthServer(server, grpchealth.NewServer())
	go func() { _ = server.Serve(l) }()
	defer server.Stop()
	for _, c := range []struct {
		check config.Check
		want  string
	}{
		{config.Check{TLS: true, CAFile: ca}, ""},
		{config.Check{TLS: true, CAFile: ca, Host: "example.com"}, ""},
		{config.Check{TLS: true, CAFile: ca, Host: "other.example"}, "not other.example"},
		{config.Check{TLS: true}, "unknown authority"},
		{config.Check{TLS: true, Insecure: true}, ""},
		{config.Check{}, "does it want tls = true?"},
	} {
		c.check.Kind = config.CheckGRPC
		expect(t, c.check, addrOf(l.Addr()), c.want)
	}
}

func TestExec(t *testing.T) {
	server := netip.MustParseAddrPort("[2001:db8::1]:80")
	check := config.Check{Kind: config.CheckExec, Exec: config.Command{"true"}}
	expect(t, check, server, "")
	check.Exec = config.Command{"sh", "-c", "echo $VIPD_SERVER $VIPD_SERVER_HOST $VIPD_SERVER_PORT; exit 2"}
	expect(t, check, server, "exit status 2: [2001:db8::1]:80 2001:db8::1 80")
	check.Exec, check.Timeout = config.Command{"sleep", "600"}, brief
	expect(t, check, server, "no answer in 50ms")
}

func TestHungFileSystem(t *testing.T) {
	calls, unstick := make(chan string, 9), make(chan struct{})
	p := uninterruptible(func() error {
		calls <- "stat"
		<-unstick
		return os.ErrNotExist
	})
	for range 2 {
		if got := reason(p.within(t.Context(), brief)); got != "no answer in 50ms" {
			t.Errorf("got %q", got)
		}
	}
	close(unstick)
	if got := reason(p(context.Background())); got != "file does not exist" || len(calls) != 1 {
		t.Errorf("got %q after %d calls", got, len(calls))
	}
}

func TestLink(t *testing.T) {
	expect(t, config.Check{Kind: config.CheckLink, Link: "lo"}, netip.AddrPort{}, "")
	expect(t, config.Check{Kind: config.CheckLink, Link: "vipd-none"}, netip.AddrPort{}, "link vipd-none does not exist")
}

func TestReasonIsOnePrintableLine(t *testing.T) {
	if got := reason(fmt.Errorf("bad\n\x1b[2J%0300d", 0)); !strings.HasPrefix(got, "bad ?[2J0") || len(got) > 210 {
		t.Errorf("got %q", got)
	}
}

func TestEveryKindOfCheckIsEitherPolledOrWatched(t *testing.T) {
	for _, key := range config.CheckKinds() {
		kind := config.CheckKind(key)
		if polled, watched := probes[kind] != nil, watchers[kind] != nil; watched != kind.Watched() || polled == watched {
			t.Errorf("%s has a probe: %t, and a watcher: %t; config says that it is watched: %t", kind, polled, watched, kind.Watched())
		}
	}
}
