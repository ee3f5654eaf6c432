package kernel_test

import (
	"errors"
	"runtime"
	"testing"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/test/netiftest"
)

func TestRequestTogetherGivesEachMessageItsVerdict(t *testing.T) {
	t.Parallel()
	conn := netiftest.In(netiftest.NewBench(t).Host, kernel.DialRoute)
	defer conn.Close()
	if err := conn.SetReadBuffer(64 << 10); err != nil { // too small for all the refusals at once
		t.Fatal(err)
	}
	const allowed, count = 900, 1000
	enough := errors.New("enough")
	var messages []netlink.Message
	want := map[int]error{}
	for i := range count {
		link := nl.NewIfInfomsg(unix.AF_INET)
		if link.Index, want[i] = kernel.LoopbackIndex, nil; i >= allowed {
			want[i] = enough
		} else if i%3 == 2 {
			link.Index, want[i] = 9999, unix.ENODEV
		}
		messages = append(messages, kernel.NewMessage(unix.RTM_SETLINK, link.Serialize()))
	}
	procs := runtime.GOMAXPROCS(0)
	for i, err := range kernel.RequestTogether(conn, messages, func(i int) error {
		if spare := runtime.GOMAXPROCS(0) - kernel.Writers; spare != procs {
			t.Errorf("the writers leave room for %d goroutines, not %d", spare, procs)
		}
		if i == allowed {
			return enough
		}
		return nil
	}) {
		if verdict, owed := want[i]; !owed || !errors.Is(err, verdict) {
			t.Errorf("message %d: got %v, want %v; owed: %v", i, err, verdict, owed)
		}
		delete(want, i)
	}
	if len(want) > 0 || runtime.GOMAXPROCS(0) != procs {
		t.Errorf("%d have no verdict, and GOMAXPROCS went from %d to %d", len(want), procs, runtime.GOMAXPROCS(0))
	}
}
