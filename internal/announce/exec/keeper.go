package exec

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/sys/proc"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// keeper runs one VIP's commands, one at a time.
type keeper struct {
	log     *slog.Logger
	changed func()
	ack     wake.Value[announce.Ack]
	slots   chan struct{}
	stop    func()
	wake    wake.Signal // the VIP must be assigned afresh

	vip     wake.Value[announce.VIP]
	problem wake.Value[diag.Warning]
}

func (k *keeper) set(v announce.VIP) {
	if !sameAssignment(k.vip.Set(v), v) {
		k.wake.Send()
	}
}

func (k *keeper) run(ctx context.Context) {
	p := plan{next: assign}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.wake:
			// A hold that flaps must not cut a failing assign's back-off short.
			if p.next != assign || p.retry == 0 {
				timer.Reset(0)
			}
			p.next = assign
		case <-timer.C:
			timer.Reset(k.step(ctx, &p))
		}
	}
}

// step runs the planned command, and returns the wait before the next.
func (k *keeper) step(ctx context.Context, p *plan) time.Duration {
	select {
	case <-ctx.Done():
		return 0
	case k.slots <- struct{}{}:
		defer func() { <-k.slots }()
	}
	v := k.vip.Get()
	if !v.Open() { // the provider is beyond the fence
		return announce.ClosedRetry
	}
	c := v.Config.Exec
	spec := proc.Spec{Command: c.Assign, Env: v.Event.Env(), Timeout: c.Timeout, KillLeftovers: true}
	if p.next == verify {
		spec.Command = c.Verify
	}
	_, err := proc.Run(ctx, spec)
	if ctx.Err() != nil {
		return 0
	}
	a := unknown
	if code, exited := proc.ExitCode(err); err == nil {
		a = yes
	} else if exited && code == 1 && p.next == verify {
		a = no
	}
	k.report(v.Config.Name, p.next, a, err)
	if ack := acknowledged(k.ack.Get(), v.Term, p.next, a, err); ack != k.ack.Get() {
		k.ack.Set(ack)
		k.changed()
	}
	return p.after(a, c, rand.Float64()) //nolint:gosec // jitter
}

// report sets the VIP's problem, and logs when its kind changes.
func (k *keeper) report(name string, did step, a answer, err error) {
	var problem diag.Warning
	switch {
	case a == no:
		problem = diag.Warning{Code: diag.ProviderElsewhere, Message: fmt.Sprintf("the provider does not send %s here; assigning it again", name)}
	case a == unknown && did == assign:
		problem = diag.Warning{Code: diag.ProviderAssignFailed, Message: fmt.Sprintf("assigning %s failed: %v", name, err)}
	case a == unknown:
		problem = diag.Warning{Code: diag.ProviderUnknown, Message: fmt.Sprintf("cannot tell where the provider sends %s: %v", name, err)}
	}
	problem.VIP = name
	switch before := k.problem.Set(problem); {
	case problem.Code != "" && problem.Code != before.Code:
		k.log.Warn("provider problem", "why", problem.Message)
	case problem.Code == "" && problem != before: // the first success, or one after a problem
		k.log.Info("provider sends the address here", "by", did)
	}
}
