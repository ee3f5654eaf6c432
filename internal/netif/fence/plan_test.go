package fence

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/test/netiftest"
)

// model is what a kernel that follows plans would hold.
type model struct {
	layout
	guarded map[netip.Addr]bool
	behind  map[netip.Addr]*gate
	exists  map[*gate]bool
}

func newModel() *model {
	return &model{layout{members: map[netip.Addr]*member{}}, map[netip.Addr]bool{}, map[netip.Addr]*gate{}, map[*gate]bool{}}
}

func (k *model) deadline(addr netip.Addr) clock.Instant {
	if g := k.behind[addr]; g != nil {
		return g.until
	}
	return 0
}

// follow carries out the plan for holds, and checks each address after each step.
func (k *model) follow(t *testing.T, holds []Hold, now clock.Instant) plan {
	t.Helper()
	before, want := map[netip.Addr]clock.Instant{}, map[netip.Addr]clock.Instant{}
	for _, h := range holds {
		before[h.Addr] = k.deadline(h.Addr)
		if until, twice := want[h.Addr]; !twice || h.Until < until {
			want[h.Addr] = h.Until
		}
	}
	check := func(step string, possible bool) {
		t.Helper()
		if !possible {
			t.Fatalf("the kernel would refuse to %s", step)
		}
		for addr, until := range want {
			switch d := k.deadline(addr); {
			case d > max(before[addr], until):
				t.Fatalf("after %s, %s is open until %d; it had %d and wants %d", step, addr, d, before[addr], until)
			case d < now && min(before[addr], until) >= now:
				t.Fatalf("after %s, %s is interrupted", step, addr)
			}
		}
	}
	set := func(gates []*gate) {
		for _, g := range gates {
			g.until = g.want
			check("set a gate", k.exists[g])
		}
	}
	send := func(routes []route, mapped bool) {
		for _, r := range routes {
			was := k.behind[r.addr] != nil
			k.behind[r.addr] = r.gate
			check("route", was == mapped && k.exists[r.gate])
		}
	}

	p := k.plan(holds, now)
	for _, g := range p.close {
		g.until = 0
		check("close a gate", k.exists[g])
	}
	for _, addr := range p.guard {
		k.guarded[addr] = true
	}
	for _, addr := range p.shut {
		was := k.behind[addr] != nil
		delete(k.behind, addr)
		check("shut", was)
	}
	for _, g := range p.create {
		k.exists[g] = true
	}
	set(p.early)
	send(p.move, true)
	send(p.open, false)
	set(p.late)
	for _, addr := range p.unguard {
		check("unguard", k.guarded[addr] && k.behind[addr] == nil)
		delete(k.guarded, addr)
	}
	for _, g := range p.destroy {
		delete(k.exists, g)
	}

	for g := range maps.Values(k.behind) {
		check("destroy a gate in use", k.exists[g])
	}
	if len(k.guarded) != len(want) {
		t.Fatalf("%d addresses are guarded, want %d", len(k.guarded), len(want))
	}
	for addr, until := range want {
		if until < now {
			until = 0
		}
		if !k.guarded[addr] || k.deadline(addr) != until {
			t.Fatalf("%s ends guarded %t until %d, want until %d", addr, k.guarded[addr], k.deadline(addr), until)
		}
	}
	return p
}

func TestNoStepOfAPlanLengthensOrInterruptsAHold(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		k, addrs := newModel(), netiftest.Many(14)
		groups := make([]int, len(addrs))
		deadlines := make([]clock.Instant, 1+random.IntN(14))
		for now := clock.Instant(100); now < 250; now++ {
			for i := range deadlines {
				switch {
				case seed%2 == 0 && now%50 < 30: // in step, so that gates merge
					deadlines[i] = now + 5
				case random.IntN(2) == 0:
					deadlines[i] = now + clock.Instant(random.IntN(12)-2)
				}
			}
			var holds []Hold
			for i, addr := range addrs {
				if random.IntN(10) == 0 {
					groups[i] = random.IntN(len(deadlines)+1) - 1
				}
				if groups[i] >= 0 {
					holds = append(holds, Hold{addr, deadlines[groups[i]]})
				}
				if random.IntN(200) == 0 {
					holds = append(holds, Hold{addr, deadlines[0]})
				}
			}
			k.follow(t, holds, now)
		}
	}
}

func TestOneAddressLeavesRatherThanTheRest(t *testing.T) {
	k, holds := newModel(), holdAll(netiftest.Many(50), 20)
	k.follow(t, holds, 1)
	holds[0].Until = 10
	if p := k.follow(t, holds, 1); len(p.move) != 1 {
		t.Errorf("%d addresses moved, want 1", len(p.move))
	}
}

func TestAWholeGateClosesAndReopensWithoutMovingItsAddresses(t *testing.T) {
	k := newModel()
	k.follow(t, holdAll(netiftest.Many(50), 20), 1)
	for _, until := range []clock.Instant{0, 30} {
		if p := k.follow(t, holdAll(netiftest.Many(50), until), 1); len(p.shut)+len(p.open)+len(p.move) > 0 {
			t.Errorf("for the deadline %d: %+v", until, p)
		}
	}
}

func TestGatesMergeOnlyWhenTheyStayInStep(t *testing.T) {
	k, addrs := newModel(), netiftest.Many(40)
	for now := clock.Instant(1); now < 100; now++ {
		for _, lag := range []clock.Instant{1, 0} { // one witness's reply, then the other's
			holds := append(holdAll(addrs[:20], now+10), holdAll(addrs[20:], now+10-lag)...)
			if p := k.follow(t, holds, now); len(p.move) > 0 {
				t.Fatalf("%d addresses moved at %d", len(p.move), now)
			}
		}
	}

	holds := holdAll(addrs, 0)
	for i := range holds {
		holds[i].Until = clock.Instant(200 + i)
	}
	k.follow(t, holds, 100)
	var last plan
	for i := range clock.Instant(mergeAfter + 1) {
		last = k.follow(t, holdAll(addrs, 300+i), 100)
	}
	if len(last.early) != 1 || len(k.gates) > 1+spareGates {
		t.Errorf("one deadline still refreshes %d gates, of %d", len(last.early), len(k.gates))
	}
}
