package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/status"
	"github.com/vipd-project/vipd/internal/store"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

const askAgain = 250 * time.Millisecond

// CanStop says whether every VIP stays served, and etcd keeps its majority, without a node and its host.
func (a *Admin) CanStop(ctx context.Context, req api.NodeRequest) (api.Stoppable, error) {
	asked := time.Now()
	c, _ := a.Look()
	node := cmp.Or(req.Node, c.Node)
	if err := knownNode(c, node); err != nil && c.Listed {
		return api.Stoppable{}, err
	}
	// A node that died a moment ago looks well until a beat has gone unanswered.
	_, err := a.await(ctx, func(c *elect.Cluster) error {
		for name, peer := range c.Peers {
			if name != node && peer.Asked && !peer.Silent && peer.SinceAnswered > c.Time.Sub(asked) {
				return fmt.Errorf("%s has yet to answer a beat", name)
			}
		}
		return nil
	})
	if err != nil {
		return api.Stoppable{}, err
	}
	reasons := a.againstStopping(ctx, node)
	return api.Stoppable{Node: node, Safe: len(reasons) == 0, Reasons: reasons}, nil
}

// drainAndWarn adds to a drain what is still against stopping the node.
func (a *Admin) drainAndWarn(ctx context.Context, req api.DrainRequest) (api.Drained, error) {
	moves, err := a.Drain(ctx, req)
	if err != nil {
		return api.Drained{}, err
	}
	return api.Drained{Moves: moves, Warnings: a.againstStopping(ctx, moves.Node)}, nil
}

func (a *Admin) againstStopping(ctx context.Context, node string) []diag.Warning {
	for until := time.Now().Add(secondThoughts); ; {
		reasons, err := a.lossesWithout(ctx, node)
		if err != nil {
			return []diag.Warning{{
				Code: diag.EtcdUnreachable, Message: "no VIP can move, and a holder may depend on " + node + " as its witness: " + err.Error(),
				Fix: "mend etcd, as vipctl status advises, and stop no vipd until then",
			}}
		}
		if len(reasons) == 0 || time.Now().After(until) || !wake.Sleep(ctx, askAgain) {
			return reasons
		}
	}
}

// lossesWithout looks once. It fails if etcd does not answer.
func (a *Admin) lossesWithout(ctx context.Context, node string) (reasons []diag.Warning, err error) {
	etcd := a.Store.Status()
	if !etcd.Reachable {
		return nil, fmt.Errorf("etcd is out of reach (%s)", etcd.Error)
	}
	c, err := a.current(ctx)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	if etcd.Mode != store.ModeAlone {
		voters, err := a.voters(ctx, c, etcd.Mode)
		if err != nil {
			return nil, err
		}
		c, _ = a.Look()
		reasons = status.MajorityWithout(c, node, voters)
	}
	for _, w := range etcd.Warnings {
		if w.Code == diag.EtcdAlarm {
			reasons = append(reasons, w)
		}
	}
	reasons = append(reasons, status.UnservedWithout(c, node)...)
	for _, s := range a.Servers.Farm.Services() {
		if left := s.UsableWithout(hostAddresses(c, node)); s.Up() && left < s.Config.MinHealthy {
			reasons = append(reasons, diag.Warning{
				Code: diag.ServiceDown, VIP: s.Config.VIP, Fix: diag.ServiceDown.Fix(),
				Message: fmt.Sprintf("without the servers on %s, service %s would have %d usable, and it needs %d", node, s.Config.Name, left, s.Config.MinHealthy),
			})
		}
	}
	return reasons, nil
}

func (a *Admin) voters(ctx context.Context, c *elect.Cluster, mode store.Mode) (voters []status.Voter, err error) {
	ctx, cancel := context.WithTimeout(ctx, etcdPatience)
	defer cancel()
	members, err := a.Store.RollCall(ctx)
	for _, m := range members {
		voter := status.Voter{Name: m.Name, Node: m.Name, Working: m.Working}
		if mode == store.ModeExternal {
			voter.Node = hostOf(c, m)
		}
		if !m.Learner {
			voters = append(voters, voter)
		}
	}
	return voters, err
}

// hostOf returns the node on whose host a member of an external etcd runs, as far as names and addresses show.
func hostOf(c *elect.Cluster, m store.Member) string {
	var host string
	if u, err := url.Parse(m.PeerURL); err == nil {
		host = strings.ToLower(u.Hostname())
	}
	addr, _ := netip.ParseAddr(host)
	for _, node := range c.NodeNames() {
		if strings.EqualFold(m.Name, node) || strings.HasPrefix(host+".", node+".") && !addr.IsValid() || slices.Contains(hostAddresses(c, node), addr) {
			return node
		}
	}
	return ""
}

// hostAddresses lists those of a node's own addresses that it has told the others.
func hostAddresses(c *elect.Cluster, node string) []netip.Addr {
	r := c.Report(node)
	if r == nil || !r.Address.IsValid() {
		return nil
	}
	return append([]netip.Addr{r.Address.Addr().Unmap()}, r.LinkAddresses...)
}
