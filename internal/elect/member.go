package elect

import (
	"slices"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// membership is the state of this node's own member record.
type membership struct {
	revision  int64         // as last seen under this life; zero while absent
	unsettled bool          // a write against that revision may yet land
	floor     int64         // the highest floor of any grantee since forgotten
	usurped   clock.Instant // since when another host has had our name
	outstayed clock.Instant // since when it has seemed to keep its session for too long
	relisted  bool          // a new list has come since then
	revoked   clock.Instant // when our record went although etcd was working
	otherLost clock.Instant // when another's last went that was not leaving
}

// member returns this life's record, or nil.
func (m *Machine) member() *record.Member {
	if own := m.view.Members[m.id.Node]; own != nil && own.Life == m.life {
		return own
	}
	return nil
}

func (m *Machine) joined() bool { return m.member() != nil }

// observeSelf takes in a new revision of our own record. Every write to it is a
// compare-and-swap, so one that is not in this revision can never land (rule 3).
func (m *Machine) observeSelf() {
	own := m.member()
	switch {
	case own == nil && m.self.revision != 0:
		m.self.revision = 0
		if m.reachable() && m.now.Sub(m.etcd.steady) >= m.id.TTL {
			m.self.revoked = m.now
		}
	case own != nil && own.Revision != m.self.revision:
		m.self.revision, m.self.unsettled = own.Revision, false
		m.resumeGrantees(own)
	}
}

// observeOther takes in a change to another node's record, given that record as it was.
func (m *Machine) observeOther(old *record.Member, deleted bool) {
	if old == nil {
		return
	}
	if m.sighted(old.Life); deleted && !old.Leaving {
		m.self.otherLost = m.now
	}
}

// judgeRevocation has the VIPs handed over if our lease alone was ended while etcd
// worked, for then someone wants us gone. If others went with it, the fault is
// etcd's: a leader that wakes from a stall revokes every lease.
func (m *Machine) judgeRevocation() {
	at, together := m.self.revoked, m.id.TTL/readsPerTTL
	if at == 0 || !m.reached(at.Add(together)) {
		return
	}
	m.self.revoked = 0
	for _, v := range m.order {
		v.revoked = v.seatedAt <= at && m.self.otherLost < at.Add(-together)
	}
}

// clearLeaseless deletes member records that have lost their lease, as when
// etcd's keys are copied. Each would pass for a session that never ends.
func (m *Machine) clearLeaseless() {
	for name, member := range m.view.Members {
		if key := record.MemberPrefix + name; member.Lease == 0 && !member.Foreign() && !m.busy(key) {
			m.write(key, []Compare{{Key: key, Revision: member.Revision}}, []Op{{Key: key}})
		}
	}
}

// planMember keeps our member record, and the cluster's key, in etcd.
func (m *Machine) planMember() {
	key := record.MemberPrefix + m.id.Node
	old := m.view.Members[m.id.Node]
	// A record from this namespace is a dead vipd's. Another host's may be a
	// live one's, or ours from before a reboot: only its expiry tells.
	m.since(&m.self.usurped, old != nil && old.Instance != m.id.Instance)
	if m.judgeUsurper(old); m.self.usurped != 0 || m.lease == 0 {
		return
	}
	if m.view.key == nil && !m.busy(record.PeerKeyKey) {
		secret := make([]byte, 32)
		_, _ = m.rand.Read(secret) // never fails
		m.write(record.PeerKeyKey, []Compare{{Key: record.PeerKeyKey}}, []Op{{Key: record.PeerKeyKey, Value: record.Encode(record.PeerKey{Key: secret})}})
	}

	next := record.Member{
		Name: m.id.Node, Life: m.life, Instance: m.id.Instance, Address: m.wants.Address,
		Failover: m.wants.Failover, TTL: m.id.TTL, Leaving: m.leaving(), Restarting: m.pause > 0 && !m.stopping, Confirms: true, Amends: true,
	}
	if m.joined() {
		// A creation never carries withdrawals: no revision would ever cancel it.
		next.Withdrawn = m.withdrawnLives()
		if !m.self.unsettled && old.Lease == m.lease && sameMember(old, &next) {
			return
		}
	} else if m.stopping {
		return
	}
	if m.busy(key) || m.giveNotice(old, next.Withdrawn) {
		return
	}
	seen := []Compare{{Key: key}}
	if old != nil {
		seen = untouched(key, old.Stored)
	}
	for _, life := range next.Withdrawn {
		m.bar(life)
	}
	m.self.unsettled = true
	m.write(key, seen, []Op{{Key: key, Value: record.Encode(next), Lease: m.lease}})
}

// sameMember compares what can change within one life.
func sameMember(a, b *record.Member) bool {
	return a.Address == b.Address && a.Failover == b.Failover && a.Leaving == b.Leaving && a.Amends == b.Amends && a.Restarting == b.Restarting && slices.Equal(a.Withdrawn, b.Withdrawn)
}

// judgeUsurper has the records listed again before a session is believed to have outstayed:
// a read vouches only for the seats, and a stalled watch hides the end of a session.
func (m *Machine) judgeUsurper(other *record.Member) {
	first := m.self.outstayed == 0
	outstays := m.self.usurped != 0 && m.reachable() && m.etcd.asOf.Sub(max(m.self.usurped, m.etcd.steady)) > 2*max(m.id.TTL, other.TTL)
	if m.since(&m.self.outstayed, outstays) != 0 && first {
		m.self.relisted, m.out.Relist = false, true
	}
}

// Usurper returns the member that has this node's name and has kept its session
// for too long to be our own from before a reboot, or nil.
func (m *Machine) Usurper() *record.Member {
	if m.self.outstayed == 0 || !m.self.relisted {
		return nil
	}
	return m.view.Members[m.id.Node]
}
