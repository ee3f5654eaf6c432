package elect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/clock"
)

const (
	// requeueDelay keeps the campaigns that a move displaced out of its way.
	requeueDelay = 50 * time.Millisecond
	// enqueuePatience allows for a thousand campaigns ahead of this one.
	enqueuePatience = 3 * time.Second

	// A node that has lost a VIP twice within flapWindow is held back for
	// firstHoldBack, and for twice as long with each further loss.
	flapWindow      = 15 * time.Minute
	firstHoldBack   = 5 * time.Second
	longestHoldBack = 5 * time.Minute
)

// candidacy is this node's standing for one VIP.
type candidacy struct {
	unfit    *diag.Reason
	heldBack *diag.Reason
	fitSince clock.Instant
	unqueued clock.Instant // since when we have lacked a campaign that we want
	// When each other node's campaign was first seen, for preempt_after.
	queued map[string]clock.Instant

	key      string // of our campaign under keyLease
	keyLease int64
}

// campaignKey returns the key that concurrency.Election writes.
func (v *vip) campaignKey(lease int64) string {
	if v.key == "" || v.keyLease != lease {
		v.key, v.keyLease = fmt.Sprintf("%s%s/%x", record.CampaignPrefix, v.name, lease), lease
	}
	return v.key
}

// Barrier returns what keeps a node from a VIP before its health is considered.
func Barrier(node string, nodes []string, drain *record.Drain, isStopping bool) *diag.Reason {
	switch {
	case isStopping:
		return stopping
	case len(nodes) > 0 && !slices.Contains(nodes, node):
		return &diag.Reason{Code: diag.NotListed, Text: "it is not in the VIP's nodes"}
	case drain != nil && drain.By != "":
		return &diag.Reason{Code: diag.Drained, Text: "it is drained by " + drain.By, Since: drain.Since}
	case drain != nil:
		return &diag.Reason{Code: diag.Drained, Text: "it is drained", Since: drain.Since}
	}
	return nil
}

var (
	notConfigured = &diag.Reason{Code: diag.NotConfigured, Text: "the VIP is not in its configuration"}
	stopping      = &diag.Reason{Code: diag.Stopping, Text: "vipd is stopping"}
)

func (m *Machine) fitness(v *vip) *diag.Reason {
	if v.want == nil {
		return notConfigured
	}
	// A BGP session ends with the process, and takes its routes with it.
	goes := m.stopping || m.pause > 0 && slices.Contains(v.want.Config.Announce, config.AnnounceBGP)
	drain := m.view.Drains[m.id.Node]
	if !m.listed && m.wants.Drained && v.refereed() {
		drain = &record.Drain{}
	}
	return cmp.Or(Barrier(m.id.Node, v.want.Config.Nodes, drain, goes), m.fault(v))
}

// fault returns why the host could not serve a VIP that it has, whatever an operator wants.
func (m *Machine) fault(v *vip) *diag.Reason { return cmp.Or(m.obstacle, v.want.Unfit) }

// onlyDrained reports that nothing but a drain keeps this node from a VIP.
func (m *Machine) onlyDrained(v *vip) bool {
	unfit := m.fitness(v)
	return unfit != nil && unfit.Code == diag.Drained && m.fault(v) == nil
}

// holdBack returns how long a node must stay fit before it campaigns. It reads
// the shared history, so that a restart does not wipe the slate.
func holdBack(node string, history []*record.Move, wall time.Time) (wait time.Duration, losses int) {
	for _, move := range history {
		if move.From == node && move.Cause.Fault() && wall.Sub(move.At) < flapWindow {
			losses++
		}
	}
	if losses < 2 {
		return 0, losses
	}
	return min(firstHoldBack<<(losses-2), longestHoldBack), losses
}

// planCampaign queues for a VIP while this node is fit, and leaves the queue when it is not.
func (m *Machine) planCampaign(v *vip, p *placement) {
	v.unfit, v.heldBack = m.fitness(v), nil
	m.since(&v.fitSince, v.unfit == nil)
	own := m.campaignOf(v, m.id.Node)
	// Better a flapping holder than none, or than a worse one. Comparing is too dear to do for every VIP in every plan.
	needed := v.seat == nil || v.seat.Vacant() || m.seated(v) || m.deserted(v.seat) ||
		!m.view.HasSession(v.seat.Holder, v.seat.Life) || v.unfit == nil && own == nil && p.compareWants(v.name, m.id.Node, v.seat.Holder) < 0
	if v.unfit == nil && !needed && own == nil {
		wait, losses := holdBack(m.id.Node, m.view.History[v.name], m.wall)
		if from := max(v.fitSince, v.seatedAt); wait > 0 && !m.reached(from.Add(wait)) {
			v.heldBack = &diag.Reason{Code: diag.HeldBack, Text: fmt.Sprintf("held back for %v after losing the VIP %d times", wait, losses)}
		}
	}

	wanted := v.unfit == nil && v.heldBack == nil
	unqueued := m.since(&v.unqueued, wanted && own == nil)
	switch {
	case !m.joined() || m.member().Lease != m.lease || m.wants.EtcdFull:
	case unqueued != 0 && (needed || m.reached(unqueued.Add(requeueDelay))):
		if key := v.campaignKey(m.lease); !m.busy(key) {
			value := record.Encode(record.Campaign{Node: m.id.Node, Life: m.life})
			m.out.Campaigns = append(m.out.Campaigns, Enqueue{m.ticket(key, enqueuePatience), v.name, value, m.lease})
		}
	case !wanted && own != nil && !m.stopping && !m.seated(v) && m.reachable() && !m.busy(own.Key):
		// A holder's key goes with its handover, and a stopping node's with its lease.
		m.write(own.Key, []Compare{{Key: own.Key, Revision: own.Revision}}, []Op{{Key: own.Key}})
	}
}

// campaignOf returns the campaign of a node's current life, or nil.
func (m *Machine) campaignOf(v *vip, node string) *record.Campaign {
	for _, c := range m.view.Campaigns[v.name] {
		if c.Node == node && m.view.standing(c) {
			return c
		}
	}
	return nil
}

// standing reports that a campaign belongs to a member's current life and session.
func (v *View) standing(c *record.Campaign) bool {
	member := v.Members[c.Node]
	return member != nil && member.Life == c.Life && member.Lease == c.Lease
}

// maxDisplaced keeps a transaction within etcd's limit. The holder's next write deletes the rest.
const maxDisplaced = 60

// displace deletes the campaigns ahead of c, so that the campaign's leader is the holder.
func (m *Machine) displace(v *vip, c *record.Campaign) (ops []Op) {
	for _, ahead := range m.view.Campaigns[v.name] {
		if c == nil || ahead == c || len(ops) == maxDisplaced {
			break
		}
		ops = append(ops, Op{Key: ahead.Key})
	}
	return ops
}
