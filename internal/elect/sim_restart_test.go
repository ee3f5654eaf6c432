package elect_test

import (
	"time"

	"github.com/vipd-project/vipd/internal/elect"
)

// restartPause is short enough for a fault to outlast it.
const restartPause = 2 * time.Second

// restartInPlace is `vipctl restart`, which gives up after patience. The new program takes gap to start.
func (p *process) restartInPlace(gap, patience time.Duration) {
	if p.stopping || p.restart != nil {
		return
	}
	p.tell("%s prepares to restart in place", p.name)
	p.post(func() { p.machine.Pause(restartPause) })
	p.restart = func(c elect.Checkpoint) {
		p.tell("%s halts for %v", p.name, gap)
		// Meanwhile the host has a process that does nothing, which can be killed or stopped.
		starting := &process{node: p.node, machine: p.machine, view: p.view, started: p.started, epoch: p.epoch, pausedUntil: p.now + time.Hour, watchStalledUntil: p.now + time.Hour}
		p.process = starting
		p.after(gap, func() {
			if p.process != starting {
				return
			}
			p.tell("%s goes on", p.name)
			p.wentOn = p.now
			p.launch(func(next *process) {
				next.started, next.epoch, next.view = p.started, p.epoch, p.view.Clone()
				next.machine.Resume(p.clock(), c, p.updates)
			})
			if p.process.post(func() {}); starting.stopping {
				p.stop()
			}
		})
	}
	p.after(patience, func() {
		p.post(func() { p.restart = nil; p.machine.Pause(0) })
	})
}

func (p *process) tryHalt() {
	if c, err := p.machine.Checkpoint(p.clock()); err == nil && p.restart != nil {
		p.restart(c)
	}
}
