package embedded

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// deadPeer ends a connection whose data goes unacknowledged. A raft stream
	// that is stuck writing to a dead host would not take up its successor.
	deadPeer         = 5 * time.Second
	handshakeTimeout = 5 * time.Second
)

// listen opens a port for those who know the secret.
func (m *runner) listen(ctx context.Context, address netip.AddrPort, protocols ...string) (net.Listener, error) {
	lc := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		var set error
		err := c.Control(func(fd uintptr) {
			set = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(deadPeer.Milliseconds()))
		})
		return errors.Join(err, set, ResendSoon("", "", c))
	}}
	lc.SetMultipathTCP(false) // the default for listeners, and it lacks that option
	l, err := lc.Listen(ctx, "tcp", address.String())
	if errors.Is(err, unix.EADDRNOTAVAIL) {
		return nil, errors.New("etcd.members gives this node the address " + address.Addr().String() + ", which this host does not have")
	}
	if err != nil {
		return nil, err
	}
	cfg := m.identity.TLS()
	cfg.NextProtos = protocols
	return &listener{l, cfg, m}, nil
}

type listener struct {
	net.Listener
	tls    *tls.Config
	member *runner
}

func (l *listener) Accept() (net.Conn, error) {
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	secure := tls.Server(raw, l.tls)
	return &conn{secure, raw, sync.OnceValue(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
		defer cancel()
		err := secure.HandshakeContext(ctx)
		if from, ok := raw.RemoteAddr().(*net.TCPAddr); ok && isOtherSecret(err) {
			l.member.tell(news{Refused: from.AddrPort().Addr().Unmap()})
		}
		return err
	})}, nil
}

// conn shakes hands on first use, so that a slow caller delays no other.
type conn struct {
	net.Conn
	raw       net.Conn
	handshake func() error
}

func (c *conn) Read(p []byte) (int, error) {
	if err := c.handshake(); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c *conn) Write(p []byte) (int, error) {
	if err := c.handshake(); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// Close leaves out TLS's goodbye, which can wait 5 s for a dead host.
func (c *conn) Close() error { return c.raw.Close() }

// isOtherSecret reports that either end did not trust the other's certificate.
func isOtherSecret(err error) bool {
	var ours *tls.CertificateVerificationError
	var theirs *net.OpError
	return errors.As(err, &ours) ||
		errors.As(err, &theirs) && theirs.Op == "remote error" && strings.Contains(theirs.Err.Error(), "bad certificate")
}
