package lab

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

// ErrReadOnly is a standby's refusal of a write.
var ErrReadOnly = errors.New("the server is read-only")

// session speaks as much of PostgreSQL's protocol as simple queries need, with no password.
type session struct {
	net.Conn
	in   *bufio.Reader
	host string
}

func (h *Host) openSession(address netip.Addr, dialLimit time.Duration) (*session, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialLimit)
	defer cancel()
	conn, err := h.Dial(ctx, "tcp", netip.AddrPortFrom(address, 5432).String())
	if err != nil {
		return nil, err
	}
	s := &session{Conn: conn, in: bufio.NewReader(conn)}
	if _, err = s.exchange("", "\x00\x03\x00\x00user\x00postgres\x00\x00"); err == nil {
		s.host, err = s.query("show lab.host")
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return s, nil
}

// query returns the first column of the last row.
func (s *session) query(sql string) (string, error) { return s.exchange("Q", sql+"\x00") }

func (s *session) exchange(kind, body string) (value string, refusal error) {
	_ = s.SetDeadline(time.Now().Add(Patience / 9)) // it fails only once closed
	if _, err := s.Write(append(binary.BigEndian.AppendUint32([]byte(kind), uint32(len(body)+4)), body...)); err != nil {
		return "", err
	}
	for {
		var head [5]byte
		if _, err := io.ReadFull(s.in, head[:]); err != nil {
			return "", errors.Join(refusal, err)
		}
		message := make([]byte, binary.BigEndian.Uint32(head[1:])-4)
		if _, err := io.ReadFull(s.in, message); err != nil {
			return "", err
		}
		switch text := string(message); {
		case head[0] == 'Z':
			return value, refusal
		case head[0] == 'D':
			value = text[6:][:max(0, int32(binary.BigEndian.Uint32(message[2:])))]
		case head[0] == 'E' && strings.Contains(text, "\x00C25006\x00"):
			refusal = ErrReadOnly
		case head[0] == 'E':
			refusal = errors.New(strings.ReplaceAll(text, "\x00", " "))
		}
	}
}

// SQL runs a statement on the member's own PostgreSQL, and returns the first column of its last row.
func (m *PatroniMember) SQL(statement string) (string, error) {
	s, err := m.openSession(netip.MustParseAddr("127.0.0.1"), Patience)
	if err != nil {
		return "", err
	}
	defer s.Close()
	return s.query(statement)
}

// The statements of a client that writes, and of one that only reads.
const (
	Write = "insert into writes default values"
	Read  = "select 1"
)

// Attempt is one try of an SQLClient.
type Attempt struct {
	At   time.Time
	Host string // empty if it had no connection
	Err  error
}

// SQLClient repeats a statement. Like a pool, it keeps its connection until that breaks.
type SQLClient struct {
	lab      *Lab
	mu       sync.Mutex
	attempts []Attempt
}

// Repeat starts a client of the PostgreSQL at an address, which runs until the test ends.
func (h *Host) Repeat(address netip.Addr, statement string) *SQLClient {
	const (
		pause     = 10 * time.Millisecond
		dialLimit = 50 * time.Millisecond // a lost SYN would cost a second
	)
	c := &SQLClient{lab: h.lab}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	h.lab.t.Cleanup(func() { stop(); running.Wait() })
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			s, err := h.openSession(address, dialLimit)
			if err != nil {
				c.note("", err)
				continue
			}
			for ; ctx.Err() == nil && (err == nil || errors.Is(err, ErrReadOnly)); time.Sleep(pause) {
				_, err = s.query(statement)
				c.note(s.host, err)
			}
			_ = s.Close()
		}
	})
	return c
}

func (c *SQLClient) note(host string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attempts = append(c.attempts, Attempt{time.Now(), host, err})
}

// Since returns the attempts that ended after a time.
func (c *SQLClient) Since(t time.Time) []Attempt {
	c.mu.Lock()
	defer c.mu.Unlock()
	first, _ := slices.BinarySearchFunc(c.attempts, t, func(a Attempt, t time.Time) int { return a.At.Compare(t) })
	return slices.Clone(c.attempts[first:])
}

// WaitFor waits until a new attempt succeeds on one of the hosts, and returns that host.
func (c *SQLClient) WaitFor(hosts ...string) (host string) {
	c.lab.t.Helper()
	began := time.Now()
	Eventually(c.lab.t, fmt.Sprint("a statement to succeed on ", hosts), func() error {
		var last Attempt
		if attempts := c.Since(began); len(attempts) > 0 {
			last = attempts[len(attempts)-1]
		}
		if host = last.Host; last.Err != nil || !slices.Contains(hosts, host) {
			return fmt.Errorf("the last attempt was %+v", last)
		}
		return nil
	})
	return host
}
