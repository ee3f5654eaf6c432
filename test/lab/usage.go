package lab

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Usage is what the running processes of a host have used.
type Usage struct {
	CPU       time.Duration
	Resident  int // bytes, now
	Anonymous int // the part of Resident that is not a file's pages
	UDPSent   int // IPv4 datagrams since the host booted
}

// Usage returns the sum over the host's processes.
func (h *Host) Usage() (u Usage) {
	h.lab.t.Helper()
	for _, pid := range processesIn(h.namespace()) {
		// The process's CPU clock, as clock_getcpuclockid(3) names it. Unlike
		// /proc's figures it is not rounded to ticks.
		var cpu unix.Timespec
		err := unix.ClockGettime(int32(^pid<<3|2), &cpu)
		statm, readErr := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
		if err != nil || readErr != nil {
			continue // it has ended
		}
		var size, resident, shared int
		_, err = fmt.Sscan(string(statm), &size, &resident, &shared)
		h.lab.must(err, "read statm")
		u.CPU += time.Duration(cpu.Nano())
		u.Resident += resident * os.Getpagesize()
		u.Anonymous += (resident - shared) * os.Getpagesize()
	}
	h.Must(func() error {
		snmp, err := os.ReadFile("/proc/thread-self/net/snmp")
		if err != nil {
			return err
		}
		values := string(snmp[strings.LastIndex(string(snmp), "Udp: "):])
		var other int
		_, err = fmt.Sscanf(values, "Udp: %d %d %d %d", &other, &other, &other, &u.UDPSent)
		return err
	})
	return u
}
