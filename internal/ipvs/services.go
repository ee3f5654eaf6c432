package ipvs

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"time"

	lvs "github.com/cloudflare/ipvs"
)

// services keeps our part of the kernel's table. It works from a copy, so a
// change costs only its own writes.
type services struct {
	log    *slog.Logger
	kernel kernel
	have   map[Key]*entry
}

// entry is one of our services as the kernel has it.
type entry struct {
	log          *slog.Logger
	settings     lvs.Service
	servers      map[netip.AddrPort]lvs.Destination
	drainTimeout time.Duration
	drains       map[netip.AddrPort]*drain
	polled       time.Time // when the drains were last looked at
	scheduler    string    // the last that the kernel was found to have
}

// drainPoll is how often draining servers' connections are counted.
const drainPoll = time.Second

func (s *services) newEntry(key Key) *entry {
	return &entry{
		log:     s.log.With("listens", key.String()),
		servers: map[netip.AddrPort]lvs.Destination{}, drainTimeout: strayDrainTimeout,
	}
}

// read renews the copy. A service is ours if we signed it, or if want names
// it: that adopts another director's table without losing its connections.
func (s *services) read(want map[Key]Service) error {
	all, err := listed(s.kernel.Services())
	if err != nil {
		return err
	}
	have := map[Key]*entry{}
	for _, found := range all {
		key := keyOf(found.Service)
		if _, wanted := want[key]; !wanted && !signed(found.Service) {
			continue
		}
		list, err := listed(s.kernel.Destinations(found.Service))
		if err != nil {
			return err
		}
		servers := make(map[netip.AddrPort]lvs.Destination, len(list))
		for _, d := range list {
			servers[addressOf(d.Destination)] = d.Destination
		}
		e := s.have[key]
		switch {
		case e == nil:
			e = s.newEntry(key)
			if !signed(found.Service) {
				e.log.Info("adopting IPVS service", "why", "it is in the configuration")
			}
		case e.settings != found.Service || !maps.Equal(e.servers, servers):
			e.log.Warn("repairing IPVS service", "why", "something else changed it")
		}
		e.settings, e.servers = found.Service, servers
		have[key] = e
	}
	for key, e := range s.have {
		if _, wanted := want[key]; wanted && have[key] == nil {
			e.log.Warn("repairing IPVS service", "why", "something else removed it")
		}
	}
	s.have = have
	return nil
}

// apply makes the kernel match want, as far as it can.
func (s *services) apply(want Table, now time.Time, out *outcome) {
	for key, service := range want.Services {
		e, err := s.ensure(key, service, want.Sync)
		if err != nil {
			out.fail(service.Config.Name, err)
			continue
		}
		out.warn(s.applyServers(key, e, service, now))
	}
	for key, e := range s.have {
		if _, wanted := want.Services[key]; wanted {
			continue
		}
		out.warn(s.applyServers(key, e, Service{}, now))
		if len(e.servers) == 0 {
			out.warn(s.remove(key, "no longer wanted"))
		}
	}
}

// ensure creates or corrects the service itself.
func (s *services) ensure(key Key, want Service, sync Sync) (*entry, error) {
	e, exists := s.have[key]
	if !exists {
		e = s.newEntry(key)
	}
	// Asked apart from the write, so that a passive standby knows it too.
	if name := want.Config.Scheduler; e.scheduler != name {
		if err := s.kernel.checkScheduler(name); err != nil {
			return nil, err
		}
		e.scheduler = name
	}
	e.drainTimeout = want.Config.DrainTimeout
	settings := want.settings(key, sync)
	if e.settings == settings {
		return e, nil
	}
	put, did := s.kernel.CreateService, "IPVS service added"
	if exists {
		put, did = s.kernel.UpdateService, "IPVS service changed"
	}
	if err := put(settings); err != nil {
		return nil, fmt.Errorf("IPVS refused %s: %w", key, err)
	}
	e.settings, s.have[key] = settings, e
	e.log.Info(did, "service", want.Config.Name, "scheduler", settings.Scheduler, "passive", want.Passive)
	return e, nil
}

func (s *services) remove(key Key, why string) error {
	if err := s.kernel.RemoveService(key.identity()); err != nil {
		return fmt.Errorf("removing %s from IPVS: %w", key, err)
	}
	s.have[key].log.Info("IPVS service removed", "why", why)
	delete(s.have, key)
	return nil
}

// applyServers returns the first failure, but one bad server never keeps the others out.
func (s *services) applyServers(key Key, e *entry, want Service, now time.Time) (first error) {
	writes, draining := plan(want.scaled(), e.servers)
	for _, w := range writes {
		first = cmp.Or(first, s.write(key, e, w))
	}
	drains := make(map[netip.AddrPort]*drain, len(draining))
	for _, addr := range draining {
		if drains[addr] = e.drains[addr]; drains[addr] == nil {
			drains[addr], e.polled = &drain{began: now, moved: now}, time.Time{}
		}
	}
	e.drains = drains
	return cmp.Or(first, s.finishDrains(key, e, now))
}

func (s *services) finishDrains(key Key, e *entry, now time.Time) error {
	if len(e.drains) == 0 || now.Sub(e.polled) < drainPoll {
		return nil
	}
	e.polled = now
	counters, err := s.kernel.counters(key)
	if err != nil {
		return err
	}
	for addr, d := range e.drains {
		why := d.observe(key, counters[addr], e.drainTimeout, now)
		if why == stillDraining {
			continue
		}
		if err := s.write(key, e, write{remove, e.servers[addr]}); err != nil {
			return err
		}
		delete(e.drains, addr)
		e.log.Info("server drained", "server", addr, "why", why)
	}
	return nil
}

func (s *services) write(key Key, e *entry, w write) error {
	do := s.kernel.UpdateDestination
	switch w.action {
	case add:
		do = s.kernel.CreateDestination
	case remove:
		do = s.kernel.RemoveDestination
	case update, quiesce:
	}
	addr := addressOf(w.server)
	if err := do(e.settings, w.server); err != nil {
		return fmt.Errorf("IPVS refused server %s of %s: %w", addr, key, err)
	}
	if w.action == remove {
		delete(e.servers, addr)
	} else {
		e.servers[addr] = w.server
	}
	return nil
}

// removeAll removes our services, or only those that carry no connections.
func (s *services) removeAll(keepBusy bool, out *outcome) {
	for key := range s.have {
		if !keepBusy || !s.busy(key) {
			out.warn(s.remove(key, "cleaning up"))
		}
	}
}

func (s *services) busy(key Key) bool {
	counters, _ := s.kernel.counters(key) // if it fails, so will the removal, which is reported
	for _, c := range counters {
		if c.busy(key) {
			return true
		}
	}
	return false
}
