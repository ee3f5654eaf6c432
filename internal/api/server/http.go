package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/api/metrics"
)

// answerLimit is how long the daemon may take before it counts as stuck.
const answerLimit = 3 * time.Second

// Observed is the daemon behind the HTTP listener.
type Observed interface {
	Status() *api.Status
	// Healthy returns nil once the deciding loop has shown that it turns.
	Healthy(ctx context.Context) error
	// Answering reports whether the VIP's fence is open here at this instant,
	// by the clock, and whether there is such a VIP. Load balancers poll it:
	// it takes constant time and does not wait for the loop.
	Answering(vip string) (open, known bool)
}

// ListenHTTP binds the read-only listener at address, a host:port.
func ListenHTTP(address string, daemon Observed, log *slog.Logger) (*Listener, error) {
	socket, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("http: %w", err)
	}
	l := newListener(socket, httpHandler(daemon, answerLimit), log)
	l.server.ReadTimeout = 10 * time.Second
	l.server.WriteTimeout = 30 * time.Second
	return l, nil
}

type observer struct {
	daemon Observed
	// turn lets one request at a time ask for a snapshot, so that a flood of
	// them takes no more than one core's time from the daemon.
	turn chan struct{}
}

func httpHandler(daemon Observed, limit time.Duration) http.Handler {
	o := observer{daemon, make(chan struct{}, 1)}
	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", o.healthz)
	mux.HandleFunc("/vip/{name}", o.vip)
	mux.Handle("/status", o.withStatus(func(w http.ResponseWriter, _ *http.Request, s *api.Status) {
		writeJSON(w, http.StatusOK, s)
	}))
	mux.Handle("/metrics", o.withStatus(metrics.NewExporter().Serve))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodGet, http.MethodHead, http.MethodOptions: // HAProxy checks with OPTIONS
		default:
			w.Header().Set("Allow", "GET, HEAD, OPTIONS")
			http.Error(w, "this listener is read-only", http.StatusMethodNotAllowed)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		ctx, cancel := context.WithTimeout(r.Context(), limit)
		defer cancel()
		mux.ServeHTTP(w, r.WithContext(ctx))
	})
}

func (o observer) healthz(w http.ResponseWriter, r *http.Request) {
	if err := o.daemon.Healthy(r.Context()); err != nil {
		writeText(w, http.StatusServiceUnavailable, "vipd is stuck: "+err.Error())
		return
	}
	writeText(w, http.StatusOK, "ok")
}

func (o observer) vip(w http.ResponseWriter, r *http.Request) {
	switch open, known := o.daemon.Answering(r.PathValue("name")); {
	case open:
		writeText(w, http.StatusOK, "holding")
	case known:
		writeText(w, http.StatusServiceUnavailable, "not holding")
	default:
		writeText(w, http.StatusNotFound, "no such VIP")
	}
}

func (o observer) withStatus(serve func(http.ResponseWriter, *http.Request, *api.Status)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		status, err := o.snapshot(r.Context())
		if err != nil {
			writeText(w, http.StatusServiceUnavailable, "no status: "+err.Error())
			return
		}
		serve(w, r, status)
	}
}

func (o observer) snapshot(ctx context.Context) (*api.Status, error) {
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
		return o.daemon.Status(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func writeText(w http.ResponseWriter, code int, line string) {
	http.Error(w, line, code) // despite its name, it only writes plain text
}
