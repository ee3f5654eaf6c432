package main

import (
	"flag"
	"fmt"
	"runtime"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

var saturateFor = flag.Duration("saturate", 10*time.Minute, "how long the saturation scenario lasts")

func init() {
	register(scenario{name: "saturation", about: "default settings with every core kept busy", long: true, run: saturation})
}

func saturation(t lab.TB) {
	v := newVipd(t, 0, lab.NetA.IP4(100))
	holder, _ := v.settle()
	w := v.Client.Watch(v.vips[0])
	w.WaitFor(holder.Name)

	loops := 4 * runtime.NumCPU()
	busy := v.Host("busy")
	keepBusy(busy, loops)
	time.Sleep(*saturateFor)
	share := busy.Usage().CPU.Seconds() / saturateFor.Seconds()
	busy.PowerOff()

	row("load", fmt.Sprintf("%d busy loops took %.2f of %d cores for %v", loops, share, runtime.NumCPU(), *saturateFor))
	atMost("moves", "%.0f", float64(len(w.Turns())-1), 0)
	row("longest outage", w.Outage())
}

// keepBusy starts loops that end with the host.
func keepBusy(h *lab.Host, loops int) {
	for range loops {
		h.Start("sh", "-c", "while :; do :; done")
	}
}
