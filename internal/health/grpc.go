package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"google.golang.org/grpc"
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
				return fmt.Errorf("%v: %s", status.Code(err), status.Convert(err).Message())
			}
			if reply.GetStatus() != healthpb.HealthCheckResponse_SERVING {
				return fmt.Errorf("status %v", reply.GetStatus())
			}
			return nil
		})
	}
}
