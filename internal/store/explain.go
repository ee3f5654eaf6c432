package store

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	noQuorum      = "it has no leader: most of etcd's members are down or cut off from it"
	wrongPassword = "wrong user name or password"
	noUser        = "it wants a user: set etcd.username and etcd.password_file"
	noPermission  = "permission denied: the etcd user's role does not cover these keys"
)

// Explain returns an error from Client in a form fit for an operator. A time-out
// or a refusal gives way to its cause, and errors.Is still finds it.
func (s *Store) Explain(err error) error {
	if err == nil {
		return nil
	}
	refusal := explainRefusal(err)
	if s.Reachable() {
		if refusal != "" {
			return reworded{"etcd refused: " + refusal, err}
		}
		return err
	}
	outage := "etcd is not reachable (" + s.Status().Error + ")"
	if refusal != "" || errors.Is(err, context.DeadlineExceeded) {
		return reworded{outage, err}
	}
	return fmt.Errorf("%s: %w", outage, err)
}

// LockedOut reports whether etcd is out of reach because it turns this user away.
func (st Status) LockedOut() bool {
	return slices.ContainsFunc([]string{wrongPassword, noUser, noPermission}, func(why string) bool { return strings.Contains(st.Error, why) })
}

// explain puts an endpoint's error in plain words. The same fault gives the same
// words each time, with no port numbers or clock readings.
func (e *endpoint) explain(err error) string {
	if why := e.explainTLS(err); why != "" {
		return why
	}
	if why := explainRefusal(err); why != "" {
		return why
	}
	var dns *net.DNSError
	var file *fs.PathError
	var errno syscall.Errno
	switch {
	case errors.As(err, &dns):
		return "cannot resolve " + dns.Name
	case errors.As(err, &file):
		return err.Error()
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return "no answer"
	case status.Code(err) == codes.DeadlineExceeded:
		return "it is too slow to answer"
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, net.ErrClosed), errors.Is(err, errClosed):
		if e.tls == nil && !e.local {
			return "it closed the connection (it has stopped, or it wants https://)"
		}
		return "it closed the connection"
	case errors.As(err, &errno):
		return errno.Error()
	}
	return status.Convert(err).Message()
}

func explainRefusal(err error) string {
	switch err := rpctypes.Error(err); {
	case errors.Is(err, rpctypes.ErrNoLeader):
		return noQuorum
	case errors.Is(err, rpctypes.ErrAuthFailed):
		return wrongPassword
	case errors.Is(err, rpctypes.ErrUserEmpty):
		return noUser
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return noPermission
	case errors.Is(err, rpctypes.ErrNoSpace):
		return "its database is full; see vipctl doctor"
	}
	return ""
}

func (e *endpoint) explainTLS(err error) string {
	var (
		authority x509.UnknownAuthorityError
		invalid   x509.CertificateInvalidError
		host      x509.HostnameError
		plain     tls.RecordHeaderError
	)
	alert, alerted := tlsAlert(err)
	switch {
	case e.derived && (errors.As(err, &authority) || alerted):
		return "it has another secret: etcd.secret_file must be the same on every node"
	case errors.As(err, &authority):
		return "bad certificate: etcd's is not signed by the CA in etcd.ca_file"
	case errors.As(err, &invalid) && invalid.Reason == x509.Expired:
		return fmt.Sprintf("bad certificate: etcd's is valid only from %s to %s",
			invalid.Cert.NotBefore.Format(time.RFC3339), invalid.Cert.NotAfter.Format(time.RFC3339))
	case errors.As(err, &host):
		return "bad certificate: etcd's does not name " + host.Host
	case errors.As(err, &plain):
		return "it does not speak TLS: use http://"
	case alerted && strings.Contains(alert, "certificate"):
		return "it refused this node's certificate, etcd.cert_file (" + alert + ")"
	}
	return ""
}

// tlsAlert returns the alert with which the other end refused a handshake.
func tlsAlert(err error) (string, bool) {
	var op *net.OpError
	if errors.As(err, &op) && op.Op == "remote error" {
		return strings.TrimPrefix(op.Err.Error(), "tls: "), true
	}
	return "", false
}

func isTLSRefusal(err error) bool {
	var unverified *tls.CertificateVerificationError
	_, alerted := tlsAlert(err)
	return alerted || errors.As(err, &unverified)
}
