package bfd

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

func TestOnlyPacketsFromOneHopAwayArrive(t *testing.T) {
	if !lab.Inside(t) {
		return
	}
	var e Endpoint
	for _, loopback := range []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.IPv6Loopback()} {
		_, inbox, leave, err := e.join(loopback)
		if err != nil {
			t.Fatal(err)
		}
		if _, _, _, err := new(Endpoint).join(loopback); err == nil || !strings.Contains(err.Error(), "other BFD daemon") {
			t.Errorf("with the port taken, got %v", err)
		}
		f := familyOf(loopback)
		for _, ttl := range []int{254, 1, 255} {
			conn, err := f.listen(t.Context(), netip.AddrPortFrom(loopback, 0), option{f.sendTTL, ttl})
			if err != nil {
				t.Fatal(err)
			}
			p := packet{state: Down, multiplier: 3, mine: uint32(ttl)}
			if _, err := conn.WriteToUDPAddrPort(p.marshal(), netip.AddrPortFrom(loopback, ControlPort)); err != nil {
				t.Fatal(err)
			}
			conn.Close()
		}
		select {
		case p := <-inbox:
			if p.mine != 255 {
				t.Errorf("%s: a packet with TTL %d arrived", loopback, p.mine)
			}
		case <-time.After(lab.Patience):
			t.Fatalf("%s: nothing arrived", loopback)
		}
		leave()
	}
	if len(e.receivers) != 0 {
		t.Error("the port is still open without a session")
	}
}

func TestTheDiscriminatorChoosesTheSession(t *testing.T) {
	if !lab.Inside(t) {
		return
	}
	var e Endpoint
	first, second := netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2")
	_, _, leaveFirst, err1 := e.join(first)
	id, inbox, leaveSecond, err2 := e.join(second)
	conn, err := openSender(t.Context(), first)
	if err = errors.Join(err, err1, err2); err != nil {
		t.Fatal(err)
	}
	defer leaveFirst()
	defer leaveSecond()
	defer conn.Close()
	if _, err := conn.WriteToUDPAddrPort(packet{state: Up, multiplier: 3, mine: 1, yours: id}.marshal(), netip.AddrPortFrom(first, ControlPort)); err != nil {
		t.Fatal(err)
	}
	select {
	case <-inbox:
	case <-time.After(lab.Patience):
		t.Error("a packet from the router's other address did not arrive")
	}
}
