package logging

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
)

// queue holds whole lines between the logger and a writer that may block.
type queue struct {
	dropped atomic.Uint64
	done    chan struct{} // closed when drain has returned

	mu     sync.Mutex
	filled sync.Cond
	lines  [][]byte
	room   int // in bytes; a line gives its room back once it is written
	closed bool
}

func newQueue(size int) *queue {
	q := &queue{room: size, done: make(chan struct{})}
	q.filled.L = &q.mu
	return q
}

// Write queues one line, or drops it. slog's handlers write a line at a time.
func (q *queue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed || len(line) > q.room {
		q.dropped.Add(1)
		return len(line), nil
	}
	q.room -= len(line)
	q.lines = append(q.lines, bytes.Clone(line))
	q.filled.Signal()
	return len(line), nil
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.filled.Signal()
}

// take waits for lines. It returns none once the queue is closed and empty.
func (q *queue) take() [][]byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.lines) == 0 && !q.closed {
		q.filled.Wait()
	}
	lines := q.lines
	q.lines = nil
	return lines
}

// drain writes lines to out until the queue is closed, and calls report with
// the number lost since it last succeeded.
func (q *queue) drain(out io.Writer, report func(lost uint64) error) {
	defer close(q.done)
	var reported uint64
	for {
		lines := q.take()
		for _, line := range lines {
			if _, err := out.Write(line); err != nil {
				q.dropped.Add(1)
			}
			q.mu.Lock()
			q.room += len(line)
			q.mu.Unlock()
		}
		if dropped := q.dropped.Load(); dropped > reported && report(dropped-reported) == nil {
			reported = dropped
		}
		if len(lines) == 0 {
			return
		}
	}
}
