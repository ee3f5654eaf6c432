package health

import (
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

func site(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/moved":
		http.Redirect(w, r, "/", http.StatusFound)
	case "/hang":
		<-r.Context().Done()
	case "/hints":
		w.WriteHeader(http.StatusEarlyHints)
	case "/header":
		w.Header().Set("Big", strings.Repeat("x", 2*maxHeader))
	case "/big":
		_, _ = w.Write(make([]byte, 3<<20))
	case "/endless":
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 4096))
		}
	default:
		fmt.Fprintf(w, "%s %s", r.Host, r.RequestURI)
	}
}

func httpCheck(t *testing.T, rawURL string, check config.Check) config.Check {
	var err error
	check.Kind = config.CheckHTTP
	check.URL, err = url.Parse(rawURL)
	testkit.Must(t, err)
	return check
}

func TestHTTP(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(site))
	defer server.Close()
	t.Setenv("HTTP_PROXY", "http://"+refusingTCP(t).String())
	body := regexp.MustCompile
	for _, c := range []struct {
		url   string
		check config.Check
		want  string
	}{
		{url: "http://"},
		{url: "http:///hints"},
		{url: "http:///endless"},
		{url: "http:///moved", want: "status 302"},
		{url: "http:///header", want: "header is longer than 64 KiB"},
		{"http:///moved", config.Check{Status: []int{301, 302}}, ""},
		{"http:///", config.Check{Status: []int{204}}, "status 200"},
		{"http:///a?b=c", config.Check{Host: "web.example", Body: body(`^web.example /a\?b=c$`)}, ""},
		{"http:///", config.Check{Body: body(`^127.0.0.1:\d+ /$`)}, ""},
		{"http:///", config.Check{Body: body("ready")}, `the body does not match "ready"`},
		{"http:///endless", config.Check{Body: body("ready")}, "first 256 KiB do not match"},
		{"http:///", config.Check{Host: "h", BodyMD5: "167922dad46d3fbe1281ab8d622e1292"}, ""},
		{"http:///", config.Check{Host: "h", BodyMD5: "167922dad46d3fbe1281ab8d622e1292", Body: body("ready")}, "does not match"},
		{"http:///big", config.Check{BodyMD5: "d1dd210d6b1312cb342b56d02bd5e651"}, ""},
		{"http:///big", config.Check{BodyMD5: "167922dad46d3fbe1281ab8d622e1292"}, "MD5 is d1dd210d6b1312cb342b56d02bd5e651"},
		{"http:///endless", config.Check{BodyMD5: "167922dad46d3fbe1281ab8d622e1292", Timeout: brief}, "no answer in 50ms"},
		{"http:///hang", config.Check{Timeout: brief}, "no answer in 50ms"},
	} {
		t.Run(c.url, func(t *testing.T) { expect(t, httpCheck(t, c.url, c.check), addrOf(server.Listener.Addr()), c.want) })
	}
}

func TestHTTPS(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(site))
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	defer server.Close()
	at, ca := addrOf(server.Listener.Addr()), filepath.Join(t.TempDir(), "ca.pem")

	// One probe outlives the file's renewal.
	check := httpCheck(t, "https:///", config.Check{CAFile: ca})
	p := newProbe(Spec{Check: &check, Server: at}, &rootCache{})
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for _, content := range []string{string(certificate), "junk", "\ufeff" + strings.ReplaceAll(string(certificate), "\n", "\r\n")} {
		testkit.Must(t, os.WriteFile(ca, []byte(content), 0o600))
		if err := p.within(t.Context(), time.Minute); (err != nil) != (content == "junk") {
			t.Errorf("with %.10q: %v", content, err)
		}
	}

	expect(t, httpCheck(t, "https:///", config.Check{}), at, "unknown authority")
	expect(t, httpCheck(t, "https:///", config.Check{Insecure: true}), at, "")
	expect(t, httpCheck(t, "https:///", config.Check{CAFile: ca, Host: "example.com:443"}), at, "")
	expect(t, httpCheck(t, "https:///", config.Check{CAFile: ca, Host: "other.example"}), at, "not other.example")
	expect(t, httpCheck(t, "https:///", config.Check{Timeout: brief}), addrOf(listen(t).Addr()), "no answer in 50ms")
}
