package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/sys/proc"
)

// probe asks once, and returns nil for healthy. It returns when ctx ends.
type probe func(ctx context.Context) error

func newProbe(spec Spec, roots *rootCache) probe {
	switch check := spec.Check; check.Kind {
	case config.CheckTCP:
		return tcpProbe(spec.target())
	case config.CheckHTTP:
		return httpProbe(check, spec.target(), roots)
	case config.CheckUDP:
		return udpProbe(check, spec.target())
	case config.CheckDNS:
		return dnsProbe(check.Query, spec.target())
	case config.CheckGRPC:
		return grpcProbe(check.Service, spec.target())
	case config.CheckExec:
		return execProbe(check.Exec, spec.env())
	case config.CheckFile:
		return fileProbe(check.File, os.Stat)
	case config.CheckLink:
		return linkProbe(check.Link)
	default:
		return func(context.Context) error { return fmt.Errorf("a check of kind %q cannot be polled", check.Kind) }
	}
}

// within runs the probe with a time limit.
func (p probe) within(ctx context.Context, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := p(ctx)
	// Each library has its own words for running out of time.
	if _, wrong := errors.AsType[answerError](err); err != nil && !wrong && !time.Now().Before(deadline) {
		return fmt.Errorf("no answer in %v", timeout)
	}
	return err
}

// answerError is a failure that says more than the time-out which followed it.
type answerError string

func (w answerError) Error() string { return string(w) }

// reason puts a failure in a few words. It leaves out addresses that the
// reader knows already, and the local port, which differs each time.
func reason(err error) string {
	if err == nil {
		return ""
	}
	if local, ok := errors.AsType[commandError](err); ok {
		return local.Error()
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return proc.Line("looking up " + dns.Name + ": " + dns.Err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		if errno, ok := errors.AsType[syscall.Errno](op); ok {
			return errno.Error()
		}
	}
	return proc.Line(err.Error())
}
