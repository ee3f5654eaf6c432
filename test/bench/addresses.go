package main

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/test/lab"
)

func init() {
	const about = "1,000 addresses in one VIP, until the client has heard every one announced"
	register(scenario{name: "addresses-sigterm", about: about, run: func(t lab.TB) {
		lan, theirs := moveAddresses(t, terminate, 0.7)
		bare := bareMoves(t, lan, manyAddresses(1000))
		row("the kernel alone, with nothing announced", bare)
		row("  ratio to keepalived", fmt.Sprintf("%.2f", ms(bare.median())/ms(theirs.median())))
	}})
	register(scenario{name: "addresses-power", about: about, run: func(t lab.TB) { moveAddresses(t, powerLoss, 1) }})
	register(scenario{name: "addresses-10000", about: "the same with 10,000, nearly all IPv6, once each", long: true, run: moveTenThousand})
}

// repeating is how long each program repeats its announcements after a move, which would slow the other.
const repeating = 5 * time.Second

func moveAddresses(t lab.TB, strike fault, bar float64) (lan *lab.Segment, theirs samples) {
	addresses := manyAddresses(1000)
	v := newVipd(t, 300*time.Millisecond, addresses...)
	// Both use the same addresses, so each has a segment and a client of its own.
	other := v.Segment(lab.NetA)
	k := newKeepalived(t, other, 100*time.Millisecond, addresses...)
	clients := map[contender]*lab.Host{v: v.Client, k: other.Host("client2", 250)}

	_, theirs = duel(v, k, func(c contender, pause func()) (took time.Duration) {
		watchFault(clients[c], c, func(h *lab.Host, daemon *lab.Process) {
			took = untilAnnounced(t, clients[c], h, addresses, func() { strike(h, daemon) })
		}, func() { time.Sleep(repeating); pause() }).Stop()
		return took
	}, bar)
	lab.PowerOff(append(v.hosts(), k.hosts()...)...)
	return v.LAN, theirs
}

func moveTenThousand(t lab.TB) {
	addresses := manyAddresses(10_000)
	v := newVipd(t, 300*time.Millisecond, addresses...)
	move := func(loops int) (took time.Duration) {
		holder, _ := v.settle()
		time.Sleep(repeating)
		busy := v.Host(fmt.Sprint("busy", loops))
		keepBusy(busy, loops)
		took = untilAnnounced(t, v.Client, holder, addresses, holder.PowerOff)
		busy.PowerOff()
		releases := 0
		for _, n := range v.Nodes {
			releases += strings.Count(n.Daemon.Output(), "msg=released")
		}
		row(fmt.Sprintf("%v, %d busy loops", v, loops), took.Round(time.Millisecond))
		atMost("  releases, as when beats wait", "%.0f", float64(releases), 0)
		return took
	}
	ours := move(0)
	move(runtime.NumCPU())
	lab.PowerOff(v.hosts()...)

	// keepalived sends no adverts while it adds addresses, so a backup that ran by then would become a master too.
	k := newKeepalived(t, v.LAN, 100*time.Millisecond, addresses...)
	master := k.members[0]
	master.StartKeepalived()
	lab.Eventually(t, "keepalived to hold", func() error {
		if time.Sleep(time.Second); !master.HasAddress(addresses[len(addresses)-1]) {
			return errors.New("it lacks the last address")
		}
		return nil
	})
	time.Sleep(3 * repeating)
	k.members[1].StartKeepalived().WaitOutput("Entering BACKUP STATE")
	time.Sleep(calm)
	theirs := untilAnnounced(t, v.Client, master, addresses, master.PowerOff)
	row(k.String(), theirs.Round(time.Millisecond))
	atMost("ratio", "%.2f", ms(ours)/ms(theirs), 1)
	lab.PowerOff(k.hosts()...)

	floor := func(label string, number int, lifetime time.Duration) {
		time.Sleep(repeating) // the kernel is still removing the last host's
		bare := v.LAN.Host(fmt.Sprint("bare", number), number)
		defer bare.PowerOff()
		bare.Must(func() error {
			took, err := changeAddresses(bare.Eth0().Name, unix.RTM_NEWADDR, addresses, lifetime)
			row(label, took.Round(time.Millisecond))
			return err
		})
	}
	floor("the kernel alone, from one thread", 31, 0)
	floor("  with lifetimes, as vipd's have", 32, time.Hour)
}
