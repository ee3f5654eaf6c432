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
	// retracted are the VIPs whose offer to linger is taken back by a write that may yet land on the record at revision over.
	retracted map[string]bool
	over      int64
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
	if seen := m.view.Reports[m.id.Node]; seen == nil || seen.Revision != m.report.over {
		m.report.retracted = nil
	}
	return m.report.retracted
}

func (r *reporter) noteWrite(old *record.Report) {
	if r.stale = 0; old == nil {
		return
	}
	r.over = old.Revision
	for vip, was := range old.Relays {
		if was.Term != 0 && r.want.Relays[vip].Term != was.Term {
			put(&r.retracted, vip, true)
		}
	}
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
	m.write(key, append(compares, Compare{Key: record.MemberPrefix + m.id.Node, Revision: own.Revision}), ops)
}

// reportWrite replaces the report as we have seen it: an older write that landed late could hide that we linger.
// It amends a large one until the amendments outweigh it, so that what is written grows with the
// changes, and not with the number of VIPs.
func (m *Machine) reportWrite(old *record.Report, value []byte) ([]Compare, []Op) {
	key := record.ReportPrefix + m.id.Node
	whole := []Op{{Key: key, Value: value}}
	if old == nil {
		return []Compare{{Key: key}}, whole
	}
	so := old.Amended
	so.Base = cmp.Or(so.Base, old.Revision)
	next := Op{Key: so.NextKey(m.id.Node)}
	seen := []Compare{{Key: key, Revision: so.Base}, {Key: next.Key}}
	if len(old.Raw) <= smallReport && so.Count == 0 {
		return seen, whole
	}
	if !old.Foreign() && m.view.allAmend() {
		next.Value = record.Encode(record.Amend(old.Raw, value))
		if so.Size+len(next.Key)+len(next.Value) < len(value) {
			return seen, []Op{next}
		}
	}
	return seen, append(whole, Op{Key: record.AmendmentsOf(m.id.Node), Prefix: true})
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
