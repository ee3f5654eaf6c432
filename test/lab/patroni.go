package lab

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// nobody runs PostgreSQL, which refuses root.
const nobody = 65534

// Patroni is a cluster of the real Patroni and PostgreSQL, with the scope pg.
type Patroni struct {
	Members []*PatroniMember
	lab     *Lab
	etcd    *Etcd
}

// PatroniMember is Patroni and PostgreSQL on one host.
type PatroniMember struct {
	*Host
	// Member is Patroni's name for it. None is spelt as its host is.
	Member string
	// Programs is the directory with pg_ctl.
	Programs string
	// Daemon is the Patroni that was started last. Its output has PostgreSQL's too.
	Daemon *Process

	user *syscall.SysProcAttr
}

const patroniFile = `scope: pg
name: %[1]s
restapi: {listen: "0.0.0.0:8008", connect_address: "%[2]s:8008"}
etcd3: {hosts: "%[3]s"}
watchdog: {mode: "off"}
bootstrap:
  dcs: {ttl: 12, loop_wait: 1, retry_timeout: 4, postgresql: {use_pg_rewind: true, parameters: {wal_log_hints: "on"}}}
  initdb: [no-sync, {locale: C}, {wal-segsize: "1"}]
postgresql:
  listen: "0.0.0.0:5432"
  connect_address: "%[2]s:5432"
  bin_dir: %[4]s
  data_dir: %[5]s/data
  pgpass: %[5]s/pgpass
  authentication: {superuser: {username: postgres}, replication: {username: replicator, password: unused}}
  pre_promote: sh -c 'while test -e hold; do sleep 0.1; done'
  basebackup: {checkpoint: fast}
  pg_hba: ["host all all all trust", "host replication all all trust"]
  parameters: {lab.host: %[6]s, unix_socket_directories: %[5]s, shared_buffers: 16MB, fsync: "off", wal_sender_timeout: 5s, log_line_prefix: "%%n "}
`

// Patroni starts a member on each host, and waits until the first leads and the others follow it.
func (e *Etcd) Patroni(hosts ...*Host) *Patroni {
	l := e.lab
	l.t.Helper()
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(programs) == 0 {
		l.t.Fatalf("lab: PostgreSQL is not installed; `make deps` installs what the tests need")
	}
	p := &Patroni{lab: l, etcd: e}
	etcd := strings.ReplaceAll(strings.Join(e.Endpoints(), ","), "http://", "")
	for i, h := range hosts {
		names := []string{strings.ToUpper(h.Name), h.Name + ".example.net", strings.ToUpper(h.Name) + ".Example.Net"}
		m := &PatroniMember{Host: h, Member: names[i%len(names)], Programs: filepath.Dir(programs[0])}
		m.install(fmt.Sprintf(patroniFile, m.Member, h.IP4(), etcd, m.Programs, h.Path("pg"), h.Name))
		m.Launch()
		if p.Members = append(p.Members, m); i == 0 {
			p.Settle()
		}
	}
	_, err := p.Settle().SQL("create table writes ()")
	l.must(err, "make a table")
	return p
}

func (m *PatroniMember) install(file string) {
	path := m.WriteFile("pg/patroni.yml", file)
	m.user = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if os.Chown(path, nobody, nobody) == nil {
		m.lab.must(os.Chown(filepath.Dir(path), nobody, nobody), "give PostgreSQL its directory")
		return
	}
	// An ordinary user's sandbox has only root, who can be nobody in a namespace further in.
	asNobody := []syscall.SysProcIDMap{{ContainerID: nobody, Size: 1}}
	m.user = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: asNobody, GidMappings: asNobody}
}

// Command returns a command that runs as PostgreSQL's user.
func (m *PatroniMember) Command(program string, args ...string) *exec.Cmd {
	cmd, user := exec.Command(program, args...), *m.user
	cmd.Dir, cmd.SysProcAttr, cmd.Env = m.Path("pg"), &user, []string{"PATH=/usr/bin:/bin", "HOME=" + m.Path("pg")}
	return cmd
}

// Launch starts Patroni with any more variables, and returns at once.
func (m *PatroniMember) Launch(env ...string) {
	m.lab.t.Helper()
	cmd := m.Command("patroni", "patroni.yml")
	cmd.Env = append(cmd.Env, env...)
	m.Daemon = m.StartCmd(cmd)
}

// HoldPromotion keeps the member from promoting PostgreSQL, once it has the leader lock, until release is called.
func (m *PatroniMember) HoldPromotion() (release func()) {
	path := m.WriteFile("pg/hold", "")
	return func() { m.lab.must(os.Remove(path), "release the promotion") }
}

// Request sends JSON to the member's REST API, and returns the answer if it is a success.
func (m *PatroniMember) Request(method, path, body string) ([]byte, error) {
	request, err := http.NewRequest(method, "http://127.0.0.1:8008"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	client := m.HTTPClient()
	client.Timeout = Patience
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s on %s: %s: %s", path, m, response.Status, answer)
	}
	return answer, err
}

// Settle waits until one member is the primary and all the others stream from it, and returns that one.
func (p *Patroni) Settle() (leader *PatroniMember) {
	p.lab.t.Helper()
	Eventually(p.lab.t, "Patroni to settle", func() error {
		leader = nil
		for _, m := range p.Members {
			if _, err := m.Request(http.MethodGet, "/primary", ""); err == nil {
				leader = m
			} else if _, err := m.Request(http.MethodGet, "/replica", ""); err != nil {
				return err
			}
		}
		if leader == nil {
			return fmt.Errorf("none of %v leads", p.Members)
		}
		streams, err := leader.SQL("select count(*) from pg_stat_replication where state = 'streaming' and not pg_is_in_recovery()")
		if err == nil && streams != fmt.Sprint(len(p.Members)-1) {
			err = fmt.Errorf("%s stream from %s", streams, leader)
		}
		return err
	})
	return leader
}

// On returns the member on the host with that name.
func (p *Patroni) On(host string) *PatroniMember {
	p.lab.t.Helper()
	for _, m := range p.Members {
		if m.Name == host {
			return m
		}
	}
	p.lab.t.Fatalf("lab: no Patroni runs on %q", host)
	return nil
}

// Offer asks the leader to switch over, as patronictl does when the API is of no use, and returns at once.
func (p *Patroni) Offer(from, to *PatroniMember) {
	p.lab.t.Helper()
	p.etcd.MustCtl("put", "/service/pg/failover", fmt.Sprintf(`{"leader": %q, "member": %q}`, from.Member, to.Member))
}

// Switch has Patroni make a replica the primary, and waits until it has settled.
func (p *Patroni) Switch(to *PatroniMember) {
	p.lab.t.Helper()
	p.Offer(p.Settle(), to)
	to.WaitSays("/primary", "")
	p.Settle()
}

// Set turns a setting of the cluster on or off, such as pause. Members take it up at their next loop.
func (p *Patroni) Set(setting string, on bool) {
	p.lab.t.Helper()
	body, _ := json.Marshal(map[string]bool{setting: on})
	_, err := p.Settle().Request(http.MethodPatch, "/config", string(body))
	p.lab.must(err, "set "+setting)
}

// WaitSays waits until the member's answer to a GET has the text.
func (m *PatroniMember) WaitSays(path, text string) {
	m.lab.t.Helper()
	Eventually(m.lab.t, fmt.Sprintf("%s on %s to say %s", path, m, text), func() error {
		answer, err := m.Request(http.MethodGet, path, "")
		if err == nil && !strings.Contains(string(answer), text) {
			err = fmt.Errorf("it says %s", answer)
		}
		return err
	})
}
