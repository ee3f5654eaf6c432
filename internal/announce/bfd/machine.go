package bfd

import "time"

// slowInterval is the least time between packets while a session is not up
// (RFC 5880, 6.8.3).
const slowInterval = time.Second

// machine is one session's state machine (RFC 5880, 6.8). It does no I/O:
// packets and the time go in, and packets come out of tick.
//
//	Down --hears Down--> Init --hears Init or Up--> Up
//	Down --hears Init------------------------------> Up
//	Init, Up --silence, hears AdminDown--> Down <--hears Down-- Up
type machine struct {
	id         uint32
	interval   time.Duration
	multiplier uint8
	random     func() float64 // in [0, 1)

	state      State
	diagnostic diagnostic
	remote     packet // the last one heard
	polling    bool   // the neighbour has yet to confirm our faster interval
	owesFinal  bool
	owesNews   bool // the state has changed since the last packet

	heardAt time.Time // zero once the detection time has passed
	sentAt  time.Time
	jitter  float64 // the share of the interval to wait after sentAt
}

func newMachine(id uint32, interval time.Duration, multiplier uint8, random func() float64) *machine {
	return &machine{
		id: id, interval: interval, multiplier: multiplier, random: random,
		state: Down, owesNews: true,
		remote: packet{state: Down, minRx: time.Microsecond},
	}
}

// receive takes a packet from the neighbour.
func (m *machine) receive(p packet, now time.Time) {
	if p.yours != 0 && p.yours != m.id {
		return
	}
	m.remote, m.heardAt = p, now
	if p.final {
		m.polling = false
	}
	if m.state == AdminDown {
		return
	}
	m.owesFinal = m.owesFinal || p.poll
	switch {
	case p.state == AdminDown && m.state != Down, p.state == Down && m.state == Up:
		m.enter(Down, neighborDown)
	case p.state == Down && m.state == Down:
		m.enter(Init, m.diagnostic)
	case p.state == Init && m.state != Up, p.state == Up && m.state == Init:
		m.enter(Up, noDiagnostic)
	}
}

// stop tells the neighbour that the silence to come is not a failure.
func (m *machine) stop() { m.enter(AdminDown, adminDown) }

func (m *machine) enter(s State, d diagnostic) {
	m.state, m.diagnostic, m.owesNews = s, d, true
	m.polling = s == Up && m.interval < slowInterval
}

// failed reports whether the session is down through a fault. A neighbour that
// turns BFD off says nothing about the path (RFC 5882, 3.2). Nor does one that blames
// our word while we were up: FRR ends its session so, to begin another once BGP is up.
func (m *machine) failed() bool {
	return m.state == Down && (m.diagnostic == detectionExpired || m.remote.state != AdminDown && m.remote.diagnostic != neighborDown)
}

// tick applies the passing of time, and returns a packet if one is due.
func (m *machine) tick(now time.Time) (packet, bool) {
	if at, ok := m.expiry(); ok && !now.Before(at) {
		m.heardAt, m.remote.mine = time.Time{}, 0
		if m.state == Init || m.state == Up {
			m.enter(Down, detectionExpired)
		}
	}
	p := packet{
		diagnostic: m.diagnostic, state: m.state, multiplier: m.multiplier,
		mine: m.id, yours: m.remote.mine, minTx: m.minTx(), minRx: m.interval,
	}
	if m.owesFinal { // outside the schedule, and never together with Poll (6.8.7)
		m.owesFinal, p.final = false, true
		return p, true
	}
	if at, ok := m.nextSend(); !m.owesNews && (!ok || now.Before(at)) {
		return packet{}, false
	}
	m.owesNews, m.sentAt = false, now
	// 75 to 100% of the interval, or to 90% where one late packet is a failure.
	if m.jitter = 0.75 + 0.25*m.random(); m.multiplier == 1 {
		m.jitter = 0.75 + 0.15*m.random()
	}
	p.poll = m.polling
	return p, true
}

// wake returns when tick is next needed, once it has returned no packet.
func (m *machine) wake() (time.Time, bool) {
	send, sends := m.nextSend()
	if expiry, ok := m.expiry(); ok && (!sends || expiry.Before(send)) {
		return expiry, true
	}
	return send, sends
}

func (m *machine) minTx() time.Duration {
	if m.state == Up {
		return m.interval
	}
	return max(m.interval, slowInterval)
}

func (m *machine) nextSend() (time.Time, bool) {
	demand := m.remote.demand && m.state == Up && m.remote.state == Up && !m.polling
	if demand || m.remote.minRx == 0 && !m.heardAt.IsZero() {
		return time.Time{}, false // the neighbour asks for no periodic packets
	}
	return m.sentAt.Add(time.Duration(float64(max(m.minTx(), m.remote.minRx)) * m.jitter)), true
}

// expiry is the end of the detection time (6.8.4).
func (m *machine) expiry() (time.Time, bool) {
	return m.heardAt.Add(time.Duration(m.remote.multiplier) * max(m.interval, m.remote.minTx)), !m.heardAt.IsZero()
}
