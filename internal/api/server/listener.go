package server

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// maxConnections keeps clients from using up the daemon's file descriptors.
	maxConnections = 256
	// stopLimit is how long requests get to say that they were cut short.
	stopLimit = time.Second
)

// Listener is a bound socket with what it serves. Binding comes apart from
// serving so that a port in use stops the daemon before it holds anything.
type Listener struct {
	socket net.Listener
	server *http.Server
}

func newListener(socket net.Listener, handler http.Handler, log *slog.Logger) *Listener {
	return &Listener{netutil.LimitListener(socket, maxConnections), &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    16 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelError),
	}}
}

// Close releases a listener that will not be run.
func (l *Listener) Close() error { return l.socket.Close() }

// Run serves until ctx ends, which also ends the requests in progress, and
// then releases the socket.
func (l *Listener) Run(ctx context.Context) error {
	l.server.BaseContext = func(net.Listener) context.Context { return ctx }
	served := make(chan error, 1)
	go func() { served <- l.server.Serve(l.socket) }()
	select {
	case err := <-served:
		_ = l.server.Close()
		return err
	case <-ctx.Done():
	}
	limit, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopLimit)
	defer cancel()
	if l.server.Shutdown(limit) != nil {
		_ = l.server.Close()
	}
	<-served
	return nil
}

func writeJSON(w http.ResponseWriter, code int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
}
