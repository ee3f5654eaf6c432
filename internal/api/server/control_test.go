package server_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/api/apitest"
	"github.com/vipd-project/vipd/internal/api/server"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	quiet = slog.New(slog.DiscardHandler)
	idle  = func(context.Context) (*api.Status, error) { return apitest.Status(), nil }
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

// listen serves do as status, move, drain and vip add.
func listen(t *testing.T, path string, do func(context.Context) (*api.Status, error)) (stop func()) {
	t.Helper()
	l, err := server.ListenControl(path, []server.Command{
		server.Query(api.OpStatus, do), command(api.OpMove, do), command(api.OpDrain, do), command(api.OpAddVIP, do),
	}, quiet)
	testkit.Must(t, err)
	return testkit.Run(t, l.Run)
}

func command[Req, Res any](op api.Op[Req, Res], do func(context.Context) (*api.Status, error)) server.Command {
	return server.Handle(op, func(ctx context.Context, _ Req) (res Res, err error) {
		_, err = do(ctx)
		return res, err
	})
}

func clientOf(t *testing.T, do func(context.Context) (*api.Status, error)) *api.Client {
	path := filepath.Join(t.TempDir(), "s")
	listen(t, path, do)
	return api.NewClient(path)
}

func TestSocketIsForOwnerAndGroupWhateverTheUmask(t *testing.T) {
	for _, umask := range []int{0, 0o077} {
		old := syscall.Umask(umask)
		path := filepath.Join(t.TempDir(), "s")
		listen(t, path, idle)
		syscall.Umask(old)
		info, err := os.Stat(path)
		testkit.Must(t, err)
		if info.Mode().Perm() != 0o660 || int(info.Sys().(*syscall.Stat_t).Gid) != os.Getegid() {
			t.Errorf("umask %o: mode %v, %+v", umask, info.Mode(), info.Sys())
		}
	}
}

func TestSocketIsPrivateFromItsFirstMoment(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	path := filepath.Join(t.TempDir(), "s")
	socket, err := server.BindForOwner(path)
	testkit.Must(t, err)
	defer socket.Close()
	info, err := os.Stat(path)
	testkit.Must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("bound with mode %v", info.Mode())
	}
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	refused := func(why string) {
		t.Helper()
		_, err := server.ListenControl(path, nil, quiet)
		wantError(t, err, why)
	}

	testkit.Must(t, os.WriteFile(path, []byte("precious"), 0o600))
	refused("not a socket")
	testkit.Must(t, os.Remove(path))

	foreign, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	testkit.Must(t, err)
	refused("another process is using it")
	foreign.SetUnlinkOnClose(false) // as after kill -9
	testkit.Must(t, foreign.Close())

	stop := listen(t, path, idle)
	refused("another process is using it")
	_, err = api.OpStatus.Call(t.Context(), api.NewClient(path), api.None{})
	testkit.Must(t, err)

	stop()
	_, err = api.OpStatus.Call(t.Context(), api.NewClient(path), api.None{})
	wantError(t, err, "no such socket")
	listen(t, path, idle)

	path = filepath.Join(filepath.Dir(path), strings.Repeat("x", 120))
	refused("Linux allows 107")
}

func TestBadRequestsNeverReachTheDaemon(t *testing.T) {
	client := clientOf(t, func(context.Context) (*api.Status, error) {
		t.Error("the daemon was called")
		return nil, errors.New("called")
	})
	for _, c := range []struct {
		path string
		body any
		want string
	}{
		{api.OpAddVIP.Path, map[string]any{"name": "x", "on_acquire": []string{"/bin/true"}}, `unknown field "on_acquire"`},
		{api.OpMove.Path, map[string]any{"vip": 1}, "cannot read the request"},
		{api.OpMove.Path, api.MoveRequest{VIP: strings.Repeat("x", 1<<20)}, "longer than 1048576 bytes"},
		{"/v1/newer", nil, "has no command POST /v1/newer"},
	} {
		_, err := api.Op[any, api.None]{Path: c.path}.Call(t.Context(), client, c.body)
		wantError(t, err, c.want)
	}
}

func TestDaemonGivesUpBeforeTheClient(t *testing.T) {
	deadlines := make(chan time.Time, 1)
	client := clientOf(t, func(ctx context.Context) (*api.Status, error) {
		deadline, _ := ctx.Deadline()
		deadlines <- deadline
		return nil, context.DeadlineExceeded
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	_, err := api.OpMove.Call(ctx, client, api.MoveRequest{})
	wantError(t, err, "not finished in time")
	if left := time.Until(<-deadlines); left < time.Minute || left > time.Hour-time.Second {
		t.Errorf("the daemon had %v of the client's hour", left)
	}
}

func TestCommandEndsWithItsClientOrTheDaemon(t *testing.T) {
	began, ended := make(chan bool), make(chan bool, 2)
	path := filepath.Join(t.TempDir(), "s")
	stop := listen(t, path, func(ctx context.Context) (*api.Status, error) {
		began <- true
		<-ctx.Done()
		ended <- true
		return nil, ctx.Err()
	})

	ctx, leave := context.WithCancel(t.Context())
	go func() { <-began; leave() }()
	_, err := api.OpDrain.Call(ctx, api.NewClient(path), api.DrainRequest{})
	wantError(t, err, "canceled")
	<-ended

	go func() { <-began; stop() }()
	_, err = api.OpDrain.Call(t.Context(), api.NewClient(path), api.DrainRequest{})
	wantError(t, err, "vipd is stopping")
}
