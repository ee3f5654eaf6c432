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
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
)

type answers = map[netip.Addr]net.HardwareAddr

var (
	webAt = announce.Address{Addr: netip.MustParseAddr("192.0.2.100"), Link: "eth0"}
	dbAt  = announce.Address{Addr: netip.MustParseAddr("192.0.2.101"), Link: "eth1"}
)

func expectVerdict(t *testing.T, p *Prober, address announce.Address, want diag.Code) {
	t.Helper()
	var got diag.Code
	if r, asked := p.Verdicts()[address]; !asked {
		got = diag.Probing
	} else if r != nil {
		got = r.Code
	}
	if got != want {
		t.Errorf("%v: got %q, want %q", address, got, want)
	}
}

func TestAnAddressIsAskedAboutUntilThisHostServesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var taken atomic.Bool
		var changes atomic.Int32
		p := NewProber(func(context.Context, []announce.Address) (answers, error) {
			if taken.Load() {
				return answers{webAt.Addr: {2, 0, 0, 0, 0, 1}}, nil
			}
			return nil, nil
		}, func() { changes.Add(1) })
		later := func(answered bool, want diag.Code) {
			t.Helper()
			taken.Store(answered)
			time.Sleep(3 * againAfter)
			synctest.Wait()
			expectVerdict(t, p, webAt, want)
		}
		p.Set([]announce.Address{webAt})
		expectVerdict(t, p, webAt, diag.Probing)
		go func() { _ = p.Run(t.Context()) }()
		later(false, "")
		later(true, diag.AddressInUse)
		later(false, "")
		p.SetServed([]plumbing.Address{{Prefix: netip.PrefixFrom(webAt.Addr, 32), Link: webAt.Link}})
		later(true, "")
		if n := changes.Load(); n != 3 {
			t.Errorf("told of %d changes, want 3", n)
		}
	})
}

func TestAFailureToAskCountsOnlyAgainstItsAddress(t *testing.T) {
	p, both := NewProber(nil, nil), []announce.Address{webAt, dbAt}
	p.Set(both)
	p.record(both, nil, UnaskedError{webAt.Addr: errors.New("the link is down")})
	expectVerdict(t, p, webAt, diag.AddressInUse)
	expectVerdict(t, p, dbAt, "")
	p.record(both, nil, errors.New("no socket"))
	expectVerdict(t, p, dbAt, diag.AddressInUse)
}
