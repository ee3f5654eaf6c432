package server_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/api/apitest"
	"github.com/vipd-project/vipd/internal/api/server"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

// observed holds db and not web. When stuck, its loop never answers.
type observed struct{ stuck bool }

func (o observed) Healthy(ctx context.Context) error {
	if !o.stuck {
		return nil
	}
	<-ctx.Done()
	return ctx.Err()
}

func (observed) Status() *api.Status { return apitest.Status() }

func (observed) Answering(vip string) (open, known bool) {
	return vip == "db", vip == "db" || vip == "web"
}

func TestHTTP(t *testing.T) {
	l, err := server.ListenHTTP("127.0.0.1:0", observed{}, quiet)
	testkit.Must(t, err)
	testkit.Run(t, l.Run)
	defer http.DefaultClient.CloseIdleConnections()

	for _, c := range []struct {
		method, path string
		code         int
		body         string
	}{
		{"GET", "/healthz", 200, "ok"},
		{"GET", "/status", 200, `"holder":"lb1"`},
		{"GET", "/metrics", 200, `vipd_vip_held{vip="db"} 1`},
		{"GET", "/vip/db", 200, "holding"},
		{"OPTIONS", "/vip/db", 200, "holding"},
		{"HEAD", "/vip/web", 503, ""},
		{"GET", "/vip/nosuch", 404, "no such VIP"},
		{"POST", "/status", 405, "read-only"},
		{"POST", api.OpDrain.Path, 405, "read-only"},
		{"GET", api.OpDrain.Path, 404, ""},
	} {
		req, err := http.NewRequestWithContext(t.Context(), c.method, "http://"+l.Addr().String()+c.path, nil)
		testkit.Must(t, err)
		res, err := http.DefaultClient.Do(req)
		testkit.Must(t, err)
		body, err := io.ReadAll(res.Body)
		testkit.Must(t, err)
		testkit.Must(t, res.Body.Close())
		if res.StatusCode != c.code || !strings.Contains(string(body), c.body) {
			t.Errorf("%s %s: %d %s", c.method, c.path, res.StatusCode, body)
		}
	}

	_, err = server.ListenHTTP(l.Addr().String(), observed{}, quiet)
	wantError(t, err, "address already in use")
}

func TestHTTPWithAStuckLoop(t *testing.T) {
	handler := server.HTTPHandler(observed{stuck: true}, time.Millisecond)
	for path, want := range map[string]int{"/healthz": 503, "/status": 200, "/metrics": 200, "/vip/db": 200} {
		res := httptest.NewRecorder()
		handler.ServeHTTP(res, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		if res.Code != want {
			t.Errorf("%s: %d %s", path, res.Code, res.Body)
		}
	}
}
