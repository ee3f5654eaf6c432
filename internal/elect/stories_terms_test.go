package elect_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// memory is what a simulated node knows of terms.
type memory struct {
	disk     map[string]uint64 // as the agent saves them
	seen     map[string]uint64 // in seats, by the simulation's own count
	answered map[string]uint64 // the term of its latest hold
}

func newMemory() memory { return memory{map[string]uint64{}, map[string]uint64{}, map[string]uint64{}} }

// checkTerms fails if a node begins to answer in a lower term than it has ever seen.
func (p *process) checkTerms(a elect.Actions) {
	for _, c := range a.Changes {
		if c.Held && c.Cause != record.QuorumRegained && c.Term < p.seen[c.VIP] {
			p.fail("%s answers for %s in term %d, and has seen term %d", p.name, c.VIP, c.Term, p.seen[c.VIP])
		}
	}
	for _, h := range a.Holds {
		p.answered[h.VIP] = h.Term
	}
	// A snapshot at each turn would be slow.
	if p.view.Revision == p.checked && !slices.ContainsFunc(a.Holds, func(h elect.Hold) bool { return h.Term > p.disk[h.VIP] }) {
		return
	}
	p.checked = p.view.Revision
	s := p.machine.State().Snapshot(p.view, p.clock())
	for name, seat := range s.Seats {
		p.seen[name] = max(p.seen[name], seat.Term)
	}
	for name, standing := range s.Standings {
		p.disk[name] = max(p.disk[name], standing.HighestTerm)
	}
}

// loseUnsaved forgets a term that was taken without etcd, by a process that ends before saving it. Nobody can know of it.
func (m memory) loseUnsaved() {
	for vip, term := range m.answered {
		m.answered[vip] = min(term, m.disk[vip])
	}
}

// lowTerm describes a holder that is below a term that any node has answered in, if there is one.
func (w *world) lowTerm() string {
	for _, holder := range w.nodes {
		for _, open := range holder.fence {
			for _, n := range w.nodes {
				if now, was := holder.answered[open.vip], n.answered[open.vip]; open.until > w.now && now < was {
					return fmt.Sprintf("%s stays in term %d of %s, and %s has answered in term %d", holder.name, now, open.vip, n.name, was)
				}
			}
		}
	}
	return ""
}

func (s story) term() uint64 { return s.holder().answered["web"] }

func TestTermsOutlastARestore(t *testing.T) {
	for name, remember := range map[string]func(story){
		"in memory": func(story) {},
		"on disk": func(s story) {
			for _, n := range s.nodes {
				n.powerOff()
				s.after(time.Second, n.start)
			}
		},
		"on one node, which returns late": func(s story) {
			for _, n := range s.nodes {
				n.powerOff()
			}
			for _, n := range s.nodes[1:] {
				n.memory = newMemory()
				s.after(time.Second, n.start)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			tell(t, 3, web, nil, func(s story) {
				s.etcd.save()
				for range 5 {
					s.standbys()[0].requestMove("web", s.term())
					s.run(time.Second)
				}
				last := s.term()
				remember(s)
				s.etcd.restore(false)
				s.run(recoveryBound(ttl, failover))
				s.nodes[0].start()
				if s.expect(ttl, 0, 0); s.term() <= last {
					t.Errorf("the term went from %d to %d", last, s.term())
				}
			})
		})
	}
}

func TestAFloorRaisesTheTermInPlace(t *testing.T) {
	tell(t, 1, web, nil, func(s story) {
		// A drained holder stays until it is relieved, but would not begin to answer.
		s.put(record.DrainPrefix+"lb1", record.Encode(record.Drain{}))
		s.put(record.FloorPrefix+"web", record.Encode(record.Floor{Above: 40}))
		if s.expect(ttl, 0, 0); s.holder() != nil && s.term() != 41 {
			t.Errorf("the term is %d", s.term())
		}
	})
}
