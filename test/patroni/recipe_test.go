package patroni

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/test/lab"
)

func TestRecipe(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.PatroniRecipe(t))
	s.run("a healthy cluster", s.healthy)
	s.run("no write before the promotion", s.slowPromotion)
	s.run("a switchover to the replica VIP's holder", s.switchToReader)
	s.run("a replica lags", s.lag)
	s.run("paused, and Patroni is slow and then stopped", s.paused)
	s.run("paused, and demoted by hand", s.demotedByHand)
	s.run("demoted for lack of etcd", s.demotedWithoutEtcd)
}

// byKey is the earlier recipe for the primary, on an address of its own.
const byKey = `
[vip.keyed]
addresses = ["192.0.2.103"]
require = ["leader", "http"]
[check]
leader = { etcd_key = "/service/pg/leader" }
http = { http = "http://127.0.0.1:8008/primary", interval = "250ms", rise = 1, fall = 4 }
`

func TestRecipeForFailsafeMode(t *testing.T) {
	t.Parallel()
	const table = "[vip.primary]\n"
	s := newSite(t, byKey+strings.Replace(lab.PatroniRecipe(t), table, table+"without_quorum = \"keep\"\n", 1))
	s.run("etcd_key follows every spelling of a name", s.names)
	s.run("the leader is cut from etcd", s.failsafe)
	s.run("the leader is cut from etcd and the replicas", s.isolated)
	s.run("Patroni is killed, and another leads", s.killed)
	s.run("HTTPS", s.https)
}

func (s *site) healthy(t *testing.T, _ *lab.PatroniMember) {
	for _, n := range s.Nodes {
		lab.Eventually(t, "a clean bill of health on "+n.Name, func() error {
			result := n.Ctl("doctor", "--json")
			var d api.Diagnosis
			if err := json.Unmarshal([]byte(result.Stdout), &d); err != nil {
				return err
			}
			// A lab shares /run with the real host, whose network manager may have a link of the same index.
			if len(d.Findings) > 0 && !slices.ContainsFunc(d.Findings, func(f diag.Warning) bool { return !strings.HasSuffix(string(f.Code), "-strips") }) {
				return nil
			}
			return result.Err()
		})
	}
	for _, m := range s.pg.Members {
		if log := m.Daemon.Output(); strings.Contains(log, "processing of request") {
			t.Errorf("the checks upset Patroni on %s:\n%s", m, log)
		}
	}
}

func (s *site) waitReason(m *lab.PatroniMember, check, text string) {
	s.Node(m.Name).WaitStatus("the reason "+text, func(status *api.Status) error {
		if !slices.ContainsFunc(status.Checks, func(c api.Check) bool { return c.Name == check && strings.Contains(c.Reason, text) }) {
			return errors.New("it has another")
		}
		return nil
	})
}

func (s *site) slowPromotion(t *testing.T, leader *lab.PatroniMember) {
	next := s.pg.On(s.besides(leader)[0])
	release := next.HoldPromotion()
	s.pg.Offer(leader, next)
	s.waitReason(next, "primary", "not promoted yet")
	s.expectNoWriter(t, next)
	release()
	s.settle()
	lab.Eventually(t, "why to look past the vacancy", func() error {
		if why := s.Node(next.Name).MustCtl("why", "primary"); !strings.Contains(why, "holds it because "+leader.Name+" became unfit") {
			return errors.New(why)
		}
		return nil
	})
}

func (s *site) switchToReader(t *testing.T, leader *lab.PatroniMember) {
	w := s.Client.Watch(lab.NetA.IP4(102))
	defer w.Stop()
	s.pg.Switch(s.pg.On(w.WaitHolder()))
	s.settle()
	answer, err := leader.SQL("select (extract(epoch from pg_postmaster_start_time()) * 1000)::bigint")
	back, _ := strconv.ParseInt(answer, 10, 64)
	for _, turn := range w.Turns() {
		if turn.Host == leader.Name && turn.Start.UnixMilli() < back || err != nil {
			t.Errorf("the replica VIP went to the old primary while that was down: %v (%v)", w.Turns(), err)
		}
	}
}

