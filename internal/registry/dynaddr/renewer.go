package dynaddr

import (
	"context"
	"fmt"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/backoff"
	"github.com/vipd-project/vipd/internal/sys/printable"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

const (
	publishTimeout = 2 * time.Second
	publishRetry   = time.Second
	firstRetry     = time.Second
	slowestRetry   = 30 * time.Second
)

// asker puts one question to DNS or DHCP. last is the latest answer known, and
// live says whether its lease still runs.
type asker func(ctx context.Context, last record.Binding, live bool) answer

// answer may have both a binding and an error: a refusal, or half an answer.
type answer struct {
	binding *record.Binding // nil: keep the last
	next    time.Duration   // when to ask again; zero: back off
	err     error
}

// renewer asks and publishes for one VIP, while that is this node's task.
type renewer struct {
	keeper *Keeper
	entry  *entry
	vip    *config.VIP

	unpublished *record.Binding
}

func (r *renewer) run(ctx context.Context) {
	var (
		ask      = r.keeper.ask(r.vip)
		askAt    time.Time // at once: the server may know better than the binding
		asked    answer
		retry    backoff.Delay
		failures int
	)
	for {
		if !time.Now().Before(askAt) {
			if asked = r.ask(ctx, ask); asked.next == 0 {
				asked.next = retry.Next(firstRetry, slowestRetry)
			} else {
				retry = 0
			}
			askAt = time.Now().Add(asked.next)
		}
		wait, problem := time.Until(askAt), asked.err
		if err := r.publish(ctx); err == nil {
			failures = 0
		} else if wait, failures = min(wait, publishRetry), failures+1; failures > 1 && problem == nil {
			// One failure is usually a lost race with the last holder's write.
			problem = fmt.Errorf("the answer cannot be written to etcd: %w", err)
		}
		if ctx.Err() != nil {
			return
		}
		r.report(problem)
		if !wake.Sleep(ctx, wait) {
			return
		}
	}
}

func (r *renewer) ask(ctx context.Context, ask asker) answer {
	k, e := r.keeper, r.entry
	k.mu.Lock()
	last, until := e.shared, e.until
	if r.unpublished != nil {
		last, until = e.own, e.ownUntil
	}
	k.mu.Unlock()

	got := ask(ctx, last, k.now().steady < until)
	if got.binding == nil || ctx.Err() != nil {
		return got
	}
	r.unpublished = got.binding
	k.mu.Lock()
	defer k.mu.Unlock()
	e.learn(*got.binding, k.now())
	if r.vip.DHCP != nil {
		k.wake.Send()
	}
	return got
}

// publish writes the last answer, unless etcd has it.
func (r *renewer) publish(ctx context.Context) error {
	k := r.keeper
	k.mu.Lock()
	shared := r.entry.shared
	k.mu.Unlock()
	if r.unpublished == nil || sameBinding(*r.unpublished, shared) {
		r.unpublished = nil
		return nil
	}
	binding := *r.unpublished
	binding.Revision = shared.Revision
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	if err := k.opts.Publish(ctx, r.vip.Name, binding); err != nil {
		return err
	}
	r.unpublished = nil
	if got, had := fmt.Sprint(binding.Addresses), fmt.Sprint(shared.Addresses); got != had {
		k.opts.Log.Info("addresses changed", "vip", r.vip.Name, "from", had, "to", got)
	}
	return nil
}

func (r *renewer) report(err error) {
	var problem string
	if err != nil {
		problem = printable.Line(err.Error())
	}
	k, e := r.keeper, r.entry
	k.mu.Lock()
	before := e.problem
	if e.renewer == r {
		e.problem = problem
	}
	k.mu.Unlock()
	switch {
	case before == "" && problem != "":
		k.opts.Log.Warn("address source failing", "vip", r.vip.Name, "why", problem)
	case before != "" && problem == "":
		k.opts.Log.Info("address source working again", "vip", r.vip.Name)
	}
}
