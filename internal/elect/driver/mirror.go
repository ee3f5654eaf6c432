package driver

import (
	"sync"
	"sync/atomic"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// mirror is the readers' copy of what the Machine knows. The Machine's side
// only stores a pointer, so no reader, however slow, can delay a beat.
type mirror struct {
	newest  *step // the Machine's side's own
	current atomic.Pointer[published]

	mu    sync.Mutex // among readers
	view  elect.View
	clone elect.View // of view; readers share it
	at    *step
}

// step is one in the chain of updates that the Machine has taken.
type step struct {
	update elect.Update
	next   *step
}

type published struct {
	state elect.State
	after *step
}

func (m *mirror) observe(u elect.Update) {
	m.newest.next = &step{update: u}
	m.newest = m.newest.next
}

func (m *mirror) publish(s elect.State) { m.current.Store(&published{s, m.newest}) }

// Snapshot returns what the Machine knew at its last decision. It never waits for the Machine.
func (d *Driver) Snapshot() *elect.Snapshot {
	m := &d.mirror
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.current.Load()
	if m.at != p.after {
		for m.at != p.after {
			m.at = m.at.next
			m.view.Apply(m.at.update)
		}
		m.clone = m.view.Clone()
	}
	return p.state.Snapshot(m.clone, clock.Now())
}
