package service

import (
	"log/slog"
	"slices"
)

// logChanges reports what differs between two views. Checks log for themselves.
func logChanges(log *slog.Logger, old, now view, newLists bool) {
	for _, why := range now.skipped {
		if newLists && !slices.Contains(old.skipped, why) {
			log.Warn("server record skipped", "why", why)
		}
	}
	for i, s := range now.services {
		j, existed := old.index(s.Config.Name)
		if !existed {
			continue
		}
		log := log.With("service", s.Config.Name)
		if newLists && !old.lists[j].partial {
			logMembers(log, old.lists[j], now.lists[i])
		}
		was := old.services[j]
		switch {
		case !s.Up() && !s.Checking && (was.Up() || was.Checking):
			log.Warn("service down", "usable", s.Usable, "min_healthy", s.Config.MinHealthy)
		case s.Up() && !was.Up():
			log.Info("service up", "usable", s.Usable)
		}
		if s.OnBackups != was.OnBackups {
			log.Info("backup servers changed", "in_use", s.OnBackups, "min_healthy", s.Config.MinHealthy)
		}
	}
}

func logMembers(log *slog.Logger, old, now serverList) {
	for _, m := range now.members {
		switch was, found := old.find(m.Address); {
		case !found:
			log.Info("server added", "server", m.Address, "origin", m.Origin)
		case was != m:
			log.Info("server changed", "server", m.Address, "weight", m.Weight, "backup", m.Backup, "drained", m.Drained)
		}
	}
	for _, m := range old.members {
		if _, found := now.find(m.Address); !found {
			log.Info("server removed", "server", m.Address, "origin", m.Origin)
		}
	}
}
