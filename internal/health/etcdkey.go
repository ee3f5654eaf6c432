package health

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
)

// WatchKey follows one key in etcd until ctx ends. It calls seen with the
// key's first value and with each change, and is silent while etcd is down.
type WatchKey func(ctx context.Context, key string, seen func(value []byte, exists bool))

// followKey reports each state of an etcd_key check until ctx ends.
func followKey(ctx context.Context, watch WatchKey, check *config.Check, report func(error)) {
	if watch == nil {
		report(errors.New("etcd_key cannot be used here"))
		return
	}
	watch(ctx, check.EtcdKey, func(value []byte, exists bool) {
		// A value piped into etcdctl ends with a newline.
		switch value = bytes.TrimSpace(value); {
		case !exists:
			report(fmt.Errorf("%s does not exist", check.EtcdKey))
		case !matches(check, string(value)):
			report(fmt.Errorf("%s is %.64q, not %q", check.EtcdKey, value, check.Equals))
		default:
			report(nil)
		}
	})
}

// matches lets another program name this node as its host is named: "DB1.example.net" for db1.
func matches(check *config.Check, value string) bool {
	return value == check.Equals || check.OwnName && strings.HasPrefix(strings.ToLower(value)+".", check.Equals+".")
}
