// Package bfd is Bidirectional Forwarding Detection with a neighbour one hop
// away, in asynchronous mode (RFC 5880 and 5881).
package bfd

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"time"
)

// adminDownRepeats is how often AdminDown is sent. RFC 5880, 6.8.16 would repeat it for
// a detection time, which a stopping daemon does not have.
const adminDownRepeats = 3

// Neighbor describes a session.
type Neighbor struct {
	Local      netip.Addr // both have a zone if they are link-local
	Remote     netip.Addr
	Interval   time.Duration
	Multiplier uint8
}

// Change is a session's new state.
type Change struct {
	State State
	// Failed means that the session was up and the path or the neighbour broke,
	// as opposed to the neighbour turning BFD off.
	Failed bool
}

// Watch runs a session until ctx ends, and then signals AdminDown. It calls
// changed, which must not block, with the first state and each later one.
func (e *Endpoint) Watch(ctx context.Context, n Neighbor, changed func(Change)) error {
	id, inbox, leave, err := e.join(n.Remote)
	if err != nil {
		return err
	}
	defer leave()
	conn, err := openSender(ctx, n.Local)
	if err != nil {
		return err
	}
	defer conn.Close()

	m := newMachine(id, n.Interval, n.Multiplier, rand.Float64)
	send := func(p packet) {
		// A packet that cannot be sent is a lost packet, which is what BFD detects.
		_, _ = conn.WriteToUDPAddrPort(p.marshal(), netip.AddrPortFrom(n.Remote, ControlPort))
	}
	last := m.state
	changed(Change{State: last})
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			for range adminDownRepeats {
				m.stop()
				p, _ := m.tick(time.Now())
				send(p)
			}
			return nil
		case p := <-inbox:
			m.receive(p, time.Now())
		case <-timer.C:
			if len(inbox) > 0 { // our own lateness is not the neighbour's silence
				m.receive(<-inbox, time.Now())
			}
		}
		now := time.Now()
		for p, ok := m.tick(now); ok; p, ok = m.tick(now) {
			send(p)
		}
		if m.state != last {
			changed(Change{State: m.state, Failed: last == Up && m.failed()})
			last = m.state
		}
		if at, ok := m.wake(); ok {
			timer.Reset(time.Until(at))
		}
	}
}
