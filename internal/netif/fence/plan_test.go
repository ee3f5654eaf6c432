package fence

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/test/netiftest"
)

var testTiming = timing{shortest: 5, stall: 20, lead: 60}

// model is what a kernel that follows plans would hold.
type model struct {
	layout
	guarded, admitted map[netip.Addr]bool
	gate              clock.Instant
}

func newModel() *model {
	return &model{layout: layout{members: map[netip.Addr]*member{}}, guarded: map[netip.Addr]bool{}, admitted: map[netip.Addr]bool{}}
}

// deadline is how long addr may stay open if the kernel's clock stalls.
func (k *model) deadline(addr netip.Addr) clock.Instant {
	if k.admitted[addr] && k.gate != 0 {
		return k.gate.Add(testTiming.stall)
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
	soon := now.Add(testTiming.stall + testTiming.shortest + testTiming.lead)
	check := func(step string) {
		t.Helper()
		for addr, until := range want {
			switch d := k.deadline(addr); {
			case d > max(before[addr], until):
				t.Fatalf("after %s, %s is open until %d; it had %d and wants %d", step, addr, d, before[addr], until)
			case d <= now && before[addr] > now && until > soon:
				t.Fatalf("after %s, %s is interrupted", step, addr)
			}
		}
	}
	p := k.plan(holds, now, testTiming)
	for _, addr := range p.shut {
		k.guarded[addr], k.admitted[addr] = true, false
	}
	check("shutting")
	k.gate = p.until
	check("setting the gate")
	for _, addr := range p.admit {
		k.guarded[addr], k.admitted[addr] = true, true
	}
	for _, addr := range p.forget {
		delete(k.guarded, addr)
		delete(k.admitted, addr)
	}
	for addr, until := range want {
		switch d := k.deadline(addr); {
		case !k.guarded[addr], d > until:
			t.Fatalf("%s wants %d, and is guarded: %t, until %d", addr, until, k.guarded[addr], d)
		case until > soon && d <= now:
			t.Fatalf("%s is shut at %d, and wants %d", addr, now, until)
		case until > soon && d < until && p.again >= k.gate:
			t.Fatalf("%s wants %d, but the gate shuts at %d, before the next plan at %d", addr, until, k.gate, p.again)
		}
	}
	if len(k.guarded) != len(want) || p.again <= now {
		t.Fatalf("%d addresses are guarded, want %d; at %d the next plan is due at %d", len(k.guarded), len(want), now, p.again)
	}
	return p
}

func TestNoPlanLengthensOrInterruptsAHold(t *testing.T) {
	t.Parallel()
	addrs := netiftest.Many(6)
	for seed := range uint64(300) {
		random, k, now := rand.New(rand.NewPCG(seed, 0)), newModel(), clock.Instant(1000)
		var holds []Hold
		for range 100 {
			if random.IntN(3) > 0 {
				holds = nil
				for range random.IntN(8) {
					holds = append(holds, Hold{Addr: addrs[random.IntN(len(addrs))], Until: now.Add(time.Duration(random.IntN(12)*45 - 45))})
				}
			}
			now = min(k.follow(t, holds, now).again, now.Add(time.Duration(random.IntN(300))))
		}
	}
}

func TestRenewingOrClosingAllTouchesNoAddress(t *testing.T) {
	t.Parallel()
	k, addrs := newModel(), netiftest.Many(100)
	k.follow(t, holdAll(addrs, 500), 1)
	for _, until := range []clock.Instant{600, 400, 0, 700} {
		holds := holdAll(addrs, until)
		holds[0].Until *= 2
		if p := k.follow(t, holds, 2); len(p.shut)+len(p.admit)+len(p.forget) > 0 {
			t.Errorf("for %d: %+v", until, p)
		}
	}
}

func TestManyAddressesAreAdmittedInStepsAndShutAtOnce(t *testing.T) {
	t.Parallel()
	l, addrs := &newModel().layout, netiftest.Many(25)
	l.step = 10
	for i, want := range []int{10, 10, 5, 0} {
		until := clock.Instant(500 + 100*i)
		if p := l.plan(holdAll(addrs, until), 1, testTiming); len(p.admit) != want || l.behind != (i < 2) || p.until != until.Add(-testTiming.stall) {
			t.Errorf("plan %d admits %d, until %d, and is behind: %t", i, len(p.admit), p.until, l.behind)
		}
	}
	holds := holdAll(addrs, 0)
	holds[0].Until = 900
	if p := l.plan(holds, 1, testTiming); len(p.shut) != len(addrs)-1 || l.behind {
		t.Errorf("it shuts %d, and is behind: %t", len(p.shut), l.behind)
	}
}
