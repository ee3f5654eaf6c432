// Demo starts three vipd nodes with embedded etcd in throwaway network namespaces,
// kills the one that holds the VIP, and prints what a client saw.
package main

import (
	"fmt"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

func main() { lab.Program(demo) }

func demo(t lab.TB) {
	vip := lab.NetA.IP4(100)
	config := fmt.Sprintf("[vip.web]\naddresses = [\"%s\"]\n", vip)
	c := lab.NewCluster(t, lab.ClusterOptions{Embedded: 3, Config: config})
	fmt.Printf("Starting lb1, lb2, lb3 and a client in throwaway network namespaces, with this file:\n\n%s", c.TOML(config))
	c.Up()
	holder := c.Settle("web")
	observer := c.Others(holder)[0]
	showStatus(observer)

	c.Pace = lab.Fine
	watch := c.Client.Watch(vip)
	watch.WaitFor(holder.Name)
	fmt.Printf("The client probes %s every %v, and %s answers.\n", vip, c.Pace.Probe, holder)
	time.Sleep(2 * time.Second) // etcd's leadership leaves the holder, as it would have long before a real fault

	fmt.Printf("\n%s$ kill -9 %d\n\n", holder, holder.Daemon.Pid())
	holder.Daemon.Kill()
	successor := watch.WaitMove(holder.Name)
	c.Settle("web")
	showStatus(observer)

	fmt.Printf("%s answers now. The client saw an outage of %v", successor, watch.Outage().Round(time.Millisecond))
	if len(watch.Overlaps()) == 0 {
		fmt.Print(", and never two holders")
	}
	fmt.Println(".")
}

func showStatus(n *lab.Node) {
	fmt.Printf("%s$ vipctl status\n%s\n", n, n.MustCtl("status"))
}
