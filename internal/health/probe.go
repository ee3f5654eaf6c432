package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/sys/printable"
)

// probe asks once, and returns nil for healthy. It returns when ctx ends.
type probe func(ctx context.Context) error

// probes makes the probe for each kind of check that is polled.
var probes = map[config.CheckKind]func(Spec, *rootCache) probe{
	config.CheckHTTP:    func(s Spec, roots *rootCache) probe { return httpProbe(s.Check, s.target(), roots) },
	config.CheckTCP:     func(s Spec, _ *rootCache) probe { return tcpProbe(s.target()) },
	config.CheckUDP:     func(s Spec, _ *rootCache) probe { return udpProbe(s.Check, s.target()) },
	config.CheckDNS:     func(s Spec, _ *rootCache) probe { return dnsProbe(s.Check.Query, s.target()) },
	config.CheckGRPC:    func(s Spec, roots *rootCache) probe { return grpcProbe(s.Check, s.target(), roots) },
	config.CheckPing:    func(s Spec, _ *rootCache) probe { return pingProbe(s.host()) },
	config.CheckProcess: func(s Spec, _ *rootCache) probe { return processProbe("/proc", s.Check.Process) },
	config.CheckExec:    func(s Spec, _ *rootCache) probe { return execProbe(s.Check.Exec, s.env()) },
	config.CheckFile:    func(s Spec, _ *rootCache) probe { return fileProbe(s.Check) },
	config.CheckLink:    func(s Spec, _ *rootCache) probe { return linkProbe(s.Check.Link) },
	config.CheckPatroni: func(s Spec, roots *rootCache) probe { return newPatroni(s, roots).probe },
}

// watchers has the same for each kind that is watched. A watcher reports every state until ctx ends.
var watchers = map[config.CheckKind]func(context.Context, WatchKey, *config.Check, func(error)){
	config.CheckEtcdKey: followKey,
}

func newProbe(spec Spec, roots *rootCache) probe { return probes[spec.Check.Kind](spec, roots) }

// within runs the probe with a time limit.
func (p probe) within(ctx context.Context, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := p(ctx)
	// Each library has its own words for running out of time.
	_, sure := errors.AsType[verdict](err)
	if _, wrong := errors.AsType[answerError](err); err != nil && !wrong && !sure && !time.Now().Before(deadline) {
		return fmt.Errorf("no answer in %v", timeout)
	}
	return err
}

// uninterruptible makes a probe of a call that can hang in the kernel, as on a
// dead network file system. The probe then times out, and waits for the same
// call next time rather than piling up threads.
func uninterruptible(call func() error) probe {
	var pending chan error
	return func(ctx context.Context) error {
		if pending == nil {
			pending = make(chan error, 1)
			go func(answer chan<- error) { answer <- call() }(pending)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-pending:
			pending = nil
			return err
		}
	}
}

// answerError is a failure that says more than the time-out which followed it.
type answerError string

func (w answerError) Error() string { return string(w) }

// verdict is a failure that the subject has itself declared, so that it counts at once.
type verdict struct {
	text     string
	code     diag.Code // for Result.Code
	imminent bool      // the check is about to pass
}

func (v verdict) Error() string { return v.text }

// outcomeOf sorts what a probe returned.
func outcomeOf(check *config.Check, err error) outcome {
	v, sure := errors.AsType[verdict](err)
	if err != nil && !sure && check.Exclusive() {
		v.code = diag.CheckUnconfirmed
	}
	return outcome{ok: err == nil, reason: reason(err), code: v.code, sure: sure, imminent: v.imminent}
}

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
		return printable.Line("looking up " + dns.Name + ": " + dns.Err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		if errno, ok := errors.AsType[syscall.Errno](op); ok {
			return errno.Error()
		}
	}
	return printable.Line(err.Error())
}
