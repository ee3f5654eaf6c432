package elect

import (
	"bytes"
	"cmp"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// reportDelay gathers a burst of changes into one write, and keeps that write
// out of the way of the handover that caused them.
const reportDelay = 20 * time.Millisecond

// smallReport is the size up to which a report is always written whole.
const smallReport = 2 << 10

type reporter struct {
	want  *record.Report
	value []byte // want, encoded
	stale clock.Instant
	// Of the last write: its value and relays, and the record that it replaces.
	sent   []byte
	relays map[string]record.Relay
	over   *record.Report
	// retracted are the VIPs whose offer to linger a write has taken back. The view may show it until the last write has come back.
	retracted map[string]bool
	// previous is what this node's last life said last, if anything.
	previous *record.Report
}

// SetReport replaces what this node tells the others about itself.
func (m *Machine) SetReport(r record.Report) {
	m.report.want, m.report.value = &r, nil
	m.replan()
}

// retractions returns the VIPs whose offer the view may show wrongly.
func (m *Machine) retractions() map[string]bool {
	r := &m.report
	if seen := m.view.Reports[m.id.Node]; r.retracted != nil && seen != nil && seen != r.over && bytes.Equal(seen.Raw, r.sent) {
		r.retracted = nil
	}
	return r.retracted
}

func (r *reporter) noteWrite(over *record.Report) {
	for vip, was := range r.relays {
		if was.Term != 0 && r.want.Relays[vip].Term != was.Term {
			put(&r.retracted, vip, true)
		}
	}
	r.stale, r.sent, r.relays, r.over = 0, r.value, r.want.Relays, over
}

func (m *Machine) planReport() {
	r, own := &m.report, m.member()
	if r.want == nil || own == nil {
		return
	}
	if r.value == nil || r.want.Life != m.life {
		r.want.Life, r.want.Instance = m.life, m.id.Instance
		r.value = record.Encode(*r.want)
	}
	key, old := record.ReportPrefix+m.id.Node, m.view.Reports[m.id.Node]
	stale := m.since(&r.stale, m.retractions() != nil || old == nil || !bytes.Equal(old.Raw, r.value) || old.Amended.Count > 0 && !m.view.allAmend())
	urgent := r.want.Question != 0 || len(r.want.Answers) > 0 // a handover waits for it
	if stale == 0 || !urgent && !m.reached(stale.Add(reportDelay)) || !m.reachable() || m.busy(key) {
		return
	}
	r.noteWrite(old)
	compares, ops := m.reportWrite(old, r.value)
	m.write(key, append(compares, Compare{record.MemberPrefix + m.id.Node, own.Revision}), ops)
}

// reportWrite amends a large report until the amendments outweigh it, so that
// what is written grows with the changes, and not with the number of VIPs.
func (m *Machine) reportWrite(old *record.Report, value []byte) ([]Compare, []Op) {
	key := record.ReportPrefix + m.id.Node
	whole := []Op{{Key: key, Value: value}}
	if old == nil || len(old.Raw) <= smallReport && old.Amended.Count == 0 {
		return nil, whole
	}
	if so := old.Amended; !old.Foreign() && m.view.allAmend() {
		so.Base = cmp.Or(so.Base, old.Revision)
		next := Op{Key: so.NextKey(m.id.Node), Value: record.Encode(record.Amend(old.Raw, value))}
		if so.Size+len(next.Key)+len(next.Value) < len(value) {
			return []Compare{{key, so.Base}, {Key: next.Key}}, []Op{next}
		}
	}
	return nil, append(whole, Op{Key: record.AmendmentsOf(m.id.Node), Prefix: true})
}

// allAmend reports that every node with a session reads amendments.
func (v *View) allAmend() bool {
	for _, member := range v.Members {
		if !member.Amends {
			return false
		}
	}
	return true
}
