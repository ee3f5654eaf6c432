// Package server serves the control socket and the read-only HTTP listener.
package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/sys/version"
)

// maxRequest has room for a VIP with as many addresses as a file may have.
const maxRequest = 1 << 20

// ListenControl binds the control socket at path, for root and the daemon's
// user and group. It replaces a socket that a dead daemon left.
func ListenControl(path string, commands []Command, log *slog.Logger) (*Listener, error) {
	socket, err := listenPrivate(path)
	if err != nil {
		return nil, fmt.Errorf("control socket %s: %w", path, err)
	}
	l := newListener(peerListener{socket}, controlHandler(commands), log)
	l.server.ConnContext = withPeer
	return l, nil
}

// TryControl returns the error that ListenControl would.
func TryControl(path string) error {
	l, err := ListenControl(path, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return l.Close()
}

func controlHandler(commands []Command) http.Handler {
	mux := http.NewServeMux()
	for _, c := range commands {
		mux.Handle("POST "+c.path, c.serve)
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, http.StatusNotFound, fmt.Errorf("vipd %s has no command %s %s", version.Version, r.Method, r.URL.Path))
	})
	return mux
}

// Command is one command of the control socket.
type Command struct {
	path  string
	serve http.HandlerFunc
}

// Handle makes a Command. do is called concurrently, and blocks until it is done or
// its context ends. An error's text is shown to the operator as it is, so on a
// time-out it should say what was being waited for.
func Handle[Req, Res any](op api.Op[Req, Res], do func(context.Context, Req) (Res, error)) Command {
	limit := int64(maxRequest)
	if large, ok := any(*new(Req)).(interface{ Limit() int64 }); ok {
		limit = large.Limit()
	}
	return Command{op.Path, func(w http.ResponseWriter, r *http.Request) {
		req, err := decode[Req](http.MaxBytesReader(w, r.Body, limit))
		if err != nil {
			refuse(w, http.StatusBadRequest, err)
			return
		}
		ctx := withSudoUser(r)
		if wait, err := time.ParseDuration(r.Header.Get(api.TimeoutHeader)); err == nil {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, wait-min(wait/5, time.Second))
			defer cancel()
		}
		res, err := do(ctx, req)
		if err != nil {
			refuse(w, http.StatusConflict, err)
			return
		}
		writeJSON(w, http.StatusOK, res)
	}}
}

// Query is Handle for a command that has no request.
func Query[Res any](op api.Op[api.None, Res], do func(context.Context) (Res, error)) Command {
	return Handle(op, func(ctx context.Context, _ api.None) (Res, error) { return do(ctx) })
}

// Action is Handle for a command that has no result. do may return [api.ErrUnchanged].
func Action[Req any](op api.Op[Req, api.Done], do func(context.Context, Req) error) Command {
	return Handle(op, func(ctx context.Context, req Req) (api.Done, error) {
		err := do(ctx, req)
		if errors.Is(err, api.ErrUnchanged) {
			return api.Done{}, nil
		}
		return api.Done{Changed: true}, err
	})
}

// decode refuses unknown fields: ignoring a newer vipctl's option, as it might
// be a dry run, would do something other than what was asked.
func decode[Req any](body io.Reader) (Req, error) {
	var req Req
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&req)
	if err == nil {
		// net/http notices a client that has left only once the body is read.
		if _, err = decoder.Token(); err == nil {
			err = errors.New("more follows the first value")
		}
	}
	if errors.Is(err, io.EOF) {
		return req, nil
	}
	if e, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return req, fmt.Errorf("the request is longer than %d bytes", e.Limit)
	}
	return req, fmt.Errorf("vipd %s cannot read the request: %w", version.Version, err)
}

func refuse(w http.ResponseWriter, code int, err error) {
	message := err.Error()
	switch message { // bare, these say nothing to an operator
	case context.DeadlineExceeded.Error():
		message = "not finished in time; vipctl status shows how far it got"
	case context.Canceled.Error():
		message = "vipd is stopping"
	}
	writeJSON(w, code, api.Error{Message: message})
}
