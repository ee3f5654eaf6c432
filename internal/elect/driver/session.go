package driver

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

const (
	regrantAfter = 200 * time.Millisecond
	// campaignsAtOnce keeps a thousand campaigns from crowding out a takeover.
	campaignsAtOnce = 4
)

// session is the node's one lease, which its member record and campaigns hang on.
type session struct {
	*concurrency.Session
	slots chan struct{}
}

// errQueued ends a Campaign once its key is in the queue.
var errQueued = errors.New("queued")

// queueOnly makes Election.Campaign return where it would begin to wait its
// turn. That wait proves nothing (it also ends for a waiter whose lease is
// gone), costs a watch for each VIP, and can hang when cancelled. The Machine
// follows the queue from the one watch instead.
type queueOnly struct{ clientv3.KV }

func (queueOnly) Get(context.Context, string, ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return nil, errQueued
}

// keepSession has a session at all times. The store keeps a lease through an
// outage, so one ends only when etcd says that it is gone.
func (d *Driver) keepSession(ctx context.Context) {
	client := clientv3.NewCtxClient(ctx)
	client.KV, client.Lease = queueOnly{d.opts.Store.Client().KV}, d.opts.Store.Client().Lease
	for ctx.Err() == nil {
		s, err := d.openSession(ctx, client)
		if err != nil {
			wake.Sleep(ctx, regrantAfter)
			continue
		}
		d.post(func(m *elect.Machine, _ clock.Instant) {
			d.session = &session{s, make(chan struct{}, campaignsAtOnce)}
			m.Leased(int64(s.Lease()))
		})
		for gone := false; !gone; {
			select {
			case <-s.Done():
				gone = true
			case lease := <-d.lost:
				gone = lease == int64(s.Lease())
			}
		}
		s.Orphan()
		if ctx.Err() == nil {
			d.opts.Log.Warn("lost the etcd session", "why", "its lease expired or was revoked")
		}
	}
}

func (d *Driver) openSession(ctx context.Context, client *clientv3.Client) (*concurrency.Session, error) {
	ttl := d.opts.Identity.TTL
	grant, cancel := context.WithTimeout(ctx, ttl/2)
	defer cancel()
	lease, err := client.Grant(grant, int64(math.Ceil(ttl.Seconds())))
	if err != nil {
		return nil, err
	}
	return concurrency.NewSession(client, concurrency.WithLease(lease.ID), concurrency.WithContext(ctx))
}

// endSession revokes the lease, so that the others need not wait for it to lapse.
func (d *Driver) endSession() {
	if d.session == nil || !d.opts.Store.Reachable() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = d.opts.Store.Client().Revoke(ctx, d.session.Lease()) // it lapses anyway
}

func (d *Driver) campaign(queue []elect.Enqueue) {
	if len(queue) == 0 {
		return
	}
	s := d.session // the Machine campaigns only on the lease that it was last given
	d.request(func(ctx context.Context) {
		var running sync.WaitGroup
		for _, e := range queue {
			s.slots <- struct{}{}
			running.Go(func() {
				d.enqueue(ctx, s, e)
				<-s.slots
			})
		}
		running.Wait()
	})
}

func (d *Driver) enqueue(ctx context.Context, s *session, e elect.Enqueue) {
	election := concurrency.NewElection(s.Session, d.opts.Store.Prefix()+record.CampaignPrefix+e.VIP)
	if err := election.Campaign(ctx, string(e.Value)); !errors.Is(err, errQueued) {
		d.post(func(m *elect.Machine, now clock.Instant) { m.WriteDone(now, e.Ticket, elect.Unknown) })
	}
}
