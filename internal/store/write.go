package store

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/vipd-project/vipd/internal/sys/wake"
)

const (
	// doubtAfter is how long a write may take before its fate is looked into.
	doubtAfter = 50 * time.Millisecond
	// maxLag is how far a member may fall behind another before a write that
	// waits on it is given up.
	maxLag = 150 * time.Millisecond
)

// write sends a request once. A dead member says nothing, and a live one waits
// 5 s for a proposal that it passed to a dead leader, so a slow write is looked
// into and given up as soon as either shows.
func (r *router) write(ctx context.Context, method string, request, reply any) error {
	mc, err := r.pick(ctx)
	if err != nil {
		return err
	}
	term := mc.state().term
	sending, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	doubt := time.AfterFunc(doubtAfter, func() { giveUp(r.awaitLoss(sending, mc, term)) })
	defer doubt.Stop()

	err = mc.Invoke(sending, method, request, reply)
	if err != nil && ctx.Err() == nil && sending.Err() != nil {
		return context.Cause(sending)
	}
	if errors.Is(rpctypes.Error(err), rpctypes.ErrNoSpace) {
		r.noteFull()
	}
	r.notePermission(request, err)
	return err
}

// awaitLoss returns once a write sent on mc during term is probably lost.
func (r *router) awaitLoss(ctx context.Context, mc *memberConn, term uint64) error {
	for {
		behind, _ := share(ctx, mc, "doubt", r.opts.Etcd.TTL, func(ctx context.Context) (bool, error) {
			return r.fallenBehind(ctx, mc), nil
		})
		if behind {
			return mc.unavailable("no answer to a write, which may yet happen")
		}
		elected := mc.state().term > term
		// After an election, the pause lets a write that survived it finish.
		if !wake.Sleep(ctx, doubtAfter) {
			return ended(ctx)
		}
		if elected {
			return mc.unavailable("the leader changed during a write, which may yet happen")
		}
	}
}

// fallenBehind waits until etcd answers, and reports whether mc then does not.
func (r *router) fallenBehind(ctx context.Context, mc *memberConn) bool {
	_, first, err := hedge(ctx, r, probe)
	if err != nil || first == mc {
		return false
	}
	r.prefer(first)
	ctx, cancel := context.WithTimeout(ctx, maxLag)
	defer cancel()
	_, err = probe(ctx, mc)
	return err != nil
}
