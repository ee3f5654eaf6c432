package bfd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
)

// Endpoint shares the BFD port among a host's sessions. The zero value is
// ready, and has no socket open while there is no session.
type Endpoint struct {
	mu        sync.Mutex
	receivers map[string]*receiver // by network
}

// receiver is the control port of one address family.
type receiver struct {
	conn    *net.UDPConn
	done    chan struct{}
	inboxes sync.Map // from a selector to its session's chan packet
	users   int
}

// selector names a session in one of two ways (RFC 5880, 6.3).
type selector struct {
	id     uint32     // our discriminator
	remote netip.Addr // for as long as the neighbour does not know that
}

// join returns a new session's discriminator and its packets, until leave is called.
func (e *Endpoint) join(remote netip.Addr) (id uint32, packets <-chan packet, leave func(), err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f := familyOf(remote)
	r := e.receivers[f.network]
	if r == nil {
		conn, err := f.listen(context.Background(), netip.AddrPortFrom(f.any, ControlPort), option{f.receiveTTL, 1})
		if err != nil {
			return 0, nil, nil, fmt.Errorf("opening the BFD port, which no other BFD daemon may have: %w", err)
		}
		r = &receiver{conn: conn, done: make(chan struct{})}
		if e.receivers == nil {
			e.receivers = map[string]*receiver{}
		}
		e.receivers[f.network] = r
		go r.read(f)
	}
	inbox := make(chan packet, 16)
	if _, taken := r.inboxes.LoadOrStore(selector{remote: remote}, inbox); taken {
		return 0, nil, nil, fmt.Errorf("another peer already has a BFD session with %s", remote)
	}
	for taken := true; taken; _, taken = r.inboxes.LoadOrStore(selector{id: id}, inbox) {
		id = 1 + rand.Uint32N(math.MaxUint32) //nolint:gosec // unique, not secret
	}
	r.users++
	return id, inbox, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		r.inboxes.Delete(selector{remote: remote})
		r.inboxes.Delete(selector{id: id})
		if r.users--; r.users == 0 {
			delete(e.receivers, f.network)
			r.conn.Close()
			<-r.done
		}
	}, nil
}

func (r *receiver) read(f family) {
	defer close(r.done)
	buf, control := make([]byte, 256), make([]byte, 64) // a packet's length is one byte
	for {
		n, controlLen, _, from, err := r.conn.ReadMsgUDPAddrPort(buf, control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil || !f.fromNeighbor(control[:controlLen]) {
			continue
		}
		p, err := parse(buf[:n])
		session := selector{id: p.yours}
		if p.yours == 0 {
			session.remote = from.Addr()
		}
		inbox, known := r.inboxes.Load(session)
		if err != nil || !known {
			continue
		}
		select {
		case inbox.(chan packet) <- p:
		default:
		}
	}
}