func mustSQL(t *testing.T, m *lab.PatroniMember, statement string) {
	t.Helper()
	if _, err := m.SQL(statement); err != nil {
		t.Fatalf("%s on %s: %v", statement, m, err)
	}
}

func (s *site) lag(t *testing.T, leader *lab.PatroniMember) {
	slow := s.pg.On(s.reader.WaitFor(s.besides(leader)...))
	answer, _ := slow.SQL("select pid from pg_stat_wal_receiver")
	receiver, _ := strconv.Atoi(answer)
	if receiver == 0 || syscall.Kill(receiver, syscall.SIGSTOP) != nil { // Patroni would undo a pause of the replay
		t.Fatalf("cannot freeze the WAL receiver %q", answer)
	}
	defer func() { _ = syscall.Kill(receiver, syscall.SIGCONT) }()
	mustSQL(t, leader, "select pg_logical_emit_message(true, 'lab', repeat('x', 17 << 20))")
	s.waitReason(slow, "readable", "max_lag")
	s.reader.WaitFor(s.besides(slow)...)
}

func (s *site) pause(on bool) {
	s.pg.Set("pause", on)
	for _, m := range s.pg.Members {
		lab.Eventually(s.turn, "the change of pause on "+m.Name, func() error {
			answer, err := m.Request("GET", "/patroni", "")
			if err == nil && strings.Contains(string(answer), `"pause": true`) != on {
				err = fmt.Errorf("it says %s", answer)
			}
			return err
		})
	}
}

func (s *site) waitLeaderKey(exists bool) {
	lab.Eventually(s.turn, "a change of the leader key", func() error {
		if value := s.Etcd.MustCtl("get", "/service/pg/leader"); value != "" != exists {
			return fmt.Errorf("it is %q", value)
		}
		return nil
	})
}

func (s *site) paused(t *testing.T, leader *lab.PatroniMember) {
	s.pause(true)
	s.undisturbed(t, leader, func() {
		leader.Daemon.Signal(syscall.SIGSTOP)
		s.Node(s.besides(leader)[0]).WaitWarning(diag.CheckUnconfirmed)
		leader.Daemon.Signal(syscall.SIGCONT)
		leader.Daemon.Stop()
		s.waitLeaderKey(false)
		s.Node(leader.Name).MustCtl("restart")
		s.waitReason(leader, "primary", "refused")
		leader.Launch()
		s.waitLeaderKey(true)
		s.pause(false)
	})
}

func (s *site) demotedByHand(t *testing.T, leader *lab.PatroniMember) {
	s.pause(true)
	leader.Daemon.Stop()
	s.Node(leader.Name).WaitWarning(diag.CheckUnconfirmed)
	control := func(action string) {
		if err := leader.TryCmd(leader.Command(filepath.Join(leader.Programs, "pg_ctl"), "-D", "data", "-l", "by-hand.log", action)).Err(); err != nil {
			t.Fatal(err)
		}
	}
	control("stop")
	s.primary.WaitSilence()
	leader.WriteFile("pg/data/standby.signal", "")
	_ = os.Chmod(leader.Path("pg/data/standby.signal"), 0o666) // PostgreSQL says so if it cannot use it
	control("start")
	s.expectNoWriter(t, leader)
	leader.Launch()
	lab.Eventually(t, "the pause to end", func() error {
		_, err := leader.Request("PATCH", "/config", `{"pause": false}`)
		return err
	})
}

// expectNoWriter waits until a member is read-only and the client has tried for a while, in vain.
func (s *site) expectNoWriter(t *testing.T, m *lab.PatroniMember) {
	t.Helper()
	lab.Eventually(t, m.Name+" to be read-only", func() error {
		if _, err := m.SQL(lab.Write); !errors.Is(err, lab.ErrReadOnly) {
			return fmt.Errorf("a write gives %w", err)
		}
		return nil
	})
	began := time.Now()
	lab.Eventually(t, "the client to try again", func() error {
		attempts := s.writer.Since(began)
		if i := slices.IndexFunc(attempts, func(a lab.Attempt) bool { return a.Host == m.Name }); i >= 0 {
			t.Fatalf("the client still reaches it: %+v", attempts[i])
		}
		if len(attempts) < 10 {
			return errors.New("it has not")
		}
		return nil
	})
}

