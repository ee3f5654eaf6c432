package agent

import (
	"errors"
	"log/slog"
	"maps"
	"math"
	"net/netip"
	"reflect"
	"testing"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/netif/fence"
	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// listedFence remembers which addresses are listed, and whether each is open.
type listedFence struct {
	open map[netip.Addr]bool
	err  error

	behind bool
}

func (f *listedFence) Behind() bool { return f.behind }

func (f *listedFence) Sync(holds []fence.Hold) error {
	f.open = map[netip.Addr]bool{}
	for _, h := range holds {
		f.open[h.Addr] = h.Until > 0
	}
	return f.err
}

func TestFenceOwner(t *testing.T) {
	x, y := netip.MustParseAddr("192.0.2.100"), netip.MustParseAddr("192.0.2.101")
	hold := elect.Hold{VIP: "web", Addresses: []netip.Addr{x, y}, Until: math.MaxInt64}
	f := &listedFence{}
	g := newFenceOwner(f, slog.New(slog.DiscardHandler), &inbox{wake: wake.NewSignal()})
	type listed = map[netip.Addr]bool
	for _, step := range []struct {
		name    string
		do      func()
		want    listed
		covered bool
	}{
		{"taken", func() { _ = g.Allow([]elect.Hold{hold}) }, listed{x: true, y: true}, true},
		{"released", func() { _ = g.Allow(nil) }, listed{x: false, y: false}, false},
		{"one gone", func() { g.forget([]netip.Addr{y}) }, listed{x: false}, false},
		{"taken with a broken fence", func() { f.err = errors.New("broken"); _ = g.Allow([]elect.Hold{hold}) }, listed{x: true, y: true}, false},
		{"mended", func() { f.err = nil; _ = g.Allow([]elect.Hold{hold}) }, listed{x: true, y: true}, true},
	} {
		step.do()
		if open := len(g.state.Load().open) > 0; !maps.Equal(f.open, step.want) || open != step.covered {
			t.Errorf("%s: listed %v, open %t", step.name, f.open, open)
		}
	}
}

// Or its routes would be withdrawn until the last step.
func TestAVIPThatGrowsStaysOpenForTheAddressesThatItKeeps(t *testing.T) {
	x, y, z := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("192.0.2.3")
	f := &listedFence{}
	o := newFenceOwner(f, slog.New(slog.DiscardHandler), &inbox{wake: wake.NewSignal()})
	_ = o.Allow([]elect.Hold{{VIP: "web", Addresses: []netip.Addr{x, y}, Until: 1}})
	f.behind = true
	for _, until := range []clock.Instant{2, 3} {
		_ = o.Allow([]elect.Hold{{VIP: "web", Addresses: []netip.Addr{y, z}, Until: until}})
		want := []elect.Hold{{VIP: "web", Addresses: []netip.Addr{y}, Until: until}}
		if open := o.state.Load().open; !reflect.DeepEqual(open, want) {
			t.Errorf("fenced: %v, want %v", open, want)
		}
	}
}

func TestOnlyWhatTheKernelGuardsCountsAsFenced(t *testing.T) {
	hold := func(vip, addr string) elect.Hold {
		return elect.Hold{VIP: vip, Addresses: []netip.Addr{netip.MustParseAddr(addr)}, Until: math.MaxInt64}
	}
	f := &listedFence{}
	o := newFenceOwner(f, slog.New(slog.DiscardHandler), &inbox{wake: wake.NewSignal()})
	_ = o.Allow([]elect.Hold{hold("a", "192.0.2.1"), hold("b", "192.0.2.2")})
	next := []elect.Hold{hold("a", "192.0.2.1"), hold("b", "192.0.2.3"), hold("c", "192.0.2.4")}
	for _, f.behind = range []bool{true, true, false} {
		_ = o.Allow(next)
		want := map[bool][]elect.Hold{true: next[:1], false: next}[f.behind]
		if open := o.state.Load().open; !reflect.DeepEqual(open, want) || o.Behind() != f.behind || (o.inbox.take().due == serving) == f.behind {
			t.Errorf("behind: %t, and fenced: %v", o.Behind(), open)
		}
	}
}
