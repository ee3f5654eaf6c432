package arp

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// Referees carries the election's rounds on the links of the VIPs that have a referee.
// Ask and Hear never block. Run keeps the sockets that they use.
type Referees struct {
	log  *slog.Logger
	wake wake.Signal

	mu     sync.Mutex
	courts map[string]*court // by link
	wanted map[string]bool
	asked  []asking
	buffer []byte
}

// A court is one link's sockets. A socket that is opened late would have missed part of a round, so it has both from the start.
type court struct {
	site
	lines map[bool]*line                  // by whether it is for IPv4
	macs  map[netip.Addr]net.HardwareAddr // of the referees that answered in the last round
}

// asking is a question as it went out.
type asking struct {
	elect.Question
	court *court
	mute  bool // its voice did not go out, or could not have, so the referee's answer shows nothing
}

// spoken is a voice as it came in.
type spoken struct {
	elect.Voice
	ownMAC bool
}

// others leaves out our own voice, which a switch may send back. The MAC alone does not show that: hosts on ipvlan links share one.
func (a asking) others(heard []spoken) (voices []elect.Voice) {
	for _, s := range heard {
		if !s.ownMAC || s.Node != a.Node {
			voices = append(voices, s.Voice)
		}
	}
	return voices
}

// voiceBuffer has room for a round of the most VIPs. The kernel doubles it, and maxDrained still empties it.
const voiceBuffer = 320 << 10

// NewReferees returns Referees that have no sockets until they are asked for some.
func NewReferees(log *slog.Logger) *Referees {
	return &Referees{log: log, wake: wake.NewSignal(), courts: map[string]*court{}, buffer: make([]byte, packetSize)}
}

// Ask begins a round.
func (r *Referees) Ask(questions []elect.Question) {
	r.mu.Lock()
	defer r.mu.Unlock()
	wanted := map[string]bool{}
	r.asked = r.asked[:0]
	for _, q := range questions {
		c := r.courts[q.Link]
		if wanted[q.Link] = true; c == nil {
			continue
		}
		if !q.Referee.IsValid() {
			q.Referee = c.gateway
		}
		mute := !c.sender(q.Addr).IsValid() || q.Stance != elect.Listening && c.lines[q.Addr.Is4()].speak(c.site, q.Addr, q.Voice) != nil
		r.asked = append(r.asked, asking{q, c, mute})
	}
	for i, a := range r.asked {
		if a.Referee.IsValid() && !slices.ContainsFunc(r.asked[:i], func(b asking) bool { return a.court == b.court && a.Referee == b.Referee }) {
			a.court.lines[a.Referee.Is4()].ask(a.court.site, query{addr: a.Referee, mac: a.court.macs[a.Referee]})
		}
	}
	if !maps.Equal(wanted, r.wanted) {
		r.wanted = wanted
		r.wake.Send()
	}
}

// Hear ends a round, and returns what has come in for each VIP.
func (r *Referees) Hear() map[string]elect.Answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	answers := make(map[string]elect.Answer, len(r.asked))
	for _, c := range r.courts {
		voices := map[netip.Addr][]spoken{}
		before, overflowed := c.macs, false
		c.macs = map[netip.Addr]net.HardwareAddr{}
		for is4, l := range c.lines {
			l.drain(r.buffer, func(packet []byte, from net.HardwareAddr) {
				if addr, voice, ok := parseVoice(packet, is4); ok {
					voices[addr] = append(voices[addr], spoken{voice, slices.Equal(from, c.mac)})
				} else if addr, ok := l.parse(packet); ok {
					c.macs[addr] = from
				}
			})
			overflowed = l.overflowed() || overflowed
		}
		for _, a := range r.asked {
			if a.court != c {
				continue
			}
			answered := c.macs[a.Referee] != nil
			if !answered && before[a.Referee] != nil {
				r.wake.Send() // the link, its MAC or its gateway may have changed
			}
			// A claim may have been among what was lost. A holder needs only to have been heard.
			void := a.mute || overflowed && a.Stance != elect.Claiming
			answers[a.VIP] = elect.Answer{Referee: answered && !void, InUse: c.macs[a.Addr] != nil && a.Stance == elect.Bidding, Voices: a.others(voices[a.Addr])}
		}
	}
	return answers
}

// Run follows the links until ctx ends.
func (r *Referees) Run(ctx context.Context) error {
	var book addressBook
	defer book.close()
	defer r.replace(nil)
	var due <-chan time.Time
	for failing := false; r.wake.Wait(ctx, due); {
		r.mu.Lock()
		names := slices.Collect(maps.Keys(r.wanted))
		r.mu.Unlock()
		complete, err := r.follow(&book, names)
		if err != nil && !failing {
			r.log.Warn("cannot ask the referee", "err", err)
		}
		if failing, due = err != nil, time.After(surveyEvery); !complete {
			due = time.After(surveyRetry)
		}
	}
	return nil
}

// follow brings the courts up to date with the kernel, and reports whether each link has one, with a gateway.
func (r *Referees) follow(book *addressBook, names []string) (complete bool, err error) {
	sites, err := survey(book, names)
	if err != nil {
		return false, err // the last survey will do
	}
	next := map[string]*court{}
	complete = len(sites) == len(names)
	for name, s := range sites {
		c := r.courts[name] // only Run writes them
		if c == nil || !c.lines[true].boundTo(s.index) {
			if c, err = openCourt(s.index); err != nil {
				complete = false
				continue
			}
		}
		r.mu.Lock()
		c.site = s
		r.mu.Unlock()
		next[name], complete = c, complete && s.gateway.IsValid()
	}
	r.replace(next)
	return complete, err
}

func openCourt(index int) (*court, error) {
	four, err := openLine(index, true, voiceFilter(index, true))
	if err != nil {
		return nil, err
	}
	six, err := openLine(index, false, voiceFilter(index, false))
	if err != nil {
		_ = four.conn.Close()
		return nil, err
	}
	_, _ = four.conn.SetReadBuffer(voiceBuffer), six.conn.SetReadBuffer(voiceBuffer) // Hear notices if it is too small
	return &court{lines: map[bool]*line{true: four, false: six}}, nil
}

func (r *Referees) replace(next map[string]*court) {
	r.mu.Lock()
	old := r.courts
	r.courts = next
	r.mu.Unlock()
	for name, c := range old {
		if next[name] != c {
			_, _ = c.lines[true].conn.Close(), c.lines[false].conn.Close() // slow, so not under the lock
		}
	}
}