func (s *site) demotedWithoutEtcd(t *testing.T, leader *lab.PatroniMember) {
	s.Etcd.Kill()
	s.expectNoWriter(t, leader)
	s.reader.WaitFor(s.besides(leader)...) // as ever, an outage of etcd costs other VIPs nothing
	s.Etcd.Up()
}

func (s *site) names(_ *testing.T, leader *lab.PatroniMember) {
	w := s.Client.Watch(lab.NetA.IP4(103))
	defer w.Stop()
	w.WaitFor(leader.Name)
	for _, host := range s.besides(leader) {
		s.pg.Switch(s.pg.On(host))
		w.WaitFor(host)
	}
}

func (s *site) failsafe(t *testing.T, leader *lab.PatroniMember) {
	s.pg.Set("failsafe_mode", true)
	leader.WaitSays("/failsafe", leader.Member)
	var heal func()
	held, _ := s.Node(leader.Name).Status().FindVIP("primary")
	s.undisturbed(t, leader, func() {
		heal = s.Cut(leader.Host, s.Etcd.Hosts()...)
		leader.WaitSays("/patroni", "failsafe_mode_is_active")
		s.waitLeaderKey(false)
		s.Node(s.besides(leader)[0]).WaitVIP("primary", "the holder to be unseated", func(v api.VIP) bool { return v.Term > held.Term })
	})
	heal()
	s.waitLeaderKey(true)
	s.Up()
	s.Settle("primary")
}

// The client reaches both sides throughout, so it would see two holders.
func (s *site) isolated(t *testing.T, leader *lab.PatroniMember) {
	heal := s.Cut(leader.Host, append(s.Etcd.Hosts(), lab.HostsOf(s.Others(s.Node(leader.Name))...)...)...)
	s.expectNoWriter(t, leader)
	s.writer.WaitFor(s.besides(leader)...)
	heal()
	s.Up()
}

func (s *site) killed(t *testing.T, leader *lab.PatroniMember) {
	s.undisturbed(t, leader, func() {
		leader.Daemon.Kill()
		s.Node(leader.Name).WaitWarning(diag.CheckUnconfirmed)
	})
	s.writer.WaitFor(s.besides(leader)...)
	mustSQL(t, leader, lab.Write) // it was not PostgreSQL that turned the client away
	leader.Launch()
}

func (s *site) https(t *testing.T, leader *lab.PatroniMember) {
	m := s.pg.On(s.besides(leader)[0])
	n, files := s.Node(m.Name), m.IssueCertificates(m.Host)
	if err := errors.Join(os.Chmod(files.Cert, 0o644), os.Chmod(files.Key, 0o644)); err != nil {
		t.Fatal(err)
	}
	m.Daemon.Stop()
	m.Launch("PATRONI_RESTAPI_CERTFILE="+files.Cert, "PATRONI_RESTAPI_KEYFILE="+files.Key)
	check := fmt.Sprintf("patroni = \"https://%s:8008\"\nrole = \"replica\"\n", m.IP4())
	n.WriteFile("conf.d/tls.toml", fmt.Sprintf("[check.trusting]\n%sca_file = %q\n[check.wary]\n%[1]s", check, files.CA))
	n.MustCtl("reload")
	n.WaitStatus("a pass over TLS", func(status *api.Status) error {
		if !slices.ContainsFunc(status.Checks, func(c api.Check) bool { return c.Name == "trusting" && c.Passing }) {
			return errors.New("it fails")
		}
		return nil
	})
	s.waitReason(m, "wary", "unknown authority")
	m.Daemon.Stop()
	m.Launch()
}
