package health

import (
	"time"

	"github.com/vipd-project/vipd/internal/diag"
)

// A check that may pass at any moment runs every eagerInterval, for at most eagerFor.
// That outlasts the 30 s for which Patroni by default waits for a dead leader.
const (
	eagerInterval = 50 * time.Millisecond
	eagerFor      = time.Minute
)

// Expect names the checks whose role no node is known to have, so that this one may be about to get it.
func (m *Monitor[K]) Expect(keys []K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	was := m.expected
	m.expected = make(map[K]time.Time, len(keys))
	for _, key := range keys {
		since, known := was[key]
		if !known {
			since = time.Now()
			m.hurry(key)
		}
		m.expected[key] = since
	}
}

// eager reports whether the check is to run again soon. expected is since when its role has been vacant.
func (s state) eager(now, expected time.Time) bool {
	return now.Sub(s.imminent) < eagerFor || s.Code == diag.OtherRole && now.Sub(expected) < eagerFor
}
