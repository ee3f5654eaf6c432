package agent

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// work is a stage of the loop. Each sets off those after it.
type work uint8

const (
	assessing work = 1 << iota // which VIPs could this host hold?
	serving                    // make the kernel and the network match the holds
)

// A delay gathers a burst of changes, and keeps publishing out of a handover's way.
// With many VIPs it grows, to publishRest times what the last publishing took. Its
// limit grows too, or on a busy host publishing would take the time that beats need.
const (
	publishDelay, longestPublishDelay = 10 * time.Millisecond, 100 * time.Millisecond
	publishRest                       = 20
	longestDelayPerVIP                = 500 * time.Microsecond
	longestDelayOfAll                 = 500 * time.Millisecond // or the others would doubt that a new holder serves
)

// lookEvery paces the loop's looking at what changes without telling it: the parts'
// warnings and, while etcd is away, who is still heard.
const lookEvery = time.Second

// inbox is how other goroutines reach the loop, without ever waiting for it.
type inbox struct {
	wake wake.Signal

	mu sync.Mutex
	mail
}

type mail struct {
	due     work
	updates []record.Update
	holds   *[]elect.Hold // nil unless they are news
	changes []elect.Change
	stop    bool
}

func (i *inbox) post(write func(*mail)) {
	i.mu.Lock()
	write(&i.mail)
	i.mu.Unlock()
	i.wake.Send()
}

func (i *inbox) take() (m mail) {
	i.mu.Lock()
	defer i.mu.Unlock()
	m, i.mail = i.mail, mail{}
	return m
}

func (i *inbox) hasHolds() bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.holds != nil
}

// ask returns a function that has the loop do some work.
func (i *inbox) ask(w work) func() {
	return func() { i.post(func(m *mail) { m.due |= w }) }
}

func (a *Agent) loop(ctx context.Context) error {
	var publish <-chan time.Time
	delay := publishDelay
	due, look := time.NewTimer(0), time.NewTicker(lookEvery)
	for {
		select {
		case <-ctx.Done():
			return nil
		case call := <-a.calls:
			if call(); a.halted {
				return nil
			}
			continue
		case <-publish:
			began := time.Now()
			a.publish()
			longest := max(longestPublishDelay, min(time.Duration(len(a.host.Config.VIPs))*longestDelayPerVIP, longestDelayOfAll))
			publish, delay = nil, min(max(publishDelay, publishRest*time.Since(began)), longest)
		case <-look.C:
			if !a.store.Reachable() || !slices.Equal(a.shared, a.sharedWarnings()) {
				a.inbox.wake.Send()
			}
			continue
		case <-due.C:
			a.inbox.ask(assessing)()
			continue
		case <-a.inbox.wake:
			if a.turn(0); publish == nil {
				publish = time.After(delay)
			}
		}
		if at := a.plan.Due(); at.IsZero() {
			due.Stop()
		} else {
			due.Reset(time.Until(at))
		}
	}
}

// turn takes the mail, and runs the stages that it or the caller asks for.
func (a *Agent) turn(due work) {
	m := a.inbox.take()
	if due |= m.due; m.stop {
		a.plan.Stop()
	}
	for _, u := range m.updates {
		if vips, servers := a.registry.Apply(u), a.servers.Apply(u); vips || servers {
			due |= assessing
		}
	}
	if m.holds != nil {
		a.holds, due = *m.holds, due|serving
	}
	if due&assessing != 0 {
		a.assess()
	}
	if due != 0 {
		a.serve(m.changes)
	}
}

// call runs f on the loop and waits for it. One that changes anything must wake the loop too.
func (a *Agent) call(ctx context.Context, f func()) error {
	done := make(chan struct{})
	select {
	case a.calls <- func() { f(); close(done) }:
		<-done
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the agent's loop is stuck: %w", ctx.Err())
	}
}
