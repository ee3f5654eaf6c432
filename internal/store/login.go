package store

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/vipd-project/vipd/internal/config"
)

const (
	loginTimeout = 10 * time.Second
	// Checking a password costs etcd a tenth of a second, so a wrong one is
	// offered seldom.
	loginPause = 2 * time.Second
)

// A login is the outcome of offering the password on one connection.
type login struct {
	needed  bool // there is no usable token
	token   string
	at      time.Time
	renewAt time.Time // zero: the token lasts while it is used
	refusal error
}

// authorize adds the connection's token to ctx, after logging in if need be.
func (mc *memberConn) authorize(ctx context.Context) (context.Context, *login, error) {
	current := mc.login.Load()
	if current.needed {
		if current.refusal != nil && time.Since(current.at) < loginPause {
			return nil, nil, current.refusal
		}
		var err error
		if current, err = mc.logIn(ctx); err != nil {
			return nil, nil, err
		}
	}
	if current.token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, current.token)
	}
	return ctx, current, nil
}

func (mc *memberConn) logIn(ctx context.Context) (*login, error) {
	return share(ctx, mc, "login", loginTimeout, func(ctx context.Context) (*login, error) {
		etcd := mc.router.opts.Etcd
		password, err := config.ReadSecret(etcd.PasswordFile)
		if err != nil {
			return nil, fmt.Errorf("etcd.password_file: %w", err)
		}
		// Straight on the connection, with no token: etcd 3.4 refuses even this
		// call if it carries an expired one.
		reply, err := pb.NewAuthClient(mc.rpc).Authenticate(ctx, &pb.AuthenticateRequest{Name: etcd.Username, Password: string(password)})
		next := &login{token: reply.GetToken(), at: time.Now()}
		switch {
		case err == nil:
			if life := tokenLife(next.token, next.at); life > 0 {
				next.renewAt = next.at.Add(life / 2)
			}
		case errors.Is(rpctypes.Error(err), rpctypes.ErrAuthNotEnabled):
		case errors.Is(rpctypes.Error(err), rpctypes.ErrAuthFailed):
			mc.login.Store(&login{needed: true, at: next.at, refusal: err})
			return nil, err
		default:
			return nil, err
		}
		mc.login.Store(next)
		return next, nil
	})
}

// renewLogin replaces a token ahead of its expiry, so that no call waits for that.
func (mc *memberConn) renewLogin() {
	if at := mc.login.Load().renewAt; !at.IsZero() && time.Now().After(at) {
		_, _ = mc.logIn(mc.ctx) // the old token serves until the next try
	}
}

// expire discards a token that etcd refused, and reports whether there is a
// password to get another with.
func (mc *memberConn) expire(old *login) bool {
	if mc.router.opts.Etcd.Username == "" {
		return false
	}
	mc.login.CompareAndSwap(old, &login{needed: true})
	return true
}

// tokenLife returns how long a JWT has left, and zero for any other token.
func tokenLife(token string, now time.Time) time.Duration {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return 0
	}
	var claims struct {
		Expires int64 `json:"exp"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return 0
	}
	return max(time.Unix(claims.Expires, 0).Sub(now), 0)
}

// isStaleToken goes by text, because that is all that a refused watch has, and
// etcd 3.4 gives some of these no code.
func isStaleToken(message string) bool {
	return strings.Contains(message, "invalid auth token") ||
		strings.Contains(message, "revision of auth store is old") ||
		strings.Contains(message, "revision in header is old") ||
		strings.Contains(message, "user name is empty")
}

// A stream keeps the token that it was opened with, so once that expires etcd
// refuses every new watch on it. This one then fails as if etcd had gone, and
// its user opens another.
type stream struct {
	grpc.ClientStream
	ctx   context.Context
	conn  *memberConn
	login *login
}

func (s *stream) RecvMsg(m any) error {
	err := s.ClientStream.RecvMsg(m)
	if err != nil {
		if isStaleToken(err.Error()) && s.conn.expire(s.login) {
			return s.conn.unavailable("the token has expired")
		}
		if errors.Is(rpctypes.Error(err), rpctypes.ErrNoLeader) {
			return s.conn.unavailable(noQuorum) // etcd's watcher would give up on ErrNoLeader
		}
		return s.conn.translate(s.ctx, err)
	}
	if watch, ok := m.(*pb.WatchResponse); ok && watch.Created && watch.Canceled {
		watch.CancelReason = withoutRPCPrefix(watch.CancelReason)
		// etcd 3.4 says "permission denied" for an expired token too.
		doubtful := strings.Contains(watch.CancelReason, "permission denied") && time.Since(s.login.at) > time.Second/2
		if (doubtful || isStaleToken(watch.CancelReason)) && s.conn.expire(s.login) {
			return s.conn.unavailable("the token has expired")
		}
	}
	return nil
}
