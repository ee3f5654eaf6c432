package health

import (
	"fmt"
	"net"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

// BenchmarkTCPChecks checks a farm once a second; an iteration is that second.
// The listener is in this process and on loopback, so the figures include the
// servers' side of each connection too.
func BenchmarkTCPChecks(b *testing.B) {
	for _, servers := range []int{500, 5000} {
		b.Run(fmt.Sprint(servers), func(b *testing.B) {
			l := listen(b)
			// Deferred, a connection that sends nothing never wakes the listener.
			raw, err := l.(*net.TCPListener).SyscallConn()
			testkit.Must(b, err)
			testkit.Must(b, raw.Control(func(fd uintptr) {
				testkit.Must(b, syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_DEFER_ACCEPT, 60))
			}))
			check := &config.Check{Kind: config.CheckTCP, Interval: time.Second, Timeout: time.Second, Rise: 1, Fall: 1}
			want := map[int]Spec{}
			for i := range servers {
				want[i] = Spec{Check: check, Server: addrOf(l.Addr())}
			}
			m, changes := startMonitor[int](b, nil)
			m.Set(want)
			time.Sleep(2 * time.Second)

			before := cpuTime(b)
			for b.Loop() {
				time.Sleep(time.Second)
			}
			b.ReportMetric(100*float64(cpuTime(b)-before)/float64(b.Elapsed()), "%core")
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.Sys-memory.HeapReleased)/(1<<20), "MiB")
			if result := m.Results()[0]; !result.Passing || int(changes.Load()) != servers {
				b.Errorf("%d changes for %d servers; the first is %+v", changes.Load(), servers, result)
			}
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	testkit.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
