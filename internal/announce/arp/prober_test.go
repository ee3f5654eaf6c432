package arp

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
)

var (
	webAt = announce.Address{Addr: netip.MustParseAddr("192.0.2.100"), Link: "eth0"}
	dbAt  = announce.Address{Addr: netip.MustParseAddr("192.0.2.101"), Link: "eth1"}
)

func TestAVerdictFollowsTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rival atomic.Uint32
		var changes atomic.Int32
		p := NewProber(func(context.Context, []announce.Address) (map[netip.Addr]net.HardwareAddr, error) {
			if last := byte(rival.Load()); last != 0 {
				return map[netip.Addr]net.HardwareAddr{webAt.Addr: {2, 0, 0, 0, 0, last}}, nil
			}
			return nil, nil
		}, func() { changes.Add(1) })
		p.ownMAC = func(string) net.HardwareAddr { return net.HardwareAddr{2, 0, 0, 0, 0, 5} }
		if p.Set([]announce.Address{webAt}); len(p.Verdicts()) > 0 {
			t.Error("there is a verdict before any question")
		}
		go func() { _ = p.Run(t.Context()) }()
		for _, step := range []struct {
			rival    uint32
			within   time.Duration
			want     string
			outranks bool
		}{
			{0, 0, "", false}, {9, freeAgainAfter, "02:00:00:00:00:09", false}, {1, takenAgainAfter, "02:00:00:00:00:01", true},
			{0, takenAgainAfter, "", false}, {0, time.Minute, "", false},
		} {
			rival.Store(step.rival)
			time.Sleep(step.within)
			synctest.Wait()
			if v, asked := p.Verdicts()[webAt]; !asked || v.Rival != step.want || v.Outranks != step.outranks {
				t.Errorf("with rival %d: got %+v", step.rival, v)
			}
		}
		if n := changes.Load(); n != 4 {
			t.Errorf("told of %d changes, want 4", n)
		}
	})
}

func TestAFailureToAskCountsOnlyAgainstItsAddress(t *testing.T) {
	p := NewProber(nil, nil)
	p.Set([]announce.Address{webAt, dbAt})
	p.record(p.entries, nil, UnaskedError{webAt.Addr: errors.New("the link is down")})
	if v := p.Verdicts(); v[webAt].Unasked != "the link is down" || v[dbAt].Unasked != "" {
		t.Errorf("got %+v", v)
	}
	if p.record(p.entries, nil, errors.New("no socket")); p.Verdicts()[dbAt].Unasked != "no socket" {
		t.Errorf("got %+v", p.Verdicts())
	}
}
