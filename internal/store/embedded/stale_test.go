package embedded

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/sys/testkit"
	"github.com/vipd-project/vipd/test/lab"
)

func TestMain(m *testing.M) {
	lab.Enter()
	m.Run()
}

func TestAMembersReturnEndsOnlyTheStreamsThatItHasForgotten(t *testing.T) {
	for family, addressOf := range map[string]func(*lab.Host) netip.Addr{"IPv4": (*lab.Host).IP4, "IPv6": (*lab.Host).IP6} {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			lan := lab.New(t).Segment(lab.NetA)
			own, restarts, stays := lan.Host("lb1", 1), lan.Host("lb2", 2), lan.Host("lb3", 3)
			members := map[string]netip.AddrPort{}
			stream := func(h *lab.Host) (reader, writer *net.TCPConn) {
				members[h.Name] = netip.AddrPortFrom(addressOf(h), 9477)
				l := h.Listen(PeerAddress(members[h.Name]).String())
				opened, err := own.Dial(t.Context(), "tcp", l.Addr().String())
				testkit.Must(t, err)
				accepted, err := l.Accept()
				testkit.Must(t, err)
				t.Cleanup(func() { _, _ = opened.Close(), accepted.Close() })
				reader = opened.(*net.TCPConn)
				testkit.Must(t, errors.Join(reader.SetKeepAlive(false), reader.SetReadDeadline(time.Now().Add(lab.Patience))))
				return reader, accepted.(*net.TCPConn)
			}
			stale, _ := stream(restarts)
			live, writer := stream(stays)
			restarts.PowerOff()
			restarts.PowerOn()

			p := &peers{member: &runner{}}
			p.member.roster.Set(members)
			p.tune(httptest.NewRequestWithContext(withSocket(t.Context(), &conn{raw: writer}), http.MethodGet, "/raft/stream/message/2", nil))
			if _, err := stale.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("the stream from the host that restarted: %v", err)
			}
			_, err := writer.Write([]byte{1})
			testkit.Must(t, err)
			_, err = live.Read(make([]byte, 1))
			testkit.Must(t, err)
		})
	}
}
