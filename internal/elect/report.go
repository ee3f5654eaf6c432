package elect

import (
	"bytes"
	"time"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// reportDelay gathers a burst of changes into one write, and keeps that write
// out of the way of the handover that caused them.
const reportDelay = 20 * time.Millisecond

type reporter struct {
	want  *record.Report
	value []byte // want, encoded
	stale clock.Instant
	// previous is what this node's last life said last, if anything.
	previous *record.Report
}

// SetReport replaces what this node tells the others about itself.
func (m *Machine) SetReport(r record.Report) {
	m.report.want, m.report.value = &r, nil
	m.replan()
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
	stale := m.since(&r.stale, old == nil || !bytes.Equal(old.Raw, r.value))
	urgent := r.want.Question != 0 || len(r.want.Answers) > 0 // a handover waits for it
	if stale == 0 || !urgent && !m.reached(stale.Add(reportDelay)) || !m.reachable() || m.busy(key) {
		return
	}
	r.stale = 0
	m.write(key, []Compare{{record.MemberPrefix + m.id.Node, own.Revision}}, []Op{{Key: key, Value: r.value}})
}
