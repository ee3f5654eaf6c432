package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/vipd-project/vipd/internal/config"
)

// grpcProbe calls grpc.health.v1.Health/Check.
func grpcProbe(check *config.Check, target string, roots *rootCache) probe {
	return func(ctx context.Context) error {
		host, security := cmp.Or(check.Host, target), insecure.NewCredentials()
		if check.TLS {
			settings, err := roots.settings(check, host)
			if err != nil {
				return err
			}
			settings.ServerName = "" // gRPC takes it from the authority
			security = credentials.NewTLS(settings)
		}
		// Dialling here gives a plain reason for a refusal, and keeps gRPC from
		// using a proxy or retrying.
		return converse(ctx, "tcp", target, func(conn net.Conn) error {
			unused := make(chan net.Conn, 1)
			unused <- conn
			close(unused)
			client, err := grpc.NewClient("passthrough:///server",
				grpc.WithAuthority(host),
				grpc.WithTransportCredentials(security),
				grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxBody)),
				grpc.WithMaxHeaderListSize(maxHeader),
				grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
					if conn, ok := <-unused; ok {
						return conn, nil
					}
					return nil, errors.New("the server hung up")
				}))
			if err != nil {
				return err
			}
			defer client.Close()
			reply, err := healthpb.NewHealthClient(client).Check(ctx, &healthpb.HealthCheckRequest{Service: check.Service})
			if err != nil {
				return explainGRPC(check, status.Convert(err))
			}
			if reply.GetStatus() != healthpb.HealthCheckResponse_SERVING {
				return fmt.Errorf("status %v", reply.GetStatus())
			}
			return nil
		})
	}
}

// gRPC hands over a failed connection's cause only as text, inside its own.
var grpcConnectionError = regexp.MustCompile(`^connection error: desc = "(?:transport: authentication handshake failed: |error reading server preface: )?(.*)"$`)

// explainGRPC puts a failed call in plain words.
func explainGRPC(check *config.Check, s *status.Status) error {
	cause := grpcConnectionError.ReplaceAllString(s.Message(), "$1")
	switch {
	case s.Code() == codes.Unimplemented:
		return errors.New("the server has no grpc.health.v1")
	case s.Code() == codes.NotFound:
		return fmt.Errorf("the server does not know the service %q", check.Service)
	case s.Code() != codes.Unavailable:
		return fmt.Errorf("%v: %s", s.Code(), cause)
	case strings.Contains(cause, "HTTP/1.1 header"):
		return errors.New("the server speaks HTTP/1.1, not gRPC")
	case strings.Contains(cause, "does not look like a TLS handshake"):
		return errors.New("the server does not speak TLS")
	case !check.TLS && grpcHangUp.MatchString(cause):
		return errors.New("the server hung up; does it want tls = true?")
	}
	return errors.New(cause)
}

var grpcHangUp = regexp.MustCompile(`EOF|connection reset|broken pipe|hung up`)
