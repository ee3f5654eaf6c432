package ipvs

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	lvs "github.com/cloudflare/ipvs"

	"github.com/vipd-project/vipd/internal/config"
)

// timeouts sets the kernel's timeouts for idle connections, and puts them back.
type timeouts struct {
	log           *slog.Logger
	tcp, fin, udp timeout
	applied       config.Timeouts
}

// A timeout is what vipd has made of one of the three, in seconds.
type timeout struct{ set, before uint32 }

// next returns the value for a kernel that has have. One that someone else has changed since is not put back.
func (t timeout) next(want time.Duration, have uint32) (timeout, uint32) {
	switch seconds := uint32(want / time.Second); {
	case seconds != 0:
		return timeout{seconds, cmp.Or(t.before, have)}, seconds
	case have == t.set:
		return timeout{}, t.before
	}
	return timeout{}, have
}

func (t *timeouts) apply(k kernel, want config.Timeouts, verify bool) error {
	if k.Client == nil || want == t.applied && (!verify || want == config.Timeouts{}) {
		return nil
	}
	have, err := k.Config()
	if err != nil {
		return fmt.Errorf("reading the IPVS timeouts: %w", err)
	}
	after, values := timeouts{log: t.log, applied: want}, lvs.Config{}
	after.tcp, values.TCPTimeout = t.tcp.next(want.TCP, have.TCPTimeout)
	after.fin, values.TCPFinTimeout = t.fin.next(want.TCPFin, have.TCPFinTimeout)
	after.udp, values.UDPTimeout = t.udp.next(want.UDP, have.UDPTimeout)
	if values != have {
		if err := k.SetConfig(values); err != nil {
			return fmt.Errorf("setting the IPVS timeouts: %w", err)
		}
		t.log.Info("IPVS timeouts set", "tcp", values.TCPTimeout, "tcp_fin", values.TCPFinTimeout, "udp", values.UDPTimeout)
	}
	*t = after
	return nil
}
