package elect

import (
	"maps"
	"time"

	"github.com/vipd-project/vipd/internal/record"
)

// etcd restarts every lease when it starts, so after a power cut a member record
// proves nothing for a ttl. Status waits for a sign of each node that it finds listed.

func (m *Machine) firstList(v *View) {
	m.firstRevision = v.Revision
	m.unseen, m.report.previous = map[record.Life]bool{}, v.Reports[m.id.Node]
	for name, member := range v.Members {
		if name != m.id.Node && !member.Foreign() {
			m.unseen[member.Life] = true
		}
	}
}

// sighted notes that a life has sent a packet, or that its record has changed.
func (m *Machine) sighted(life record.Life) {
	if m.unseen[life] {
		m.unseen = maps.Clone(m.unseen) // a State shares it
		delete(m.unseen, life)
		m.replan()
	}
}

// reviewUnseen believes in a node behind a blocked peer port once its lease must have been renewed.
func (m *Machine) reviewUnseen() {
	const expiryLag = time.Second
	for _, member := range m.view.Members {
		if m.unseen[member.Life] && m.etcd.asOf != 0 && m.etcd.asOf.Sub(m.etcd.steady) > member.TTL+expiryLag {
			m.sighted(member.Life)
		}
	}
}
