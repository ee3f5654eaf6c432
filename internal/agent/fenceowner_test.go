package agent

import (
	"errors"
	"log/slog"
	"maps"
	"math"
	"net/netip"
	"testing"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/netif/fence"
)

// listedFence remembers which addresses are listed, and whether each is open.
type listedFence struct {
	open map[netip.Addr]bool
	err  error
}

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
	g := newFenceOwner(f, slog.New(slog.DiscardHandler), func() {})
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
