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
func ListenControl(path string, backend Backend, log *slog.Logger) (*Listener, error) {
	socket, err := listenPrivate(path)
	if err != nil {
		return nil, fmt.Errorf("control socket %s: %w", path, err)
	}
	return newListener(socket, controlHandler(backend), log), nil
}

func controlHandler(b Backend) http.Handler {
	mux := http.NewServeMux()
	handle(mux, api.OpStatus, noRequest(b.Status))
	handle(mux, api.OpHistory, b.History)
	handle(mux, api.OpMove, b.Move)
	handle(mux, api.OpDrain, b.Drain)
	handle(mux, api.OpResume, b.Resume)
	handle(mux, api.OpRebalance, noRequest(b.Rebalance))
	handle(mux, api.OpTakeover, b.Takeover)
	handle(mux, api.OpReload, b.Reload)
	handle(mux, api.OpDoctor, noRequest(b.Doctor))
	handle(mux, api.OpForgetNode, b.ForgetNode)
	handle(mux, api.OpEtcdMembers, noRequest(b.EtcdMembers))
	handle(mux, api.OpAddEtcdMember, noResult(b.AddEtcdMember))
	handle(mux, api.OpRemoveEtcdMember, noResult(b.RemoveEtcdMember))
	handle(mux, api.OpAddServer, noResult(b.AddServer))
	handle(mux, api.OpRemoveServer, noResult(b.RemoveServer))
	handle(mux, api.OpDrainServer, noResult(b.DrainServer))
	handle(mux, api.OpResumeServer, noResult(b.ResumeServer))
	handle(mux, api.OpAddVIP, b.AddVIP)
	handle(mux, api.OpRemoveVIP, noResult(b.RemoveVIP))
	handle(mux, api.OpPools, noRequest(b.Pools))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, http.StatusNotFound, fmt.Errorf("vipd %s has no command %s %s", version.Version, r.Method, r.URL.Path))
	})
	return mux
}

func handle[Req, Res any](mux *http.ServeMux, op api.Op[Req, Res], do func(context.Context, Req) (Res, error)) {
	mux.HandleFunc("POST "+op.Path, func(w http.ResponseWriter, r *http.Request) {
		req, err := decode[Req](http.MaxBytesReader(w, r.Body, maxRequest))
		if err != nil {
			refuse(w, http.StatusBadRequest, err)
			return
		}
		ctx := r.Context()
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
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return req, fmt.Errorf("the request is longer than %d bytes", maxRequest)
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

func noRequest[Res any](do func(context.Context) (Res, error)) func(context.Context, api.None) (Res, error) {
	return func(ctx context.Context, _ api.None) (Res, error) { return do(ctx) }
}

func noResult[Req any](do func(context.Context, Req) error) func(context.Context, Req) (api.None, error) {
	return func(ctx context.Context, req Req) (api.None, error) { return api.None{}, do(ctx, req) }
}
