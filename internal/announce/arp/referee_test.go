package arp

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/mdlayher/arp"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/test/lab"
)

// contender is a host's Referees. It looks at its links only when they ask for that, and never by the clock.
type contender struct {
	*Referees
	*lab.Host
	t *testing.T
}

func newContenders(t *testing.T) (a, b contender) {
	t.Parallel()
	lan := lab.New(t).Segment(lab.NetA)
	lan.Host("referee", 254)
	contend := func(name string, number int) contender {
		c := contender{NewReferees(slog.New(slog.DiscardHandler)), lan.Host(name, number), t}
		t.Cleanup(func() { c.replace(nil) })
		return c
	}
	return contend("a", 1), contend("b", 2)
}

func about(vip netip.Addr, stance elect.Stance) elect.Question {
	return elect.Question{VIP: vip.String(), Link: "eth0", Addr: vip, Referee: lab.NetA.IP4(254), Voice: elect.Voice{Stance: stance}}
}

func (c contender) ip(args string) { c.Host.Run("ip", strings.Fields(args)...) }

func (c contender) ask(questions ...elect.Question) {
	c.Ask(questions)
	select {
	case <-c.wake:
		c.Must(func() error {
			var book addressBook
			defer book.close()
			_, err := c.follow(&book, []string{"eth0"})
			return err
		})
	default:
	}
}

// await plays rounds until the answer to the first question passes, and returns that round's.
func (c contender) await(what string, passes func(elect.Answer) bool, questions ...elect.Question) (answers map[string]elect.Answer) {
	c.t.Helper()
	c.ask(questions...)
	lab.Eventually(c.t, what, func() error {
		answers = c.Hear()
		c.ask(questions...)
		if !passes(answers[questions[0].VIP]) {
			return fmt.Errorf("it hears %+v", answers)
		}
		return nil
	})
	return answers
}

func refereed(a elect.Answer) bool { return a.Referee }

var vip4, vip6 = lab.NetA.IP4(100), lab.NetA.IP6(100)

func TestANodeWithNoGatewayStillHearsClaims(t *testing.T) {
	a, b := newContenders(t)
	q := about(vip4, elect.Listening)
	q.Referee = netip.Addr{}
	a.await("a claim", func(got elect.Answer) bool {
		b.ask(about(vip4, elect.Claiming))
		return len(got.Voices) > 0 && !got.Referee
	}, q)
}

func TestAVoiceThatCannotGoOutCostsOnlyItsOwnVIP(t *testing.T) {
	a, _ := newContenders(t)
	a.ip("-6 address flush dev eth0")
	for _, stance := range []elect.Stance{elect.Listening, elect.Bidding} {
		if a.await("the referee", refereed, about(vip4, stance), about(vip6, stance))[vip6.String()].Referee {
			t.Errorf("in stance %d, the referee counts for a VIP that has no voice", stance)
		}
	}
}

func TestARoundThatLostPacketsCountsOnlyForAHolder(t *testing.T) {
	a, b := newContenders(t)
	questions := []elect.Question{about(vip6, elect.Claiming), about(vip4, elect.Bidding)}
	a.await("the referee", refereed, questions...)
	b.await("the referee", refereed, about(vip4, elect.Listening))
	a.await("a round that counts for the holder alone", func(elect.Answer) bool {
		for range 4 * maxDrained {
			b.Ask([]elect.Question{about(lab.NetA.IP4(101), elect.Claiming)})
		}
		got := a.Hear()
		return got[vip6.String()].Referee && !got[vip4.String()].Referee
	}, questions...)
}

func TestANewMACIsNoticedAtOnce(t *testing.T) {
	a, _ := newContenders(t)
	q := about(vip4, elect.Claiming)
	a.await("the referee", refereed, q)
	a.ip("link set eth0 address 02:00:00:00:00:77")
	a.Hear()
	a.await("the referee again", refereed, q)
}

func TestAClaimOnAnotherVLANIsNotHeard(t *testing.T) {
	a, b := newContenders(t)
	listening := about(vip4, elect.Listening)
	a.await("the referee", refereed, listening)
	b.await("the referee", refereed, listening)
	from := b.courts["eth0"]
	p, _ := arp.NewPacket(arp.OperationRequest, from.mac, netip.IPv4Unspecified(), []byte{'v', 'p', byte(elect.Claiming), 0, 0, 0}, vip4)
	claim, _ := p.MarshalBinary()
	tagged := *from.lines[true]
	tagged.protocol = binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_8021Q))
	a.await("the bid that follows it", func(got elect.Answer) bool {
		if slices.ContainsFunc(got.Voices, func(v elect.Voice) bool { return v.Stance == elect.Claiming }) {
			t.Fatal("it is heard")
		}
		if err := tagged.send(from.site, slices.Concat([]byte{0, 7, 0x08, 0x06}, claim), broadcast); err != nil {
			t.Fatal(err)
		}
		b.Ask([]elect.Question{about(vip4, elect.Bidding)})
		return len(got.Voices) > 0
	}, listening)
}

func TestNodesWithOneMACHearEachOtherAndNotThemselves(t *testing.T) {
	a, b := newContenders(t)
	for _, c := range []contender{a, b} {
		c.ip("link set eth0 address 02:00:00:00:00:77")
	}
	for _, vip := range []netip.Addr{vip4, vip6} {
		own, other := about(vip, elect.Claiming), about(vip, elect.Claiming)
		other.Node = 1
		a.await("the other's claim", func(got elect.Answer) bool {
			if slices.Contains(got.Voices, own.Voice) {
				t.Fatal("it hears itself")
			}
			b.ask(own) // as a switch that sends frames back would
			b.ask(other)
			return slices.Contains(got.Voices, other.Voice)
		}, own)
	}
}
