package dynaddr

import (
	"context"
	"fmt"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/proc"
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

// tender asks and publishes for one VIP, while that is this node's task.
type tender struct {
	keeper *Keeper
	entry  *entry
	vip    *config.VIP

	unpublished *record.Binding
}

func (t *tender) run(ctx context.Context) {
	var (
		ask      = t.keeper.ask(t.vip)
		askAt    time.Time // at once: the server may know better than the binding
		asked    answer
		backoff  time.Duration
		failures int
	)
	for {
		if !time.Now().Before(askAt) {
			asked = t.ask(ctx, ask)
			if backoff = min(max(2*backoff, firstRetry), slowestRetry); asked.next == 0 {
				asked.next = backoff
			} else {
				backoff = 0
			}
			askAt = time.Now().Add(asked.next)
		}
		wait, problem := time.Until(askAt), asked.err
		if err := t.publish(ctx); err == nil {
			failures = 0
		} else if wait, failures = min(wait, publishRetry), failures+1; failures > 1 && problem == nil {
			// One failure is usually a lost race with the last holder's write.
			problem = fmt.Errorf("the answer cannot be written to etcd: %w", err)
		}
		if ctx.Err() != nil {
			return
		}
		t.report(problem)
		if !wake.Sleep(ctx, wait) {
			return
		}
	}
}

func (t *tender) ask(ctx context.Context, ask asker) answer {
	k, e := t.keeper, t.entry
	k.mu.Lock()
	last, until := e.shared, e.until
	if t.unpublished != nil {
		last, until = e.own, e.ownUntil
	}
	k.mu.Unlock()

	got := ask(ctx, last, k.now().steady < until)
	if got.binding == nil || ctx.Err() != nil {
		return got
	}
	t.unpublished = got.binding
	k.mu.Lock()
	defer k.mu.Unlock()
	e.learn(*got.binding, k.now())
	if t.vip.DHCP != nil {
		k.wake.Send()
	}
	return got
}

// publish writes the last answer, unless etcd has it.
func (t *tender) publish(ctx context.Context) error {
	k := t.keeper
	k.mu.Lock()
	shared := t.entry.shared
	k.mu.Unlock()
	if t.unpublished == nil || sameBinding(*t.unpublished, shared) {
		t.unpublished = nil
		return nil
	}
	binding := *t.unpublished
	binding.Revision = shared.Revision
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	if err := k.opts.Publish(ctx, t.vip.Name, binding); err != nil {
		return err
	}
	t.unpublished = nil
	if got, had := fmt.Sprint(binding.Addresses), fmt.Sprint(shared.Addresses); got != had {
		k.opts.Log.Info("addresses changed", "vip", t.vip.Name, "from", had, "to", got)
	}
	return nil
}

func (t *tender) report(err error) {
	var problem string
	if err != nil {
		problem = proc.Line(err.Error())
	}
	k, e := t.keeper, t.entry
	k.mu.Lock()
	before := e.problem
	if e.tender == t {
		e.problem = problem
	}
	k.mu.Unlock()
	switch {
	case before == "" && problem != "":
		k.opts.Log.Warn("address source failing", "vip", t.vip.Name, "why", problem)
	case before != "" && problem == "":
		k.opts.Log.Info("address source working again", "vip", t.vip.Name)
	}
}
