package ipvs

import (
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

// reconciler makes the host match a Table. One goroutine uses it.
type reconciler struct {
	services services
	sysctls  sysctls
	masq4    masquerade
	masq6    masquerade
	local    localRoutes
	daemons  syncDaemons
	timeouts timeouts
	current  bool // the copy of the kernel's table can be trusted
}

func newReconciler(log *slog.Logger) *reconciler {
	return &reconciler{
		services: services{log: log},
		sysctls:  sysctls{log: log, root: "/proc/sys/net"},
		masq4:    masquerade{log: log},
		masq6:    masquerade{log: log, v6: true},
		local:    localRoutes{log: log},
		daemons:  syncDaemons{log: log},
		timeouts: timeouts{log: log},
	}
}

// pass applies want. With verify it trusts nothing that it remembers.
func (r *reconciler) pass(want Table, verify bool, now time.Time) *outcome {
	out := &outcome{}
	if err := r.load(want, verify); err != nil {
		if len(want.Services) > 0 || !unusable(err) {
			out.failAll(want, err, func(Key, Service) bool { return true })
		}
		r.applyHost(Table{Local: want.Local}, verify, out)
		return out
	}
	// The host is prepared before a service appears, and tidied after one goes.
	r.applyHost(want, verify, out)
	before := r.size()
	r.services.apply(want, now, out)
	if r.size() < before {
		r.applyHost(want, false, &outcome{}) // a failure is met again, and reported, by the next pass
	}
	if !verify && out.err() != nil {
		return r.pass(want, true, now) // drift may be the cause
	}
	return out
}

// load connects and reads the kernel's table, where that is needed.
func (r *reconciler) load(want Table, verify bool) (err error) {
	s := &r.services
	if s.kernel.Client == nil {
		if len(want.Services) == 0 && (!verify || !loaded()) {
			return nil
		}
		if s.kernel, err = dial(); err != nil {
			return err
		}
	}
	if verify || !r.current {
		err = s.read(want.Services)
		r.current = err == nil
	}
	return err
}

// applyHost provides what want needs, and what the connections of services
// that are no longer wanted still rely on.
func (r *reconciler) applyHost(want Table, verify bool, out *outcome) {
	if verify {
		r.sysctls.forget()
	}
	masqueraded := map[Key]bool{}
	for key, s := range want.Services {
		if err := r.sysctls.ensure(sysctlsFor(key, s.Config.Forward)); err != nil {
			out.fail(s.Config.Name, err)
		}
		if s.Config.Forward == config.FullNAT {
			masqueraded[key] = true
		}
	}
	inUse := map[netip.Addr]bool{}
	for key, e := range r.services.have {
		if _, wanted := want.Services[key]; !wanted || len(e.drains) > 0 {
			inUse[key.Address.Addr()] = true
			if !wanted && e.settings.Flags&flagFullNAT != 0 {
				masqueraded[key] = true
			}
		}
		r.daemons.ours = r.daemons.ours || e.settings.Flags&flagSynced != 0
	}
	for _, m := range []*masquerade{&r.masq4, &r.masq6} {
		out.failAll(want, m.apply(masqueraded, verify), func(key Key, _ Service) bool {
			return masqueraded[key] && key.Is6() == m.v6
		})
	}

	// No route without its sysctls: the host would answer ARP for the VIP.
	err := r.sysctls.ensure(sysctlsForLocal(want.Local))
	if err == nil {
		err = r.local.apply(want.Local, inUse, verify)
	}
	out.failAll(want, err, func(key Key, _ Service) bool { return slices.Contains(want.Local, key.Address.Addr()) })

	if want.Sync.Master && len(want.Services) > 0 {
		out.warn(r.sysctls.ensure(sysctlsForSync))
	}
	out.warn(r.daemons.apply(want.Sync, verify))
	if len(want.Services) > 0 {
		out.warn(r.timeouts.apply(r.services.kernel, want.Timeouts, verify))
	}
	if r.idle(want) {
		out.warn(r.timeouts.apply(r.services.kernel, config.Timeouts{}, verify))
		out.warn(r.sysctls.restore())
	}
}

// size counts the services and servers that the kernel has from us.
func (r *reconciler) size() (n int) {
	for _, e := range r.services.have {
		n += 1 + len(e.servers)
	}
	return n
}

func (r *reconciler) draining() bool {
	for _, e := range r.services.have {
		if len(e.drains) > 0 {
			return true
		}
	}
	return false
}

// idle reports whether nothing is wanted and nothing of ours is left.
func (r *reconciler) idle(want Table) bool {
	return len(want.Services)+len(want.Local)+len(r.services.have)+len(r.local.have) == 0
}

// disconnect closes every socket. A later pass opens those it needs.
func (r *reconciler) disconnect() {
	r.masq4.close()
	r.masq6.close()
	r.services.kernel.close()
	r.services.kernel, r.current = kernel{}, false
}

// cleanup removes everything of ours, or all that no connection relies on.
func (r *reconciler) cleanup(keepBusy bool) error {
	defer r.disconnect()
	out := &outcome{}
	if err := r.load(Table{}, true); !unusable(err) {
		out.warn(err)
	}
	r.applyHost(Table{}, true, &outcome{}) // first, while the services still show whose the sync daemons are
	r.services.removeAll(keepBusy, out)
	r.applyHost(Table{}, true, out)
	return out.err()
}

// Cleanup removes what a dead vipd left in this network namespace, and nothing
// else. With keepBusy, as when a Balancer stops, it leaves the services that
// still carry connections for the next vipd to adopt.
func Cleanup(log *slog.Logger, keepBusy bool) error {
	return newReconciler(log).cleanup(keepBusy)
}
