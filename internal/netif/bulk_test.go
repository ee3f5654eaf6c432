package netif

import (
	"errors"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/test/lab"
	"github.com/vipd-project/vipd/test/netiftest"
)

// These tests are not parallel, because they hold up the kernel's worker for every namespace.

func TestABulkOfAddressesTakesPacketsOnceReported(t *testing.T) {
	b := netiftest.NewBench(t)
	addrs := append(netiftest.Many(leastBulk), vip4)
	taken := addrs[leastBulk/2]
	p := netiftest.In(b.Host, func() (*plumber, error) { return openPlumber(quiet, unfenced) })
	defer p.close()
	b.Host.Run("ip", "address", "add", netiftest.Single(taken).String(), "dev", "eth0", "nodad")
	p.take(netiftest.OnEth0All(addrs))
	var counts []int
	count := func() {
		placed := 0
		for i := range p.entries { // from the end, where the worker comes last
			if e := p.entries[len(p.entries)-1-i]; e.Placed {
				if placed++; e.Prefix.Addr().Is6() && !isLocal(p.lookups, e.Prefix.Addr(), e.link.index) {
					t.Fatalf("%v is placed, and takes no packets", e.Prefix)
				}
			}
		}
		counts = append(counts, placed)
	}
	p.place(time.Now(), count)
	count()
	if counts[0] != 1 || counts[len(counts)-1] != len(addrs)-1 {
		t.Errorf("placed at each report: %v; want the IPv4 address first, and in the end all but one", counts)
	}
	if err := p.snapshot().Placements[plumbing.Address{Prefix: netiftest.Single(taken), Link: "eth0"}].Err; !errors.Is(err, unix.EEXIST) {
		t.Errorf("the address that the host had: %v", err)
	}
}

func TestABulkOfAddressesEndsWhereTheFenceCannotOutlastIt(t *testing.T) {
	b := netiftest.NewBench(t)
	const allowed = 100
	broken, asked := errors.New("no fence"), 0
	p := netiftest.In(b.Host, func() (*plumber, error) {
		return openPlumber(quiet, func(time.Duration) error {
			if asked++; asked > 1+allowed { // once for the list, and then for each address
				return broken
			}
			return nil
		})
	})
	defer p.close()
	p.leadEvery = time.Hour
	want := netiftest.OnEth0All(netiftest.Many(leastBulk))
	want[leastBulk-1].Anycast = true
	p.take(want)
	p.place(time.Now(), func() {})
	for i, e := range p.entries {
		if e.Placed != (i < allowed || e.Anycast) || errors.Is(e.Err, broken) == e.Placed {
			t.Fatalf("address %d: %+v", i, e.Placement)
		}
	}
	if added := strings.Count(b.Host.Run("ip", "-o", "-6", "address"), "/128 metric"); added != allowed+1 {
		t.Errorf("the link has %d of them, want %d and the anycast one", added, allowed)
	}
}

func TestABulkOfAddressesGoesOnInTurnOnceTheKernelHasCaughtUp(t *testing.T) {
	b := netiftest.NewBench(t)
	const lead, more = leastBulk + 10, 20
	asked := 0
	var p *plumber
	p = netiftest.In(b.Host, func() (*plumber, error) {
		return openPlumber(quiet, func(time.Duration) error {
			if asked++; asked == 1+lead { // a stall, in which the worker gets through its backlog
				e := p.entries[lead-leastBulk]
				lab.Eventually(t, "the worker", func() error {
					return netiftest.Is(isLocal(p.lookups, e.Prefix.Addr(), e.link.index), "it is behind")
				})
				p.leadEvery = 0
			}
			return nil
		})
	})
	defer p.close()
	p.leadEvery = time.Hour
	addrs := netiftest.Many(lead + more)
	p.take(netiftest.OnEth0All(addrs))
	reports := 0
	ok := p.place(time.Now(), func() {
		if reports++; !p.entries[0].Placed || p.entries[len(addrs)-1].Placed {
			t.Error("the report does not come between the two ways of adding")
		}
	})
	if added := strings.Count(b.Host.Run("ip", "-o", "-6", "address"), "/128 metric"); !ok || reports == 0 || added != len(addrs) {
		t.Errorf("success: %v, after %d reports, with %d of %d addresses", ok, reports, added, len(addrs))
	}
}
