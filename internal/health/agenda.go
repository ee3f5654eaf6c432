package health

import (
	"context"
	"sync"
	"time"
)

// A job is one polled check. Between its runs it is only a line in the agenda: a
// goroutine each would cost tens of megabytes of stack for a large farm.
type job struct {
	ctx     context.Context // it runs until this ends
	timeout time.Duration
	probe   probe
	tcp     *tcpTarget // if set, it stands in for probe
	// ended takes a run's outcome, and returns when the next is due.
	ended func(began time.Time, err error) time.Duration

	// Guarded by agenda.mu.
	due           time.Duration
	busy, hurried bool
}

// An agenda runs jobs when they are due, each once at a time. Its times count from its epoch. Jobs
// that are due at one instant share a timer, and their TCP checks a goroutine.
type agenda struct {
	epoch time.Time
	runs  sync.WaitGroup

	mu      sync.Mutex
	booked  map[time.Duration][]*job // one whose due has since changed is passed over
	stopped bool
}

func newAgenda() *agenda { return &agenda{epoch: time.Now(), booked: map[time.Duration][]*job{}} }

func (a *agenda) now() time.Duration { return time.Since(a.epoch) }

func (a *agenda) add(j *job, due time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.book(j, due)
}

// hurry runs j now, or as soon as its present run ends.
func (a *agenda) hurry(j *job) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if j.hurried = j.busy; !j.busy {
		a.book(j, a.now())
	}
}

// stop begins no more runs, and waits for those under way.
func (a *agenda) stop() {
	a.mu.Lock()
	a.stopped = true
	a.mu.Unlock()
	a.runs.Wait()
}

func (a *agenda) book(j *job, due time.Duration) {
	if a.booked[due] == nil {
		time.AfterFunc(due-a.now(), func() { a.run(a.take(due)) })
	}
	j.due, a.booked[due] = due, append(a.booked[due], j)
}

// take returns the jobs that are still due at an instant, and counts them as running.
func (a *agenda) take(due time.Duration) (jobs []*job) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, j := range a.booked[due] {
		if j.due == due && !j.busy && !a.stopped && j.ctx.Err() == nil {
			j.busy, jobs = true, append(jobs, j)
			a.runs.Add(1)
		}
	}
	delete(a.booked, due)
	return jobs
}

func (a *agenda) run(jobs []*job) {
	began := time.Now()
	apart := func(j *job, p probe) { a.end(j, began, p.within(j.ctx, j.timeout)) }
	var together []*job
	var targets []*tcpTarget
	for _, j := range jobs {
		if j.tcp != nil {
			together, targets = append(together, j), append(targets, j.tcp)
		} else {
			go apart(j, j.probe)
		}
	}
	connectAll(targets,
		func(i int, err error) { a.end(together[i], began, err) },
		func(i int, rest probe) { go apart(together[i], rest) })
}

func (a *agenda) end(j *job, began time.Time, err error) {
	defer a.runs.Done()
	next := j.ended(began, err)
	a.mu.Lock()
	defer a.mu.Unlock()
	if j.hurried {
		next = a.now()
	}
	j.busy, j.hurried = false, false
	a.book(j, next)
}
