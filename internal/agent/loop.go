package agent

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// work is a stage of the loop. Each sets off those after it.
type work uint8

const (
	assessing  work = 1 << iota // which VIPs could this host hold?
	replumbing                  // make the kernel and the network match the holds
	publishing                  // tell status, the other nodes, templates and systemd
)

// publishDelay gathers a burst of changes, and keeps publishing out of a handover's way.
const publishDelay = 10 * time.Millisecond

// inbox is how other goroutines reach the loop, without ever waiting for it.
type inbox struct {
	wake wake.Signal

	mu sync.Mutex
	mail
}

type mail struct {
	due     work
	updates []record.Update
	held    bool // holds and changes are news
	holds   []elect.Hold
	changes []elect.Change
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

// ask returns a function that has the loop do some work.
func (i *inbox) ask(w work) func() {
	return func() { i.post(func(m *mail) { m.due |= w }) }
}

// timers bring the loop back for work that time alone makes due.
type timers struct {
	publish    *time.Timer
	publishing bool
	review     *time.Timer
	reviewAt   time.Time
}

// pending reports whether t is still ahead, and if so has the loop look again then.
func (a *Agent) pending(t time.Time) bool {
	left := time.Until(t)
	if left > 0 && (a.timers.reviewAt.IsZero() || t.Before(a.timers.reviewAt)) {
		a.timers.reviewAt = t
		a.timers.review.Reset(left)
	}
	return left > 0
}

func (a *Agent) loop(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-a.inbox.wake:
			a.turn(0)
		case call := <-a.calls:
			call()
		case <-a.timers.review.C:
			a.timers.reviewAt = time.Time{}
			a.turn(assessing)
		case <-a.timers.publish.C:
			a.timers.publishing = false
			a.publish()
		}
	}
}

func (a *Agent) turn(due work) {
	m := a.inbox.take()
	due |= m.due
	for _, u := range m.updates {
		if a.registry.Apply(u) {
			due |= assessing
		}
		if a.balancing.servers.Apply(u) {
			due |= assessing
		}
	}
	if due&assessing != 0 {
		a.assess()
	}
	if m.held {
		a.holds = m.holds
		a.noteChanges(m.changes)
	}
	if m.held || due&(assessing|replumbing) != 0 {
		a.serve()
	}
	if !a.timers.publishing {
		a.timers.publishing = true
		a.timers.publish.Reset(publishDelay)
	}
}

// call runs f on the loop and waits for it.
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
