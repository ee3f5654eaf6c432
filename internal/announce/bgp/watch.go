package bgp

import (
	"context"
	"time"

	"github.com/vipd-project/vipd/internal/announce/bfd"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// watchBFD keeps a BFD session on the current path. It outlasts BGP's tries,
// and BGP does not wait for it: some routers start BFD only once BGP is up.
func (p *session) watchBFD(ctx context.Context) {
	n := bfd.Neighbor{Local: p.path.local, Remote: p.path.remote, Interval: p.bfd.Interval, Multiplier: p.bfd.Multiplier}
	if n.Interval == 0 || n == p.watching {
		return
	}
	p.stopBFD()
	// Only stopBFD ends it, so that AdminDown follows the withdrawals.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	p.watching, p.stopBFD = n, func() { cancel(); <-done }
	go func() {
		defer close(done)
		for pause := time.Duration(0); wake.Sleep(ctx, pause); pause = retryPause {
			err := p.speaker.bfd.Watch(ctx, n, p.bfdChanged)
			if ctx.Err() != nil {
				return
			}
			if p.status.Update(func(s *status) { s.bfdError = err.Error() }).bfdError == "" {
				p.log.Warn("BFD cannot start", "why", err)
			}
		}
	}()
}

func (p *session) bfdChanged(c bfd.Change) {
	if c.Failed {
		p.bfdFailed.Send()
	}
	before := p.status.Update(func(s *status) { s.BFD, s.bfdError = c.State.String(), "" })
	switch {
	case c.State == bfd.Up:
		p.log.Info("BFD up")
	case before.BFD == bfd.Up.String() && !c.Failed:
		p.log.Info("BFD down", "why", "the router turned it off")
	}
}
