package registry

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

const (
	writeTimeout = 10 * time.Second
	retryAfter   = time.Second
)

// Run draws pool addresses for the VIPs that this node may hold, and reclaims
// those that no node can, until ctx ends. Every node does the same; each step is
// one transaction, which one of them wins and none can leave half done.
func (r *Registry) Run(ctx context.Context) error {
	k := keeper{Registry: r, checked: map[string]*config.VIP{}}
	var complaint string
	for {
		next, err := k.turn(ctx)
		if err != nil {
			next = retryAfter
			if !errors.Is(err, errOutdated) && ctx.Err() == nil && err.Error() != complaint {
				complaint = err.Error()
				r.log.Warn("cannot update the pools", "why", err)
			}
		} else {
			complaint = ""
		}
		var later <-chan time.Time
		if next > 0 {
			later = time.After(next)
		}
		if !r.wake.Wait(ctx, later) {
			return nil
		}
	}
}

// keeper is Run's own state.
type keeper struct {
	*Registry
	orphanTimer orphanTimer
	// checked has the definition under which each VIP's binding was last found
	// to fit. A binding that stops fitting later was changed by a node with
	// another file, and changing it back would start a tug of war.
	checked map[string]*config.VIP
}

// turn does what is due, and returns the time until more is; zero if nothing.
func (k *keeper) turn(ctx context.Context) (time.Duration, error) {
	k.mu.Lock()
	cfg, revision := k.config(), k.view.revision
	working := k.cluster.Working && revision != 0
	due, next := k.orphanTimer.step(clock.Now(), working, k.view.orphans(cfg, k.cluster.Holdable))
	grants := k.grants(cfg, k.view)
	k.mu.Unlock()
	if !working {
		return 0, nil
	}

	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if len(grants) > 0 {
		if err := k.draw(ctx); err != nil {
			return 0, err
		}
	}
	_, err := k.reclaim(ctx, due, revision, "no live node has been able to hold it for reclaim_after")
	return next, err
}

// grants returns the next batch of addresses to draw.
func (k *keeper) grants(cfg *config.Config, v *view) []grant {
	checked := make(map[string]*config.VIP, len(k.checked))
	needy := v.poolVIPs(cfg, func(vip *config.VIP, b record.Binding) bool {
		if k.checked[vip.Name] == vip || drawnFrom(b, cfg.Pools[vip.Pool]) {
			checked[vip.Name] = vip
		}
		return b.Revision == 0 || checked[vip.Name] == nil
	})
	k.checked = checked
	grants, _ := v.allot(cfg, needy)
	return grants[:min(len(grants), batchSize)]
}

func (k *keeper) draw(ctx context.Context) error {
	var grants []grant
	err := k.transact(ctx, func(v *view, _ bool) (c change, _ error) {
		grants = k.grants(k.configWith(v), v)
		for _, g := range grants {
			k.addGrant(&c, v, g)
			if _, added := v.vips[g.vip]; added {
				// transact's own checks do not see a deletion.
				c.compares = append(c.compares, clientv3.Compare(clientv3.CreateRevision(k.key(record.VIPPrefix, g.vip)), ">", 0))
			}
		}
		return c, nil
	})
	if err != nil {
		return err
	}
	for _, g := range grants {
		k.log.Info("drew an address", "vip", g.vip, "address", g.addr, "pool", g.pool.Name)
	}
	return nil
}
