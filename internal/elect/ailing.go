package elect

import (
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// unwritten is a seat or member record that we have tried to write, and that the watch has not shown
// to change since. The watch must have the last word: on slow disks many writes are given up and land all the same.
type unwritten struct {
	sent                  clock.Instant // the first attempt
	failingFrom, failedAt clock.Instant // attempts have failed from then, until then
}

// vital reports a key that a node must be able to write if it is to pass for present.
func vital(key string) bool {
	return strings.HasPrefix(key, record.SeatPrefix) || strings.HasPrefix(key, record.MemberPrefix)
}

func (m *Machine) noteWrite(key string, ops []Op) {
	if vital(key) && m.unwritten[key] == nil && slices.ContainsFunc(ops, func(op Op) bool { return op.Key == key }) {
		m.unwritten[key] = &unwritten{sent: m.now}
	}
}

func (m *Machine) noteOutcome(now clock.Instant, t Ticket, outcome Outcome) {
	switch u := m.unwritten[t.subject]; {
	case !vital(t.subject):
	case outcome != Unknown || m.wants.EtcdFull:
		clear(m.unwritten)
	case u == nil || t.sent < u.sent:
	case u.failedAt == 0 || now.Sub(u.failedAt) > m.id.TTL:
		u.failingFrom, u.failedAt = now, now
	default:
		u.failedAt = now
	}
}

// ailing reports that this node has been unable to read etcd for a ttl, or to write one record for half of one.
func (m *Machine) ailing() bool {
	for _, u := range m.unwritten {
		if m.now.Sub(u.failedAt) < m.id.TTL && u.failedAt.Sub(u.failingFrom) > m.id.TTL/2 && !m.wants.EtcdFull {
			return true
		}
	}
	return m.now.Sub(max(m.etcd.asOf, m.born)) > m.id.TTL
}
