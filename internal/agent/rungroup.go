package agent

import (
	"context"
	"sync"
)

// runGroup is a group of parts that stop together.
type runGroup struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	failed  func(error)
}

func newRunGroup(failed func(error)) *runGroup {
	ctx, cancel := context.WithCancel(context.Background())
	return &runGroup{ctx: ctx, cancel: cancel, failed: failed}
}

func (g *runGroup) start(parts ...func(context.Context) error) *runGroup {
	for _, run := range parts {
		g.running.Go(func() {
			if err := run(g.ctx); err != nil {
				g.failed(err)
			}
		})
	}
	return g
}

func (g *runGroup) stop() {
	g.cancel()
	g.running.Wait()
}
