package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/sys/wake"
	"github.com/vipd-project/vipd/test/lab"
)

// statusBound is docs/operating.md's limit on how long a status may call a dark VIP served.
// A holder that is cut from etcd takes all of it: its lease, which etcd ends up to
// half a second late, then its witnesses' patience, and then their last promise.
const statusBound = 2*ttl + failover + time.Second

// saying is what a node's status said of the first VIP, when it was asked.
type saying struct {
	at     time.Time
	served bool // and not as the last that it heard before it lost etcd
	holder string
}

// askStatus keeps asking this release's nodes, until the function that it returns is called.
func (c *cluster) askStatus() (stop func() map[string][]saying) {
	ctx, cancel := context.WithCancel(context.Background())
	said := make([][]saying, len(c.Nodes))
	var wg sync.WaitGroup
	for i, n := range c.Nodes {
		if n.Programs != "" {
			continue
		}
		wg.Go(func() {
			for client := api.NewClient(n.Socket()); wake.Sleep(ctx, 200*time.Millisecond); {
				asked := time.Now()
				if s, err := api.OpStatus.Call(ctx, client, api.None{}); err == nil {
					v, _ := s.FindVIP(c.vips[0].name)
					said[i] = append(said[i], saying{asked, v.Served && (s.Etcd.Reachable || v.Holder == n.Name), v.Holder})
				}
			}
		})
	}
	return func() map[string][]saying {
		cancel()
		wg.Wait()
		byNode := map[string][]saying{}
		for i, n := range c.Nodes {
			byNode[n.Name] = said[i]
		}
		return byNode
	}
}

func (r *result) judgeStatus(said map[string][]saying, round []incident) {
	// As the manual says, a holder of the first release does not know that its port is dead.
	for _, f := range round {
		if strings.HasPrefix(f.name, deadPortFault) && r.Node(f.node).Programs != "" {
			for _, sayings := range said {
				for i, s := range sayings {
					sayings[i].served = s.served && s.holder != f.node
				}
			}
		}
	}
	for _, gap := range r.vips[0].watches[0].Gaps() {
		for node, sayings := range said {
			lie := longestLie(sayings, gap)
			if lie <= min(r.longestLie, statusBound) {
				continue
			}
			account := fmt.Sprintf("%s called %s served for %v of the outage from %s, after %v",
				node, r.vips[0].name, lie.Round(time.Millisecond), gap.Start.Format("15:04:05.000"), round)
			if lie > r.longestLie {
				r.longestLie, r.worstLie = lie, account
			}
			if lie > statusBound {
				r.findf("%s", account)
			}
		}
	}
}

// longestLie returns the longest stretch of a gap throughout which a node said "served".
func longestLie(sayings []saying, gap lab.Gap) (longest time.Duration) {
	var since time.Time
	for _, s := range sayings {
		switch {
		case !s.served || s.at.Before(gap.Start) || s.at.After(gap.End):
			since = time.Time{}
		case since.IsZero():
			since = s.at
		default:
			longest = max(longest, s.at.Sub(since))
		}
	}
	return longest
}
