package server

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/sys/printable"
)

// Caller names whoever sent the command that ctx belongs to, as "bob" or
// "alice (as root)". It is empty if that is not known.
func Caller(ctx context.Context) string {
	from, ok := ctx.Value(peerKey{}).(peer)
	if !ok {
		return ""
	}
	id := strconv.FormatUint(uint64(from.uid), 10)
	name := "uid " + id // as for a user who is only in LDAP
	if u, err := user.LookupId(id); err == nil {
		name = printable.Line(u.Username)
	}
	// The kernel vouches only for the uid. Root and our own user could write any
	// record anyway, so their word is taken, and nobody else's.
	claimed, _ := ctx.Value(sudoKey{}).(string)
	if person := printable.Line(claimed); person != "" && person != name && (from.uid == 0 || int(from.uid) == os.Geteuid()) {
		return person + " (as " + name + ")"
	}
	return name
}

type (
	peerKey struct{}
	sudoKey struct{}
)

// peer is the user at the other end of a connection. It travels as the remote
// address, because the limit on connections hides the socket itself.
type peer struct {
	net.Addr
	uid uint32
}

type peerConn struct {
	net.Conn
	peer peer
}

func (c peerConn) RemoteAddr() net.Addr { return c.peer }

// peerListener gives each connection of a Unix socket its peer.
type peerListener struct{ net.Listener }

func (l peerListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // a caller that stays unknown is served all the same
			if cred, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				conn = peerConn{conn, peer{conn.RemoteAddr(), cred.Uid}}
			}
		})
	}
	return conn, nil
}

func withPeer(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, peerKey{}, conn.RemoteAddr())
}

func withSudoUser(r *http.Request) context.Context {
	name, _ := url.QueryUnescape(r.Header.Get(api.SudoUserHeader))
	return context.WithValue(r.Context(), sudoKey{}, name)
}
