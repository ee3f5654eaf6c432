package bgp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/vipd-project/vipd/internal/announce/bfd"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

const (
	// retryPause follows a try that failed before gobgp, which has a pause of
	// its own, took over.
	retryPause = time.Second
	// nextHopRetry is how often a next hop that is needed and missing is sought.
	nextHopRetry = 3 * time.Second
)

var errBFD = errors.New("BFD lost the router")

// session keeps one peer connected and its routes right. Only the status is
// shared; the rest belongs to run.
type session struct {
	settings
	speaker *Speaker
	log     *slog.Logger
	wake    wake.Signal // what is wanted has changed
	stop    func()
	done    chan struct{}

	server    *server
	path      path
	refused   map[family]string // what the router cannot take, and why
	sent      map[netip.Addr]route
	watching  bfd.Neighbor
	stopBFD   func()
	bfdFailed wake.Signal

	status wake.Value[status]
}

func newSession(s *Speaker, set settings, stop func()) *session {
	p := &session{
		settings: set, speaker: s, log: s.log.With("peer", set.peer.Name), stop: stop,
		wake: wake.NewSignal(), done: make(chan struct{}), bfdFailed: wake.NewSignal(),
		sent: map[netip.Addr]route{}, stopBFD: func() {},
	}
	st := status{Peer: Peer{Name: set.peer.Name, Address: set.peer.Interface, State: Active, Since: time.Now()}}
	if set.peer.Address.IsValid() {
		st.Address = set.peer.Address.String()
	}
	if set.bfd.Interval > 0 {
		st.BFD, st.multihop = bfd.Down.String(), set.peer.Multihop > 1
	}
	p.status.Set(st)
	return p
}

// run tries again and again. Each try gives gobgp the peer anew, because after
// a failure it would idle for a fixed 5 s, and keep addresses that may be gone.
func (p *session) run(ctx context.Context) {
	defer close(p.done)
	defer func() {
		p.server.release()
		p.stopBFD()
	}()
	for pause := time.Duration(0); wake.Sleep(ctx, pause); {
		err := p.prepare(ctx)
		if pause = retryPause; err == nil {
			if err, pause = p.converse(ctx), 0; ctx.Err() == nil {
				p.hangUp()
			}
		}
		if ctx.Err() != nil {
			return // release hangs up, and waits until the router has been told
		}
		p.markDown(err)
	}
}

// prepare finds the way to the peer and has gobgp start connecting.
func (p *session) prepare(ctx context.Context) error {
	password, err := p.password()
	if err != nil {
		return err
	}
	if p.path, err = findPath(ctx, p.peer); err != nil {
		return err
	}
	p.status.Update(func(s *status) { s.Address = p.path.remote.String() })
	id, err := p.path.routerID(p.routerID)
	if err != nil {
		return err
	}
	if p.server == nil || p.server.routerID != id {
		p.server.release()
		if p.server, err = startServer(p.asn, id); err != nil {
			return err
		}
	}
	p.watchBFD(ctx)
	return p.server.connect(p.settings, p.path, password)
}

// converse follows one connection, and returns why it ended. Routes reach gobgp
// only while the session is up: it would send whatever it has on connecting,
// without asking whether the hold is still open.
func (p *session) converse(ctx context.Context) error {
	var (
		up    bool
		stuck <-chan time.Time
		retry <-chan time.Time
	)
	p.refused = nil
	// After a graceful restart the router drops what End-of-RIB finds unsent.
	// That is for anycast only, which has no hold.
	early := p.gracefulRestart > 0
	p.wake.Send()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.bfdFailed:
			if up {
				return errBFD
			}
		case <-stuck: // gobgp would wait four minutes
			return fmt.Errorf("connected, but the router did not open the session within %v", p.holdTime)
		case e := <-p.server.events:
			switch {
			case e.err != nil:
				return e.err
			case e.state == Established:
				if err := p.accept(); err != nil {
					return err
				}
				up, stuck = true, nil
				p.markUp()
				p.wake.Send()
			default:
				stuck = time.After(p.holdTime)
				p.status.Update(func(s *status) { s.State = e.state })
			}
		case <-retry:
			p.wake.Send()
		case <-p.wake:
			if !up && !early {
				continue
			}
			again, err := p.sync()
			if err != nil {
				return err
			}
			if again > 0 {
				retry = time.After(again)
			}
		}
	}
}

// accept checks what the router said of itself in its OPEN.
func (p *session) accept() error {
	o, err := p.server.offer(p.path.remote)
	if err != nil {
		return err
	}
	if p.peer.ASN == 0 && o.asn == p.asn { // gobgp would carry on as iBGP
		return fmt.Errorf("the router is in our own AS; for iBGP, give the peer asn = %d", p.asn)
	}
	p.refused = map[family]string{}
	for _, f := range families {
		if !o.families[f] {
			p.refused[f] = "the router has not enabled " + f.String() + " on this session"
		}
	}
	if hop, err := p.path.nextHop(ipv4); err == nil && hop.Is6() && o.families[ipv4] && !o.extendedNextHop {
		p.refused[ipv4] = "the link has no IPv4 address, and the router has not enabled extended next hops"
	}
	return nil
}

// hangUp withdraws the routes and closes the connection with a Cease.
func (p *session) hangUp() {
	clear(p.sent)
	if err := p.server.disconnect(p.path.remote); err != nil {
		p.log.Warn("closing the BGP session", "error", err)
	}
}
