package driver

import (
	"context"
	"sync"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

// follow feeds the Machine the one list-then-watch, and starts it again when asked.
func (d *Driver) follow(ctx context.Context) {
	for ctx.Err() == nil {
		watch, cancel := context.WithCancel(ctx)
		var following sync.WaitGroup
		following.Go(func() { d.opts.Etcd.Follow(watch, d.observe) })
		select {
		case <-d.relist:
		case <-ctx.Done():
		}
		cancel()
		following.Wait()
	}
}

func (d *Driver) observe(raw record.Update) {
	u := elect.Decode(raw) // here, where it delays nothing
	d.post(func(m *elect.Machine, now clock.Instant) {
		m.Observe(now, u)
		d.mirror.observe(u)
		d.observed = append(d.observed, raw)
		d.pausing.note(raw)
	})
}

// request runs one call to etcd on a goroutine of its own, for a ttl at most.
func (d *Driver) request(call func(context.Context)) {
	ctx, cancel := context.WithTimeout(d.ctx, d.opts.Identity.TTL)
	d.requests.Go(func() {
		defer cancel()
		call(ctx)
	})
}

func (d *Driver) read(r elect.Read) {
	d.request(func(ctx context.Context) {
		if result, err := d.opts.Etcd.Read(ctx); err == nil {
			d.post(func(m *elect.Machine, now clock.Instant) { m.ReadDone(now, r, result) })
		}
	})
}

func (d *Driver) campaign(queue []elect.Enqueue) {
	if len(queue) == 0 {
		return
	}
	d.request(func(ctx context.Context) {
		var running sync.WaitGroup
		for _, e := range queue {
			d.campaigns <- struct{}{}
			running.Go(func() {
				if d.opts.Etcd.Campaign(ctx, e) != nil {
					d.post(func(m *elect.Machine, now clock.Instant) { m.WriteDone(now, e.Ticket, elect.Unknown) })
				}
				<-d.campaigns
			})
		}
		running.Wait()
	})
}

// sendWrites sends the writes that the fence allows, or says until when they wait.
// Those about different VIPs share a commit, which lets a node take over hundreds at once.
func (d *Driver) sendWrites() (until clock.Instant) {
	writes, until := d.fencing.release(clock.Now())
	for _, batch := range batches(writes) {
		d.commit(batch)
	}
	return until
}

func (d *Driver) commit(batch []elect.Write) {
	d.request(func(ctx context.Context) {
		outcomes := d.opts.Etcd.Commit(ctx, batch)
		d.post(func(m *elect.Machine, now clock.Instant) {
			for i, w := range batch {
				m.WriteDone(now, w.Ticket, outcomes[i])
			}
		})
	})
}
