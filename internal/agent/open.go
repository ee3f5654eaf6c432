package agent

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"time"

	"github.com/vipd-project/vipd/internal/agent/plan"
	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/announce/arp"
	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/elect/driver"
	"github.com/vipd-project/vipd/internal/elect/peer"
	"github.com/vipd-project/vipd/internal/health"
	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/fence"
	"github.com/vipd-project/vipd/internal/netif/relay"
	"github.com/vipd-project/vipd/internal/notify"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/registry"
	"github.com/vipd-project/vipd/internal/registry/dynaddr"
	"github.com/vipd-project/vipd/internal/service"
	"github.com/vipd-project/vipd/internal/store"
	"github.com/vipd-project/vipd/internal/sys/logging"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// open makes every part, and starts none. An error ends the process, which closes what was opened.
func open(cfg *config.Config, fence *fence.Fence, last *checkpoint, log *logging.Log) (*Agent, error) {
	a := &Agent{
		log: log, started: time.Now(), file: cfg, digest: config.Digest(cfg), secrets: config.ReadSecrets(cfg),
		inbox: inbox{wake: wake.NewSignal()}, calls: make(chan func()), restarts: make(chan restartOrder), inPlace: last != nil,
		plan: plan.New(time.Now(), loadDrain(cfg.StateDir)), moves: api.Counts{}, announcers: map[config.Method]announce.Announcer{},
	}
	assess, serve := a.inbox.ask(assessing), a.inbox.ask(serving)
	a.configureFence = fence.Configure
	a.fence = newFenceOwner(fence, log.Logger, &a.inbox)

	var err error
	a.store, err = store.Open(store.Options{
		Node: cfg.Node, Cluster: cfg.Cluster, StateDir: cfg.StateDir, Etcd: cfg.Etcd,
		Failover: cfg.Failover, Log: log.Logger, Changed: assess,
	})
	if err != nil {
		return nil, err
	}
	if a.addresses, err = netif.OpenAddresses(log.Logger, fence.Outlast, serve); err != nil {
		return nil, err
	}
	if a.links, err = netif.OpenLinks(a.addresses, assess); err != nil {
		return nil, err
	}
	if a.routing, err = netif.OpenRouting(log.Logger, a.links, serve); err != nil {
		return nil, err
	}
	for method, open := range announcers {
		if a.announcers[method], err = open(log.Logger, assess); err != nil {
			return nil, err
		}
	}
	a.registry = registry.New(registry.Options{Store: a.store, File: cfg, Log: log.Logger})
	a.sources = dynaddr.NewKeeper(dynaddr.Options{Log: log.Logger, Cluster: cfg.Cluster, Changed: assess, Publish: a.registry.Bind})
	a.checks = health.NewMonitor[string](health.Options{Log: log.Logger, Changed: assess, WatchKey: a.store.FollowKey})
	a.farm = service.New(service.Options{Log: log.Logger, Changed: assess, Decided: a.tellServerHooks, WatchKey: a.store.FollowKey})
	a.hooks = notify.NewHooks(notify.HookOptions{Log: log.Logger, StateDir: cfg.StateDir, Changed: serve, Open: a.isOpen})
	a.farmHooks = notify.NewServerHooks(cfg.Node, a.hooks)
	a.templates = notify.NewTemplates(log.Logger, cfg.StateDir)
	a.relays = relay.New(log.Logger, serve)
	a.prober = arp.NewProber(arp.Probe, assess)
	a.reacher = arp.NewReacher(log.Logger, assess)
	a.referees = arp.NewReferees(log.Logger)
	var election *driver.Checkpoint
	if last != nil {
		election = last.Election
		a.checks.Assume(last.Checks)
	}
	a.configureParts()
	return a, a.openElection(election)
}

func (a *Agent) openElection(last *driver.Checkpoint) (err error) {
	cfg := a.file
	a.terms = openTermFile(cfg.StateDir, a.log.Logger)
	id := elect.Identity{Node: cfg.Node, TTL: cfg.Etcd.TTL, Terms: a.terms.terms.Get()}
	_, _ = rand.Read(id.Seed[:]) // never fails
	if id.Instance, err = instance(); err != nil {
		return err
	}
	var peers driver.Peers
	if !cfg.StandsAlone() {
		if a.peers, err = peer.Listen(cfg.PeerAddress, cfg.PeerPort); err != nil {
			return err
		}
		peers = a.peers
	}
	a.election = driver.New(driver.Options{
		Identity: id, Wants: elect.Wants{Failover: cfg.Failover}, Log: a.log.Logger, Resume: last,
		Etcd: driver.NewEtcd(a.store, id.TTL, a.log.Logger), Peers: peers, Links: a.referees, Fence: a.fence,
		Held: func(holds []elect.Hold, changes []elect.Change) {
			a.inbox.post(func(m *mail) { m.holds, m.changes = &holds, append(m.changes, changes...) })
		},
		Observed: func(u record.Update) {
			a.inbox.post(func(m *mail) { m.updates = append(m.updates, u) })
		},
	})
	return nil
}

// instance names this network namespace in this boot.
func instance() (string, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("identifying this boot: %w", err)
	}
	namespace, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return "", fmt.Errorf("identifying the network namespace: %w", err)
	}
	sum := sha256.Sum256(append(boot, namespace...))
	return fmt.Sprintf("%x", sum[:8]), nil
}
