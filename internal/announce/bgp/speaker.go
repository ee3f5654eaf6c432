// Package bgp announces VIPs to routers as host routes, with gobgp running in
// this process. It only connects out, and keeps nothing that it learns.
package bgp

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/announce/bfd"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// Speaker keeps a session with each configured peer, whether or not there is
// anything to announce, so that taking a VIP costs only an UPDATE.
type Speaker struct {
	log     *slog.Logger
	changed func()
	bfd     bfd.Endpoint
	config  wake.Value[*config.BGP]

	mu       sync.Mutex
	want     []announce.VIP
	sessions map[string]*session
}

var _ announce.Announcer = (*Speaker)(nil)

// New returns a speaker with no peers. It calls changed, which must not block,
// when a session comes up or goes down.
func New(log *slog.Logger, changed func()) *Speaker {
	return &Speaker{log: log, changed: changed, sessions: map[string]*session{}}
}

// Configure sets the peers. Sessions whose settings and password are as before are left alone.
func (s *Speaker) Configure(c *config.Config) { s.config.Set(c.BGP) }

// Set makes want the exact set announced.
func (s *Speaker) Set(want []announce.VIP) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.want = want
	for _, p := range s.sessions {
		p.wake.Send()
	}
}

// Run keeps the sessions until ctx ends, and then withdraws and closes them.
func (s *Speaker) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	for s.config.Changed().Wait(ctx, nil) {
		s.apply(ctx, &running)
		s.changed()
	}
	return nil
}

// apply stops the sessions whose settings are gone and starts those that are new.
func (s *Speaker) apply(ctx context.Context, running *sync.WaitGroup) {
	wanted := settingsOf(s.config.Get()) // reads files, so not under the lock

	s.mu.Lock()
	defer s.mu.Unlock()
	var leaving []*session
	for name, p := range s.sessions {
		if wanted[name] != p.settings {
			p.stop()
			leaving = append(leaving, p)
			delete(s.sessions, name)
			s.log.Info("BGP session closed", "peer", name, "why", "configuration changed")
		} else {
			p.wake.Send() // the MED may have been turned on or off
		}
	}
	for name, set := range wanted {
		if s.sessions[name] != nil {
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		p := newSession(s, set, stop)
		s.sessions[name] = p
		running.Go(func() {
			defer stop()
			for _, old := range leaving { // it may be the same router
				<-old.done
			}
			p.run(ctx)
		})
	}
}

// wanted returns the VIPs to announce, and whether with a MED.
func (s *Speaker) wanted() (want []announce.VIP, med bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.config.Get()
	return s.want, c != nil && c.MED
}

// statuses returns the sessions' statuses, by name.
func (s *Speaker) statuses() (list []status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.sessions)) {
		list = append(list, s.sessions[name].status.Get())
	}
	return list
}
