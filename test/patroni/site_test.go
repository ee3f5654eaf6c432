// Package patroni tests the manual's recipe against the real Patroni and
// PostgreSQL, and judges it by what clients of the two VIPs see.
package patroni

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/test/lab"
)

func TestMain(m *testing.M) {
	lab.Enter()
	m.Run()
}

// site is three hosts with vipd and Patroni, which share an etcd. It is slow to start, so cases take turns on it.
type site struct {
	*lab.Cluster
	pg             *lab.Patroni
	writer, reader *lab.SQLClient
	primary        *lab.Watch // fails the test if it sees two holders
	turn           *turn
}

// turn gives the lab's failures to the case that is running.
type turn struct {
	*testing.T
	whole *testing.T
}

func (t *turn) Cleanup(f func()) { t.whole.Cleanup(f) }

func newSite(t *testing.T, tables string) *site {
	s := &site{turn: &turn{t, t}}
	s.Cluster = lab.NewCluster(s.turn, lab.ClusterOptions{Config: "failover = \"3s\"\n" + tables})
	s.pg = s.Etcd.Patroni(lab.HostsOf(s.Nodes...)...)
	s.Up()
	s.primary = s.Client.Watch(lab.NetA.IP4(101))
	s.writer, s.reader = s.Client.Repeat(lab.NetA.IP4(101), lab.Write), s.Client.Repeat(lab.NetA.IP4(102), lab.Read)
	return s
}

// run plays a case on the settled site. In none may a write reach a read-only server.
func (s *site) run(name string, play func(t *testing.T, leader *lab.PatroniMember)) {
	whole := s.turn.whole
	defer func() { s.turn.T = whole }()
	whole.Run(name, func(t *testing.T) {
		s.turn.T = t
		began := time.Now()
		defer func() {
			refused := slices.DeleteFunc(s.writer.Since(began), func(a lab.Attempt) bool { return !errors.Is(a.Err, lab.ErrReadOnly) })
			if n := len(refused); n > 0 {
				t.Errorf("%d writes reached the read-only %s, over %v", n, refused[0].Host, refused[n-1].At.Sub(refused[0].At))
			}
		}()
		play(t, s.settle())
		s.settle()
	})
}

// settle waits until writes go to Patroni's leader and reads to a replica, and returns the leader.
func (s *site) settle() *lab.PatroniMember {
	leader := s.pg.Settle()
	s.writer.WaitFor(leader.Name)
	s.reader.WaitFor(s.besides(leader)...)
	// A holder serves on through Patroni's silence, and after a restart finds PostgreSQL's process only from the next answer.
	s.Node(leader.Name).WaitStatus("Patroni to confirm the primary", func(status *api.Status) error {
		if !slices.ContainsFunc(status.Checks, func(c api.Check) bool { return c.Name == "primary" && c.Passing }) {
			return errors.New("it has not")
		}
		return nil
	})
	return leader
}

func (s *site) besides(m *lab.PatroniMember) (hosts []string) {
	for _, n := range s.Others(s.Node(m.Name)) {
		hosts = append(hosts, n.Name)
	}
	return hosts
}

// undisturbed fails unless every write during fault succeeds on the leader.
func (s *site) undisturbed(t *testing.T, leader *lab.PatroniMember, fault func()) {
	t.Helper()
	began := time.Now()
	fault()
	s.writer.WaitFor(leader.Name)
	failed := slices.DeleteFunc(s.writer.Since(began), func(a lab.Attempt) bool { return a.Err == nil && a.Host == leader.Name })
	if n := len(failed); n > 0 {
		t.Errorf("%d writes failed, over %v; the first: %+v", n, failed[n-1].At.Sub(failed[0].At), failed[0])
	}
}
