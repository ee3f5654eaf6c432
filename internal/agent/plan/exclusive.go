package plan

import (
	"maps"
	"slices"

	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
)

// An exclusive check, such as that for a database's primary, passes on one node at a time.
// So a holder that fails it has no successor to wait for, and stops answering even without
// etcd. And one whose check has merely fallen silent is still the best guess, until
// another node passes.

// leadership is what the cluster shows of a VIP that requires an exclusive check.
type leadership struct {
	vacant bool   // no node serves it on a check that passes
	ousted string // why a silent check would not do here; empty if it would
}

// exclusiveChecks lists those of a VIP's required checks that are exclusive.
func (s *State) exclusiveChecks(v *vip) (names []string) {
	for _, name := range v.Config.RequireChecks {
		if s.cfg.Checks[name].Exclusive() {
			names = append(names, name)
		}
	}
	return names
}

// presumes reports whether this node keeps a VIP although a check of it is silent.
func (s *State) presumes(vip string, c Check) bool {
	return c.Code == diag.CheckUnconfirmed && s.Serves(vip) && s.leaderships[vip].ousted == ""
}

// weighExclusive notes what a VIP's exclusive checks have against it, and returns those that may be about to pass.
func (s *State) weighExclusive(v *vip, h Host) (expected []string) {
	vip := v.Config.Name
	for _, name := range s.exclusiveChecks(v) {
		v.definitions = append(v.definitions, h.Definitions[name])
		if c := h.Checks[name]; s.presumes(vip, c) {
			v.unconfirmed = &diag.Warning{
				Code: diag.CheckUnconfirmed, VIP: vip, Since: c.Since,
				Message: "check " + name + " cannot tell (" + c.Reason + "), so " + vip + " stays until another node passes it",
			}
		} else if c.fails() {
			v.barred = true
		}
		if s.leaderships[vip].vacant && v.Config.Allows(s.cfg.Node) {
			expected = append(expected, name)
		}
	}
	return expected
}

// Unconfirmed returns a warning for each VIP that this node keeps on a silent check.
func (s *State) Unconfirmed() (warnings []diag.Warning) {
	for _, name := range s.unconfirmed {
		warnings = append(warnings, *s.vips[name].unconfirmed)
	}
	return warnings
}

func (s *State) reviewLeaderships(c *elect.Cluster) {
	all := map[string]leadership{}
	for name, v := range s.vips {
		if len(v.definitions) > 0 {
			all[name] = leadership{vacant: !confirmed(c, name), ousted: ousted(c, v)}
		}
	}
	s.leaderships, s.stale = all, s.stale || !maps.Equal(all, s.leaderships)
}

func confirmed(c *elect.Cluster, vip string) bool {
	return slices.ContainsFunc(c.NodeNames(), func(node string) bool {
		r := c.Report(node)
		return r != nil && c.Serves(node, vip) &&
			!slices.ContainsFunc(r.Warnings, func(w diag.Warning) bool { return w.Code == diag.CheckUnconfirmed && w.VIP == vip })
	})
}

func ousted(c *elect.Cluster, v *vip) string {
	if v.Config.KeepWithoutQuorum && !c.Reachable {
		return "etcd is out of reach" // neither a successor nor the fence would end the hold
	}
	hindrances := c.Hindrances()
	for _, node := range c.NodeNames() {
		r := c.Report(node)
		if node == c.Node || r == nil || !c.Alive(node) || hindrances.Silent(node) {
			continue
		}
		// One that passes and cannot take the VIP, being drained, say, leads all the same.
		if hindrances.Relieves(node, v.Config.Name) || slices.ContainsFunc(v.definitions, r.Passes) {
			return node + " passes it"
		}
	}
	return ""
}
