package main

import (
	"syscall"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

// fault strikes a holder and its daemon.
type fault func(*lab.Host, *lab.Process)

func powerLoss(h *lab.Host, _ *lab.Process) { h.PowerOff() }

func terminate(_ *lab.Host, daemon *lab.Process) { daemon.Stop() }

func signalAll(s syscall.Signal) fault {
	return func(h *lab.Host, _ *lab.Process) { h.SignalAll(s) }
}

// trial measures one fault. It calls pause just before striking.
type trial func(c contender, pause func()) time.Duration

// calm is how long a group is left alone between settling and a fault.
const calm = time.Second

// pauseFor returns the wait before a run's fault. The waits are spread over a
// period, so that faults fall at every phase of the beats and adverts.
func pauseFor(run int, period time.Duration) func() {
	return func() { time.Sleep(calm + period*time.Duration(run)/time.Duration(*runs)) }
}

// duel gives each contender the trial in turn, and prints the ratio of the medians.
func duel(v *vipd, k *keepalived, try trial, bar float64) (ours, theirs samples) {
	for run := range *runs {
		pause := pauseFor(run, 3*k.advert)
		ours = append(ours, try(v, pause))
		theirs = append(theirs, try(k, pause))
	}
	row(v.String(), ours)
	row(k.String(), theirs)
	atMost("ratio of the medians", "%.2f", ms(ours.median())/ms(theirs.median()), bar)
	return ours, theirs
}

// outage is the trial that returns the longest gap that the client sees.
func outage(client *lab.Host, strike fault) trial {
	return func(c contender, pause func()) time.Duration {
		w := watchFault(client, c, strike, pause)
		defer w.Stop()
		return w.Outage()
	}
}

// watchFault strikes the holder, and returns the watch once the VIP has moved.
func watchFault(client *lab.Host, c contender, strike fault, pause func()) *lab.Watch {
	var heal func()
	holder, daemon, w := watchHolder(client, c, func() { heal = lose(c, *loss); pause() })
	defer heal()
	strike(holder, daemon)
	w.WaitMove(holder.Name)
	time.Sleep(calm / 4) // a second gap counts too
	return w
}

// untilTurn returns the time from a cause until the present holder's first answer.
func untilTurn(t lab.TB, w *lab.Watch, cause time.Time) time.Duration {
	turns := w.Turns()
	took := turns[len(turns)-1].Start.Sub(cause)
	if took < 0 {
		t.Fatalf("the last turn began %v before its cause: %v", -took, turns)
	}
	return took
}

// lose loses packets among a contender's hosts and its etcd. The client's arrive, so that it measures only the failover.
func lose(c contender, percent int) (heal func()) {
	hosts := c.hosts()
	if v, ok := c.(*vipd); ok && v.Etcd != nil {
		hosts = append(hosts, v.Etcd.Hosts()...)
	}
	return lab.Lose(percent, hosts...)
}

// watchHolder returns the holder, its daemon and a clean watch, after the pause.
func watchHolder(client *lab.Host, c contender, pause func()) (*lab.Host, *lab.Process, *lab.Watch) {
	holder, daemon := c.settle()
	w := client.Watch(c.addresses()[0])
	if _, vrrp := c.(*keepalived); vrrp {
		w.AllowOverlaps()
	}
	w.WaitFor(holder.Name)
	pause()
	w.Reset()
	return holder, daemon, w
}

// oneVIP builds both contenders on one segment, with an address each.
func oneVIP(t lab.TB, failover, advert time.Duration) (*vipd, *keepalived) {
	v := newVipd(t, failover, lab.NetA.IP4(100))
	return v, newKeepalived(t, v.LAN, advert, lab.NetA.IP4(101))
}
