package arp

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
)

const (
	peersAtOnce        = 4
	silentGatewayEvery = time.Second
	deafAfter          = 5 * time.Second
)

// A query is one question to send.
type query struct {
	addr netip.Addr
	mac  net.HardwareAddr // nil: to everybody
}

type neighbour struct {
	mac   net.HardwareAddr
	asked time.Time // zero once it has answered
}

// A port decides whom to ask on one link and when, and what the answers mean.
// It does no I/O and reads no clock.
//
// A round of questions ends when it is answered, or after a tenth of failover.
// The next begins half a failover after it began, or at once if it went unanswered.
type port struct {
	failover time.Duration
	doubt    time.Time

	router     netip.Addr
	peers      []netip.Addr
	neighbours map[netip.Addr]*neighbour
	favourite  netip.Addr // a peer that has answered
	turn       int        // of the other peers

	began, ends      time.Time // the last round
	gateway, anybody verdict
	everAnswered     bool

	counted  bool      // the link's packets, in this silence
	received uint64    // how many there were
	moved    time.Time // when that last changed in this silence
	still    bool      // it has not, for long enough
}

// aim says whom there is to ask. A verdict outlives a change of router, because
// the kernel goes round its routers when none of them answers.
func (p *port) aim(router netip.Addr, peers []netip.Addr) {
	if router == p.router && slices.Equal(peers, p.peers) {
		return
	}
	old := p.neighbours
	p.router, p.peers, p.neighbours = router, peers, map[netip.Addr]*neighbour{}
	for _, addr := range append([]netip.Addr{router}, peers...) {
		if old[addr] != nil {
			p.neighbours[addr] = old[addr]
		} else if addr.IsValid() {
			p.neighbours[addr] = &neighbour{}
		}
	}
	if !slices.Contains(peers, p.favourite) {
		p.favourite = netip.Addr{}
	}
	if !router.IsValid() {
		p.gateway.forget()
	}
	if len(p.neighbours) == 0 {
		p.anybody.forget()
	}
}

// hear takes in a reply that was addressed to this host.
func (p *port) hear(from netip.Addr, mac net.HardwareAddr, now time.Time) {
	n := p.neighbours[from]
	if n == nil || n.asked.IsZero() {
		return
	}
	if from == p.router {
		p.gateway.hear(n.asked, now, p.failover)
	} else if f := p.neighbours[p.favourite]; f == nil || !f.asked.IsZero() {
		p.favourite = from
	}
	p.anybody.hear(n.asked, now, p.failover)
	if from == p.router && p.gateway.Answered { // the gateway is somebody
		p.anybody.settle(true, n.asked, now)
	}
	*n = neighbour{mac: mac}
	p.everAnswered = p.everAnswered || p.anybody.Answered
	p.counted, p.still = false, false
}

func (p *port) waiting() bool { return p.gateway.waiting || p.anybody.waiting }

// due returns when step has something to do, if ever.
func (p *port) due() (time.Time, bool) {
	pace := p.failover / 2
	switch {
	case len(p.neighbours) == 0:
		return time.Time{}, false
	case p.waiting():
		return p.ends, true
	case p.unsure() || p.owes(&p.gateway) || p.owes(&p.anybody):
		pace = 0
	case p.anybody.silent():
		pace = p.failover
	}
	next := p.began.Add(pace)
	if p.doubt.After(p.began) && p.doubt.Before(next) {
		next = p.doubt
	}
	return next, true
}

func (p *port) unsure() bool {
	return !p.anybody.known || p.router.IsValid() && !p.gateway.known || p.anybody.wavering() || p.gateway.wavering()
}

// owes leaves out a doubt that lies ahead, which no round yet can meet.
func (p *port) owes(v *verdict) bool { return !p.doubt.After(p.began) && v.owes(p.doubt) }

// step ends a round and begins the next, if it is time. Every reply that came
// before now must have been heard. The caller sends the queries, then calls sent.
func (p *port) step(now time.Time) (queries []query) {
	if p.waiting() && !now.Before(p.ends) {
		p.gateway.endRound(p.began, now, p.failover)
		p.anybody.endRound(p.began, now, p.failover)
	}
	if due, ever := p.due(); !ever || now.Before(due) {
		return nil
	}
	p.began = now
	for _, addr := range p.choose() {
		n := p.neighbours[addr]
		if !n.asked.IsZero() {
			n.mac = nil // the address may have moved
		}
		n.asked = now
		p.gateway.waiting = p.gateway.waiting || addr == p.router
		queries = append(queries, query{addr, n.mac})
	}
	p.anybody.waiting = true
	return queries
}

// sent starts the wait for answers, which a delay in sending must not shorten.
func (p *port) sent(now time.Time) { p.ends = now.Add(p.failover / 10) }

// choose returns whom to ask in the round that has just begun.
func (p *port) choose() (chosen []netip.Addr) {
	trouble := p.unsure() || p.anybody.silent()
	if router := p.neighbours[p.router]; router != nil {
		if !trouble && !p.gateway.silent() {
			return []netip.Addr{p.router}
		}
		if trouble || len(p.peers) == 0 || p.owes(&p.gateway) || p.began.Sub(router.asked) >= silentGatewayEvery {
			chosen = append(chosen, p.router)
		}
	}
	room := peersAtOnce
	if p.favourite.IsValid() {
		if chosen = append(chosen, p.favourite); !trouble {
			return chosen
		}
		room--
	}
	for i := 0; i < len(p.peers) && room > 0; i++ {
		if peer := p.peers[p.turn%len(p.peers)]; peer != p.favourite {
			chosen = append(chosen, peer)
			room--
		}
		p.turn++
	}
	return chosen
}

// mayBeDeaf reports whether count is worth calling.
func (p *port) mayBeDeaf() bool { return p.everAnswered && p.anybody.misses > 0 }

// count takes in how many packets the link has received.
func (p *port) count(received uint64, now time.Time) {
	switch {
	case !p.counted:
		p.counted, p.still = true, true
	case received != p.received:
		p.moved, p.still = now, false
	case now.Sub(p.moved) >= deafAfter:
		p.still = true
	}
	p.received = received
}

func (p *port) reach(own []netip.Addr) announce.Reach {
	return announce.Reach{Own: own, Gateway: p.gateway.answer(), Anybody: p.anybody.answer(), Deaf: p.anybody.silent() && p.still}
}

// isNews reports whether a link's user should hear of the change from old to
// now, while its doubt went from doubted to doubt.
func isNews(old, now announce.Reach, doubted, doubt time.Time) bool {
	differs := func(a, b *announce.Answer) bool {
		if a == nil || b == nil {
			return a != b
		}
		return a.Answered != b.Answered || !b.AsOf.Before(doubt) && (a.AsOf.Before(doubt) || doubt.After(doubted))
	}
	return old.Deaf != now.Deaf || !slices.Equal(old.Own, now.Own) || differs(old.Gateway, now.Gateway) || differs(old.Anybody, now.Anybody)
}
